// Counts each batch's numbers, and gives the rows of HistogramMeter in tfgraph/monitor/meters.py.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernel.h"
#include "ops.h"

namespace tfgraph {
namespace {

// Whole numbers below this find their bucket in a table.
constexpr size_t kTableSize = 1 << 18;
// The sum, the sum of squares, the count of those that are not finite, minus the least, and the greatest.
constexpr size_t kTotals = 5;

class HistogramOp : public Kernel {
 public:
  explicit HistogramOp(const Attributes& attributes) {
    const std::string bytes = attributes.string("edges");
    require(bytes.size() % sizeof(double) == 0, "The edges must be doubles.");
    edges_.resize(bytes.size() / sizeof(double));
    append(reinterpret_cast<char*>(edges_.data()), bytes);
    require(std::is_sorted(edges_.begin(), edges_.end()), "The edges must be in order.");
    uint32_t bucket = 0;
    for (size_t number = 0; number < kTableSize; ++number) {
      while (bucket < edges_.size() && edges_[bucket] <= static_cast<double>(number)) ++bucket;
      table_[number] = bucket;
    }
  }

  void run(const Call& call) const override {
    const Tensor values = call.input(0);
    const Tensor bounds = call.input(1);
    const size_t batches = std::max<size_t>(bounds.size(), 1) - 1;
    const size_t width = edges_.size() + 1 + kTotals;
    Buffer rows(batches * width * sizeof(double));
    for (size_t batch = 0; batch < batches; ++batch) {
      const size_t start = bounds.data<size_t>()[batch];
      const size_t stop = bounds.data<size_t>()[batch + 1];
      require(start <= stop && stop <= values.size(), "A batch lies outside its values.");
      double* row = rows.data<double>() + batch * width;
      if (values.type() == tf::kInt64) {
        count(values.data<int64_t>() + start, stop - start, row);
      } else {
        count(values.data<double>() + start, stop - start, row);
      }
    }
    call.give(0, std::move(rows), {batches, width});
  }

 private:
  size_t bucket_of(double number) const {
    return std::upper_bound(edges_.begin(), edges_.end(), number) - edges_.begin();
  }

  size_t bucket_of(int64_t number) const {
    return static_cast<size_t>(number) < kTableSize ? table_[number] : bucket_of(static_cast<double>(number));
  }

  template <typename Number>
  void count(const Number* values, size_t size, double* row) const {
    std::vector<int64_t> counts(edges_.size() + 1);
    double sum = 0;
    double squares = 0;
    double not_finite = 0;
    double least = DBL_MAX;
    double greatest = -DBL_MAX;
    for (size_t at = 0; at < size; ++at) {
      const auto number = static_cast<double>(values[at]);
      if (std::is_floating_point_v<Number> && !std::isfinite(number)) {
        ++not_finite;
        continue;
      }
      ++counts[bucket_of(values[at])];
      sum += number;
      squares += number * number;
      least = std::min(least, number);
      greatest = std::max(greatest, number);
    }
    row = std::copy(counts.begin(), counts.end(), row);
    for (const double total : {sum, squares, not_finite, -least, greatest}) *row++ = total;
  }

  std::vector<double> edges_;  // The right edge of every bucket but the last.
  std::vector<uint32_t> table_ = std::vector<uint32_t>(kTableSize);
};

}  // namespace

void register_histogram() {
  register_op<HistogramOp>({"TfgraphHistogram",
                            {"values: T", "bounds: int64"},
                            {"rows: double"},
                            {"T: {int64, double}", "edges: list(string)"}});
}

}  // namespace tfgraph
