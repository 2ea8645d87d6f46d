// From the rows of a cache to its flat arrays. tfgraph/dataset/cache/file_format.py describes a row.
#include "inputs.h"
#include "integers.h"
#include "ops.h"

namespace tfgraph {
namespace {

class UnpackOp : public Kernel {
 public:
  explicit UnpackOp(const Attributes& attributes)
      : types_(attributes.types("types")),
        widths_(attributes.integers("stored_widths")),
        signed_(attributes.integers("stored_signed")) {
    require(widths_.size() == types_.size() && signed_.size() == types_.size(), "Each array needs a width.");
    for (size_t array = 0; array < types_.size(); ++array) {
      const int64_t width = widths_[array];
      require(is_copied(array) ? width > 0
                               : types_[array] == tf::kInt64 && (width == 1 || width == 2 || width == 4),
              "Only integers are widened, and only to int64.");
    }
  }

  void run(const Call& call) const override {
    const Tensor data = call.input(0);
    const std::vector<Bytes> rows = records_in(data, locations_in(call.input(1)));
    std::vector<size_t> starts(rows.size(), 4 * types_.size());
    std::vector<Bytes> lists(rows.size());
    for (size_t array = 0; array < types_.size(); ++array) {
      const size_t width = widths_[array];
      size_t bytes = 0;
      for (size_t row = 0; row < rows.size(); ++row) {
        require(starts[row] <= rows[row].size(), kForged);
        const size_t size = load<uint32_t>(rows[row].data() + 4 * array);
        require(size <= rows[row].size() - starts[row] && (size & (width - 1)) == 0, kForged);
        lists[row] = {rows[row].data() + starts[row], size};
        starts[row] += size;
        bytes += size;
      }
      Buffer values(bytes / width * tf::DataTypeSize(types_[array]));
      if (is_copied(array)) {
        char* out = values.data();
        for (const Bytes list : lists) out = append(out, list);
      } else {
        widen(lists, width, signed_[array] != 0, values.data<int64_t>());
      }
      call.give(array, std::move(values), {bytes / width});
    }
  }

 private:
  static constexpr const char* kForged = "A row of the cache does not fit its header. Delete the cache.";

  bool is_copied(size_t array) const {
    return static_cast<size_t>(widths_[array]) == tf::DataTypeSize(types_[array]);
  }

  std::vector<tf::Type> types_;
  std::vector<int64_t> widths_;
  std::vector<int64_t> signed_;
};

}  // namespace

void register_unpack() {
  register_op<UnpackOp>({"TfgraphUnpack",
                         {"data: uint8", "locations: int64"},
                         {"arrays: types"},
                         {"types: list(type) >= 0", "stored_widths: list(int)", "stored_signed: list(int)"}});
}

}  // namespace tfgraph
