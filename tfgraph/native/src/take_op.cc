// Gives each row the id of its entry in a dictionary, and each absent row 0.
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

class TakeOp : public Kernel {
 public:
  explicit TakeOp(const Attributes& /*attributes*/) {}

  void run(const Call& call) const override {
    const Tensor by_entry = call.input(0);
    const Tensor indices = call.input(1);
    const Tensor flags = call.input(2);
    const size_t rows = indices.size();
    const size_t entries = by_entry.size();
    const uint8_t* present = flags_in(flags, rows);
    const auto* ids = by_entry.data<int64_t>();
    const auto* positions = indices.data<uint32_t>();
    Buffer result(rows, sizeof(int64_t));
    auto* out = result.data<int64_t>();
    for (size_t row = 0; row < rows; ++row) {
      require(positions[row] < entries, "An index lies outside its dictionary.");
      out[row] = ids[positions[row]] * static_cast<int64_t>(present == nullptr || present[row] != 0);
    }
    call.give(0, std::move(result), {rows});
  }
};

}  // namespace

void register_take() {
  register_op<TakeOp>(
      {"TfgraphTake", {"by_entry: int64", "indices: int32", "present: bool"}, {"ids: int64"}, {}});
}

}  // namespace tfgraph
