// Cuts strings of raw numbers, and puts the numbers end to end, in one copy.
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

class JoinOp : public Kernel {
 public:
  explicit JoinOp(const Attributes& attributes)
      : number_bytes_(tf::DataTypeSize(attributes.type("type"))), limit_(attributes.count("limit")) {
    const int64_t item_size = attributes.integer("item_size");
    require(
        number_bytes_ > 0 && item_size > 0 && !__builtin_mul_overflow(number_bytes_, item_size, &item_bytes_),
        "An item's size is out of range.");
  }

  void run(const Call& call) const override {
    const Tensor strings = call.input(0);
    const std::vector<Bytes> lists = lists_in(strings, item_bytes_, limit_);
    size_t bytes = 0;
    for (const Bytes list : lists) bytes += list.size();
    Buffer numbers(bytes);
    char* out = numbers.data();
    for (const Bytes list : lists) out = append(out, list);
    call.give(0, std::move(numbers), {bytes / number_bytes_});
  }

 private:
  size_t number_bytes_;
  size_t item_bytes_ = 0;
  size_t limit_;
};

}  // namespace

void register_join() {
  register_op<JoinOp>({"TfgraphJoin",
                       {"strings: string"},
                       {"numbers: type"},
                       {"type: list(type) >= 1", "item_size: int", "limit: int"}});
}

}  // namespace tfgraph
