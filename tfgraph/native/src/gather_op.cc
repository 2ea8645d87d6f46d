// Picks lists of numbers from a range of rows in each of several columns, with one copy.
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

class GatherOp : public Kernel {
 public:
  explicit GatherOp(const Attributes& attributes) : parts_(attributes.integer("N")) {}

  void run(const Call& call) const override {
    const Tensor starts = call.input(2 * parts_);
    const Tensor stops = call.input(2 * parts_ + 1);
    const Tensor picks = call.input(2 * parts_ + 2);
    const size_t item_size = call.input(2 * parts_ + 3).count();
    const size_t value_bytes = tf::DataTypeSize(call.input(0).type());
    size_t item_bytes = 0;
    require(!__builtin_mul_overflow(item_size, value_bytes, &item_bytes) && item_bytes > 0,
            "The items must be numbers.");
    require(starts.size() == parts_ && stops.size() == parts_, "Each column needs a range.");

    std::vector<Tensor> columns;
    std::vector<Bytes> lists;
    for (size_t part = 0; part < parts_; ++part) {
      columns.push_back(call.input(part));
      const std::vector<Bytes> own =
          lists_in(columns.back(), call.input(parts_ + part), item_bytes, SIZE_MAX);
      const size_t start = starts.data<size_t>()[part];
      const size_t stop = stops.data<size_t>()[part];
      require(start <= stop && stop <= own.size(), "A range lies outside its column.");
      lists.insert(lists.end(), own.data() + start, own.data() + stop);
    }

    const size_t rows = picks.size();
    const auto* picked = picks.data<size_t>();
    Buffer splits((rows + 1) * sizeof(size_t));
    auto* bounds = splits.data<size_t>();
    size_t bytes = 0;
    bounds[0] = 0;
    for (size_t row = 0; row < rows; ++row) {
      require(picked[row] < lists.size() && !__builtin_add_overflow(bytes, lists[picked[row]].size(), &bytes),
              "A pick lies outside the ranges.");
      bounds[row + 1] = bytes / item_bytes;
    }
    Buffer values(bytes);
    char* out = values.data();
    for (size_t row = 0; row < rows; ++row) out = append(out, lists[picked[row]]);
    call.give(0, std::move(values), {bytes / value_bytes});
    call.give(1, std::move(splits), {rows + 1});
  }

 private:
  size_t parts_;
};

}  // namespace

void register_gather() {
  register_op<GatherOp>({"TfgraphGather",
                         {"values: N * T", "splits: N * int64", "starts: int64", "stops: int64",
                          "picks: int64", "item_size: int64"},
                         {"gathered: T", "gathered_splits: int64"},
                         {"T: type", "N: int >= 1"}});
}

}  // namespace tfgraph
