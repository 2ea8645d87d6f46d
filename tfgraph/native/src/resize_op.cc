// Resizes one uint8 image bilinearly, and rounds. It takes the steps of TensorFlow's ResizeBilinear, or of
// its ScaleAndTranslate, in the same order and in float32, so that it gives the bytes that they give.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu.h"
#include "kernel.h"
#include "ops.h"

namespace tfgraph {
namespace {

// A pixel is worked on as four floats, so each line of floats has room for one more.
using Pixel = float __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;
using Line = std::vector<float>;
// The tables for a side take many times the memory of a line of its pixels.
constexpr size_t kLongestSide = size_t{1} << 27;

Pixel load(const float* at) {
  Pixel pixel;
  std::memcpy(&pixel, at, sizeof pixel);
  return pixel;
}

void store(float* at, Pixel pixel) { std::memcpy(at, &pixel, sizeof pixel); }

struct Image {
  uint8_t* data;
  size_t height, width, channels;

  size_t line_size() const { return width * channels; }
  uint8_t* line(size_t row) const { return data + row * line_size(); }
};

TFGRAPH_VECTORIZED void widen(const uint8_t* bytes, size_t count, float* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] = bytes[at];
}

TFGRAPH_VECTORIZED void add(const uint8_t* bytes, float weight, size_t count, float* __restrict out) {
  for (size_t at = 0; at < count; ++at) out[at] += weight * bytes[at];
}

// Floats of this size have no fraction, so adding it rounds, with a half going to the even side.
constexpr float kWhole = 12582912;

TFGRAPH_VECTORIZED void mix(const float* a, const float* b, float share, size_t count,
                            uint8_t* __restrict out) {
  for (size_t at = 0; at < count; ++at) {
    out[at] = static_cast<int32_t>((a[at] + (b[at] - a[at]) * share + kWhole) - kWhole);
  }
}

struct Between {
  size_t low, high;
  float share;
};

std::vector<Between> neighbours(size_t before, size_t after) {
  const float step = static_cast<float>(before) / static_cast<float>(after);
  const auto inside = [before](float at) { return std::min<size_t>(std::max(at, 0.0F), before - 1); };
  std::vector<Between> found(after);
  for (size_t at = 0; at < after; ++at) {
    const float centre = (static_cast<float>(at) + 0.5F) * step - 0.5F;
    found[at] = {inside(std::floor(centre)), inside(std::ceil(centre)), centre - std::floor(centre)};
  }
  return found;
}

void interpolate(const Image& from, const Image& to) {
  const auto columns = neighbours(from.width, to.width);
  Line wide(from.line_size() + kLanes);
  // The two rows in use differ in their last bit, and the next line often needs them too.
  Line lines[] = {Line(to.line_size() + kLanes), Line(to.line_size() + kLanes)};
  size_t held[] = {SIZE_MAX, SIZE_MAX};
  const auto resized = [&, channels = from.channels](size_t row) {
    float* out = lines[row % 2].data();
    if (held[row % 2] != row) {
      held[row % 2] = row;
      float* in = wide.data();
      widen(from.line(row), from.line_size(), in);
      for (const Between each : columns) {
        const Pixel left = load(in + each.low * channels);
        store(out, left + (load(in + each.high * channels) - left) * each.share);
        out += channels;
      }
    }
    return lines[row % 2].data();
  };
  size_t row = 0;
  for (const Between each : neighbours(from.height, to.height)) {
    mix(resized(each.low), resized(each.high), each.share, to.line_size(), to.line(row++));
  }
}

// For each new position: the first old one that counts, and the range of its weights.
struct Triangles {
  std::vector<size_t> firsts, bounds{0};
  std::vector<float> weights;

  Triangles(size_t before, size_t after) {
    const float step = 1.0 / (static_cast<float>(after) / static_cast<float>(before));
    const float radius = std::max(step, 1.0F);
    const float slope = 1.0F / radius;
    const auto inside = [before](float at) { return std::min<size_t>(std::max(at, 0.0F), before - 1); };
    for (size_t at = 0; at < after; ++at) {
      const float centre = (static_cast<float>(at) + 0.5F) * step;
      firsts.push_back(inside(std::ceil(centre - radius - 0.5F)));
      const size_t last = inside(std::floor(centre + radius - 0.5F));
      float total = 0;
      for (size_t old = firsts.back(); old <= last; ++old) {
        weights.push_back(std::max(1.0F - std::abs((static_cast<float>(old) + 0.5F - centre) * slope), 0.0F));
        total += weights.back();
      }
      const float factor = total > 0 ? 1.0F / total : 0;
      for (size_t own = bounds.back(); own < weights.size(); ++own) weights[own] *= factor;
      bounds.push_back(weights.size());
    }
  }
};

void filter(const Image& from, const Image& to) {
  const Triangles rows(from.height, to.height);
  const Triangles columns(from.width, to.width);
  const size_t channels = from.channels;
  Line wide(from.line_size() + kLanes);
  Line line(to.line_size() + kLanes);
  for (size_t row = 0; row < to.height; ++row) {
    std::fill(wide.begin(), wide.end(), 0.0F);
    for (size_t at = rows.bounds[row], old = rows.firsts[row]; at < rows.bounds[row + 1]; ++at) {
      add(from.line(old++), rows.weights[at], from.line_size(), wide.data());
    }
    const float* weights = columns.weights.data();
    const size_t* bounds = columns.bounds.data();
    for (size_t column = 0; column < to.width; ++column) {
      const float* in = wide.data() + columns.firsts[column] * channels;
      Pixel sum = {};
      for (size_t at = bounds[column]; at < bounds[column + 1]; ++at, in += channels)
        sum += load(in) * weights[at];
      store(line.data() + column * channels, sum);
    }
    mix(line.data(), line.data(), 0, to.line_size(), to.line(row));
  }
}

class ResizeOp : public Kernel {
 public:
  explicit ResizeOp(const Attributes& attributes) : antialias_(attributes.integer("antialias") != 0) {}

  void run(const Call& call) const override {
    const Tensor image = call.input(0);
    const Tensor given = call.input(1);
    require(given.size() == 5, "The sizes are the image's three, and the new height and width.");
    const auto* sizes = given.data<size_t>();
    require(std::all_of(sizes, sizes + 5, [](size_t each) { return each > 0 && each <= INT32_MAX; }) &&
                sizes[2] <= kLanes && sizes[0] * sizes[1] * sizes[2] == image.size(),
            "The sizes do not fit the image.");
    require(sizes[3] <= kLongestSide && sizes[4] <= kLongestSide && sizes[3] * sizes[4] <= INT32_MAX,
            "The new size is too large.");
    Buffer result(sizes[3] * sizes[4] * sizes[2]);
    const Image from{image.data<uint8_t>(), sizes[0], sizes[1], sizes[2]};
    const Image to{result.data<uint8_t>(), sizes[3], sizes[4], sizes[2]};
    (antialias_ && (to.height < from.height || to.width < from.width) ? filter : interpolate)(from, to);
    call.give(0, std::move(result), {to.height, to.width, to.channels});
  }

 private:
  bool antialias_;
};

}  // namespace

void register_resize() {
  register_op<ResizeOp>(
      {"TfgraphResize", {"image: uint8", "sizes: int64"}, {"resized: uint8"}, {"antialias: int"}});
}

}  // namespace tfgraph
