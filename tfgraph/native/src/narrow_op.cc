// Cuts int64 lists, and gives them in as few bytes as hold their range, as tfgraph/compiler/compact.py does.
#include "inputs.h"
#include "integers.h"
#include "ops.h"

namespace tfgraph {
namespace {

size_t width_for(Range range) {
  if (range.least > range.greatest) return 1;
  const uint64_t span = static_cast<uint64_t>(range.greatest) - static_cast<uint64_t>(range.least);
  return span <= UINT8_MAX ? 1 : span <= UINT16_MAX ? 2 : span <= UINT32_MAX ? 4 : 8;
}

// Vector loops are at their best on long runs, and only a cut breaks one.
std::vector<Bytes> joined(const std::vector<Bytes>& lists) {
  std::vector<Bytes> runs;
  for (const Bytes list : lists) {
    if (!runs.empty() && runs.back().data() + runs.back().size() == list.data()) {
      runs.back() = {runs.back().data(), runs.back().size() + list.size()};
    } else {
      runs.push_back(list);
    }
  }
  return runs;
}

class NarrowOp : public Kernel {
 public:
  explicit NarrowOp(const Attributes& attributes)
      : limits_(attributes.integers("limits")),
        item_sizes_(attributes.integers("item_sizes")),
        shares_width_(attributes.integer("shares_width") != 0) {
    const size_t count = attributes.integer("N");
    require(limits_.size() == count && item_sizes_.size() == count,
            "Each feature needs a limit and an item size.");
    for (const int64_t size : item_sizes_)
      require(size > 0 && size <= INT32_MAX, "An item size is out of range.");
    for (const int64_t limit : limits_) require(limit >= 0, "A limit must not be negative.");
  }

  void run(const Call& call) const override {
    const size_t count = limits_.size();
    std::vector<Tensor> values;
    std::vector<std::vector<Bytes>> runs;
    std::vector<Range> ranges;
    size_t widest = 1;
    for (size_t at = 0; at < count; ++at) {
      values.push_back(call.input(at));
      runs.push_back(joined(lists_in(values[at], call.input(count + at), 8 * item_sizes_[at], limits_[at])));
      ranges.push_back(range_of(runs[at]));
      widest = std::max(widest, width_for(ranges[at]));
    }
    for (size_t at = 0; at < count; ++at) {
      const size_t width = shares_width_ ? widest : width_for(ranges[at]);
      size_t needed = 0;
      for (const Bytes run : runs[at]) needed += run.size() / 8;
      const size_t rows = std::max(needed, call.input(2 * count + at).count());
      Buffer bytes(rows, width);
      std::memset(narrow(runs[at], ranges[at].least, width, bytes.data()), 0, (rows - needed) * width);
      call.give(at, std::move(bytes), {rows, width});
      Buffer least(sizeof(int64_t));
      *least.data<int64_t>() = ranges[at].least;
      call.give(count + at, std::move(least), {});
    }
  }

 private:
  std::vector<int64_t> limits_;
  std::vector<int64_t> item_sizes_;
  bool shares_width_;
};

}  // namespace

void register_narrow() {
  register_op<NarrowOp>({"TfgraphNarrow",
                         {"values: N * int64", "splits: N * int64", "least_rows: N * int64"},
                         {"bytes: N * uint8", "least: N * int64"},
                         {"N: int", "limits: list(int)", "item_sizes: list(int)", "shares_width: int"}});
}

}  // namespace tfgraph
