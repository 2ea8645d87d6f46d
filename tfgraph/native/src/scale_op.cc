// Turns lines of uint8 into float32, less `origin` and divided by `unit`, in one pass. Those are one line
// long.
#include "cpu.h"
#include "kernel.h"
#include "ops.h"

namespace tfgraph {
namespace {

TFGRAPH_VECTORIZED void scale(const uint8_t* bytes, const float* origin, const float* unit, size_t count,
                              float* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = (static_cast<float>(bytes[at]) - origin[at]) / unit[at];
}

class ScaleOp : public Kernel {
 public:
  explicit ScaleOp(const Attributes& /*attributes*/) {}

  void run(const Call& call) const override {
    const Tensor values = call.input(0);
    const Tensor origin = call.input(1);
    const Tensor unit = call.input(2);
    const size_t size = values.size();
    const size_t line = origin.size();
    require(line > 0 && unit.size() == line && size % line == 0, "The values are no whole lines.");
    Buffer result(size * sizeof(float));
    const auto* bytes = values.data<uint8_t>();
    const auto* origins = origin.data<float>();
    const auto* units = unit.data<float>();
    for (size_t at = 0; at < size; at += line)
      scale(bytes + at, origins, units, line, result.data<float>() + at);
    call.give(0, std::move(result), {size / line, line});
  }
};

}  // namespace

void register_scale() {
  register_op<ScaleOp>(
      {"TfgraphScale", {"values: uint8", "origin: float", "unit: float"}, {"scaled: float"}, {}});
}

}  // namespace tfgraph
