// Makes some changes to each of the uint8 images that lie end to end, as ColorJitter and RandAugment draw
// them. It gives the bytes of tfgraph/steps/image/_adjustments.py, which says what each change is.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "cpu.h"
#include "kernel.h"
#include "ops.h"

namespace tfgraph {
namespace {

enum Kind : uint8_t {
  kKeep,
  kBrightness,
  kContrast,
  kSaturation,
  kHue,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutocontrast,
  kEqualize,
  kAffine,
  kKinds
};

constexpr size_t kLevels = 256;
constexpr size_t kMatrixSize = 6;
constexpr float kLargestAmount = 1e6;
using Table = std::array<uint8_t, kLevels>;
using Counts = std::array<size_t, kLevels>;

struct Image {
  const uint8_t* data;
  size_t height, width, channels;

  size_t pixels() const { return height * width; }
  size_t size() const { return pixels() * channels; }
};

struct Change {
  Kind kind;
  float amount;
  const uint64_t* matrix;
};

TFGRAPH_INLINE uint8_t blended(float base, float level, float factor) {
  return std::clamp(static_cast<int32_t>(base + (level - base) * factor), 0, 255);
}

TFGRAPH_INLINE uint32_t grey(const uint8_t* rgb) {
  return (rgb[0] * 19595U + rgb[1] * 38470U + rgb[2] * 7471U + 32768U) >> 16;
}

TFGRAPH_VECTORIZED void blend(float base, const uint8_t* in, size_t count, float factor,
                              uint8_t* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = blended(base, in[at], factor);
}

TFGRAPH_VECTORIZED size_t mean_grey(const Image& image) {
  size_t sum = 0;
  const size_t pixels = image.pixels();
  if (image.channels == 1) {
    for (size_t at = 0; at < pixels; ++at) sum += image.data[at];
  } else {
    for (size_t at = 0; at < pixels; ++at) sum += grey(image.data + 3 * at);
  }
  return (2 * sum + pixels) / (2 * pixels);
}

TFGRAPH_VECTORIZED void saturate(const uint8_t* in, size_t pixels, float factor, uint8_t* __restrict out) {
  for (size_t at = 0; at < 3 * pixels; at += 3) {
    const auto base = static_cast<float>(static_cast<int32_t>(grey(in + at)));
    for (size_t own = 0; own < 3; ++own) out[at + own] = blended(base, in[at + own], factor);
  }
}

// One channel of a colour, from its hue in 1530ths of a turn.
TFGRAPH_INLINE uint8_t channel_of(int32_t angle, int32_t saturation, int32_t value) {
  angle -= angle >= 1530 ? 1530 : 0;
  const int32_t fall = std::clamp(std::min(angle, 1020 - angle), 0, 255);
  return (2 * value * (65025 - saturation * fall) + 65025) / 130050;
}

TFGRAPH_VECTORIZED void turn_hue(const uint8_t* in, size_t pixels, int32_t shift, uint8_t* __restrict out) {
  for (size_t at = 0; at < 3 * pixels; at += 3) {
    const int32_t red = in[at];
    const int32_t green = in[at + 1];
    const int32_t blue = in[at + 2];
    const int32_t value = std::max(red, std::max(green, blue));
    const int32_t range = value - std::min(red, std::min(green, blue));
    const auto share = [](int32_t part, int32_t whole) -> double {
      return static_cast<float>(part) / static_cast<float>(whole + (whole == 0));
    };
    const int32_t is_red = red == value;
    const int32_t is_green = (green == value) & (red != value);
    const int32_t is_blue = 1 - is_red - is_green;
    const int32_t ahead = is_red * blue + is_green * red + is_blue * green;
    const int32_t behind = is_red * green + is_green * blue + is_blue * red;
    const float sixths =
        2 * is_green + 4 * is_blue + share(value - ahead, range) - share(value - behind, range);
    const float turns = sixths / 6.0 + (is_red & (blue > green));
    const int32_t angle = 6 * ((static_cast<int32_t>(turns * 255.0) + shift) & 255);
    const auto saturation = static_cast<int32_t>(share(range, value) * 255);
    out[at] = channel_of(angle + 1275, saturation, value);
    out[at + 1] = channel_of(angle + 765, saturation, value);
    out[at + 2] = channel_of(angle + 255, saturation, value);
  }
}

// `out` holds the image already, and its border stays.
TFGRAPH_VECTORIZED void sharpen(const Image& image, float factor, uint8_t* __restrict out) {
  const size_t step = image.channels;
  const size_t line = image.width * step;
  for (size_t row = 1; row + 1 < image.height; ++row) {
    const uint8_t* above = image.data + (row - 1) * line;
    const uint8_t* own = above + line;
    const uint8_t* below = own + line;
    for (size_t at = step; at < line - step; ++at) {
      const auto three = [=](const uint8_t* in) { return in[at - step] + in[at] + in[at + step]; };
      const uint16_t sum = three(above) + three(own) + three(below) + 4 * own[at] + 6;
      const uint16_t smooth = sum / 13;
      out[row * line + at] = blended(smooth, own[at], factor);
    }
  }
}

TFGRAPH_VECTORIZED void posterize(const uint8_t* in, size_t count, uint8_t kept, uint8_t* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = in[at] & kept;
}

TFGRAPH_VECTORIZED void solarize(const uint8_t* in, size_t count, uint8_t least, uint8_t* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = in[at] < least ? in[at] : 255 - in[at];
}

Table spread(const Counts& counts, Kind kind, size_t pixels) {
  size_t low = 0;
  size_t high = kLevels - 1;
  while (counts[low] == 0) ++low;
  while (counts[high] == 0) --high;
  const size_t step = (pixels - counts[high]) / 255;
  Table table{};
  for (size_t level = low, below = 0; level <= high; below += counts[level++]) {
    if (kind == kEqualize) {
      table[level] = step == 0 ? level : std::min<size_t>((step / 2 + below) / step, 255);
    } else if (low == high) {
      table[level] = level;
    } else {
      const double scale = 255.0 / static_cast<double>(high - low);
      table[level] =
          static_cast<int32_t>(static_cast<double>(level) * scale - static_cast<double>(low) * scale);
    }
  }
  return table;
}

template <size_t kChannels>
void spread_levels(const Image& image, Kind kind, uint8_t* __restrict out) {
  const uint8_t* in = image.data;
  const size_t size = image.size();
  std::array<Counts, kChannels> counts{};
  for (size_t at = 0; at < size; at += kChannels) {
    for (size_t own = 0; own < kChannels; ++own) ++counts[own][in[at + own]];
  }
  std::array<Table, kChannels> tables{};
  for (size_t own = 0; own < kChannels; ++own) tables[own] = spread(counts[own], kind, image.pixels());
  for (size_t at = 0; at < size; at += kChannels) {
    for (size_t own = 0; own < kChannels; ++own) out[at + own] = tables[own][in[at + own]];
  }
}

// Without their sign, the places to the left of the image and above it lie far beyond it.
template <size_t kChannels>
void move_pixels(const Image image, const uint64_t* matrix, uint8_t* __restrict out) {
  static constexpr std::array<uint8_t, kChannels> kBlack{};
  for (size_t row = 0; row < image.height; ++row) {
    uint64_t x = matrix[1] * row + matrix[2];
    uint64_t y = matrix[4] * row + matrix[5];
    for (size_t column = 0; column < image.width;
         ++column, x += matrix[0], y += matrix[3], out += kChannels) {
      const bool is_inside = x >> 16 < image.width && y >> 16 < image.height;
      const size_t at = ((y >> 16) * image.width + (x >> 16)) * kChannels;
      std::memcpy(out, is_inside ? image.data + at : kBlack.data(), kChannels);
    }
  }
}

void apply(const Image& image, const Change& change, uint8_t* out) {
  const bool is_rgb = image.channels == 3;
  const auto whole = static_cast<int32_t>(change.amount);
  switch (change.kind) {
    case kBrightness:
      return blend(0, image.data, image.size(), change.amount, out);
    case kContrast:
      return blend(static_cast<float>(mean_grey(image)), image.data, image.size(), change.amount, out);
    case kSaturation:
      if (is_rgb) return saturate(image.data, image.pixels(), change.amount, out);
      break;
    case kHue:
      if (is_rgb) return turn_hue(image.data, image.pixels(), whole, out);
      break;
    case kPosterize:
      return posterize(image.data, image.size(), whole, out);
    case kSolarize:
      return solarize(image.data, image.size(), whole, out);
    case kAutocontrast:
    case kEqualize:
      return (is_rgb ? spread_levels<3> : spread_levels<1>)(image, change.kind, out);
    case kAffine:
      return (is_rgb ? move_pixels<3> : move_pixels<1>)(image, change.matrix, out);
    default:
      break;
  }
  std::memcpy(out, image.data, image.size());
  if (change.kind == kSharpness) sharpen(image, change.amount, out);
}

class AdjustOp : public Kernel {
 public:
  explicit AdjustOp(const Attributes& attributes)
      : channels_(attributes.count("channels")), changes_(attributes.count("changes")) {
    require((channels_ == 1 || channels_ == 3) && changes_ > 0,
            "It changes images of one or three channels.");
  }

  void run(const Call& call) const override {
    const Tensor pixels = call.input(0);
    const Tensor sizes = call.input(1);
    const Tensor kinds = call.input(2);
    const Tensor amounts = call.input(3);
    const Tensor matrices = call.input(4);
    const size_t count = kinds.size();
    require(count % changes_ == 0 && sizes.size() == count / changes_ * 2 && amounts.size() == count &&
                matrices.size() == count * kMatrixSize,
            "Each image needs two sizes, and each change a kind, an amount and a matrix.");
    std::vector<Change> changes(count);
    for (size_t at = 0; at < count; ++at) {
      const uint64_t kind = kinds.data<uint64_t>()[at];
      const float amount = amounts.data<float>()[at];
      require(kind < kKinds && std::abs(amount) <= kLargestAmount, "There is no such change.");
      changes[at] = {static_cast<Kind>(kind), amount, matrices.data<uint64_t>() + at * kMatrixSize};
    }
    Buffer result(pixels.size());
    size_t start = 0;
    for (size_t row = 0; row < count / changes_; ++row) {
      const size_t* size = sizes.data<size_t>() + 2 * row;
      const Image image{pixels.data<uint8_t>() + start, size[0], size[1], channels_};
      require(image.height <= INT32_MAX && image.width <= INT32_MAX && image.size() <= pixels.size() - start,
              "An image lies outside its pixels.");
      if (image.size() > 0) adjust(image, &changes[row * changes_], result.data<uint8_t>() + start);
      start += image.size();
    }
    require(start == pixels.size(), "Some pixels belong to no image.");
    call.give(0, std::move(result), {start});
  }

 private:
  // The changes write to two places in turn, so that the last one writes to `out`.
  void adjust(Image image, const Change* changes, uint8_t* out) const {
    const Buffer spare(changes_ > 1 ? image.size() : 0);
    for (size_t at = 0; at < changes_; ++at) {
      uint8_t* target = (changes_ - at) % 2 == 1 ? out : spare.data<uint8_t>();
      apply(image, changes[at], target);
      image.data = target;
    }
  }

  size_t channels_, changes_;
};

}  // namespace

void register_adjust() {
  register_op<AdjustOp>(
      {"TfgraphAdjust",
       {"pixels: uint8", "sizes: int64", "kinds: int64", "amounts: float", "matrices: int64"},
       {"adjusted: uint8"},
       {"channels: int", "changes: int"}});
}

}  // namespace tfgraph
