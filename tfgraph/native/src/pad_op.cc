// Cuts, pads and masks lists of numbers, writing each byte once.
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

class PadOp : public Kernel {
 public:
  explicit PadOp(const Attributes& attributes)
      : type_(attributes.type("type")),
        fill_(attributes.string("fill")),
        fills_with_zeros_(fill_.find_first_not_of('\0') == std::string::npos),
        item_shape_(attributes.integers("item_shape")),
        limit_(attributes.count("limit")),
        left_(attributes.integer("left") != 0) {
    size_t item_bytes = tf::DataTypeSize(type_);
    for (const int64_t size : item_shape_) {
      require(size > 0 && !__builtin_mul_overflow(item_bytes, size, &item_bytes),
              "An item's shape is out of range.");
    }
    require(item_bytes > 0 && fill_.size() == item_bytes, "The fill must be one item.");
  }

  void run(const Call& call) const override {
    const Tensor values = call.input(0);
    require(values.type() == type_ || values.type() == tf::kString,
            "The values must have the output's type, or be strings of it.");
    const size_t width = call.input(2).count();
    const std::vector<Bytes> lists = lists_in(values, call.input(1), fill_.size(), std::min(limit_, width));
    size_t row_bytes = 0;
    size_t bytes = 0;
    require(!__builtin_mul_overflow(width, fill_.size(), &row_bytes) &&
                !__builtin_mul_overflow(row_bytes, lists.size(), &bytes) && width <= INT32_MAX,
            "The width is out of range.");

    Buffer data(bytes);
    Buffer mask(lists.size() * width);
    for (size_t row = 0; row < lists.size(); ++row) {
      const Bytes list = lists[row];
      char* cells = data.data() + row * row_bytes;
      const size_t spare = row_bytes - list.size();
      append(left_ ? cells + spare : cells, list);
      fill(left_ ? cells : cells + list.size(), spare);

      char* flags = mask.data() + row * width;
      const size_t first = (left_ ? spare : list.size()) / fill_.size();
      std::memset(flags, left_ ? 0 : 1, first);
      std::memset(flags + first, left_ ? 1 : 0, width - first);
    }
    std::vector<size_t> shape{lists.size(), width};
    call.give(1, std::move(mask), shape);
    shape.insert(shape.end(), item_shape_.begin(), item_shape_.end());
    call.give(0, std::move(data), shape);
  }

 private:
  void fill(char* out, size_t bytes) const {
    if (fills_with_zeros_ || bytes == 0) {
      std::memset(out, 0, bytes);
      return;
    }
    // What is filled so far is the pattern for as much again.
    append(out, fill_);
    for (size_t done = fill_.size(); done < bytes; done *= 2)
      append(out + done, {out, std::min(done, bytes - done)});
  }

  tf::Type type_;
  std::string fill_;
  bool fills_with_zeros_;
  std::vector<int64_t> item_shape_;
  size_t limit_;
  bool left_;
};

}  // namespace

void register_pad() {
  register_op<PadOp>({"TfgraphPad",
                      {"values: T", "splits: int64", "width: int64"},
                      {"data: type", "mask: bool"},
                      {"T: type", "type: list(type) >= 1", "fill: list(string)", "item_shape: list(int)",
                       "limit: int", "left: int"}});
}

}  // namespace tfgraph
