// Turns a column of numbers into float32, less `origin` and divided by `unit`, in one pass. It computes in
// double, and gives 0 for each absent row.
#include "cpu.h"
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

template <typename Number>
TFGRAPH_INLINE void scale(const Number* values, double origin, double unit, size_t count,
                          float* __restrict out) {
  for (size_t at = 0; at < count; ++at)
    out[at] = static_cast<float>((static_cast<double>(values[at]) - origin) / unit);
}

TFGRAPH_VECTORIZED void standardize(tf::Type type, const void* values, const uint8_t* present, double origin,
                                    double unit, size_t count, float* __restrict out) {
  if (type == tf::kInt64) {
    scale(static_cast<const int64_t*>(values), origin, unit, count, out);
  } else if (type == tf::kFloat) {
    scale(static_cast<const float*>(values), origin, unit, count, out);
  } else {
    scale(static_cast<const double*>(values), origin, unit, count, out);
  }
  if (present == nullptr) return;
  for (size_t at = 0; at < count; ++at) out[at] = present[at] != 0 ? out[at] : 0;
}

class StandardizeOp : public Kernel {
 public:
  explicit StandardizeOp(const Attributes& /*attributes*/) {}

  void run(const Call& call) const override {
    const Tensor values = call.input(0);
    const Tensor present = call.input(1);
    const Tensor numbers = call.input(2);
    require(numbers.size() == 2, "It needs an origin and a unit.");
    Buffer result(values.size(), sizeof(float));
    standardize(values.type(), values.data<void>(), flags_in(present, values.size()),
                numbers.data<double>()[0], numbers.data<double>()[1], values.size(), result.data<float>());
    call.give(0, std::move(result), {values.size()});
  }
};

}  // namespace

void register_standardize() {
  register_op<StandardizeOp>({"TfgraphStandardize",
                              {"values: T", "present: bool", "origin_and_unit: double"},
                              {"scaled: float"},
                              {"T: {int64, float, double}"}});
}

}  // namespace tfgraph
