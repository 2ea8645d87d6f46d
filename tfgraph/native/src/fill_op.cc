// Puts a value in the place of each absent row and each NaN in a column of float32, in one pass.
#include <cmath>

#include "cpu.h"
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

TFGRAPH_VECTORIZED void fill(const float* values, const uint8_t* present, float value, size_t count,
                             float* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = std::isnan(values[at]) ? value : values[at];
  if (present == nullptr) return;
  for (size_t at = 0; at < count; ++at) out[at] = present[at] != 0 ? out[at] : value;
}

class FillOp : public Kernel {
 public:
  explicit FillOp(const Attributes& /*attributes*/) {}

  void run(const Call& call) const override {
    const Tensor values = call.input(0);
    const Tensor present = call.input(1);
    const Tensor value = call.input(2);
    require(value.size() == 1, "It needs one value.");
    Buffer result(values.size(), sizeof(float));
    fill(values.data<float>(), flags_in(present, values.size()), *value.data<float>(), values.size(),
         result.data<float>());
    call.give(0, std::move(result), {values.size()});
  }
};

}  // namespace

void register_fill() {
  register_op<FillOp>(
      {"TfgraphFill", {"values: float", "present: bool", "value: float"}, {"filled: float"}, {}});
}

}  // namespace tfgraph
