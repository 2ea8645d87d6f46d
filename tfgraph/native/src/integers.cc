#include "integers.h"

#include <algorithm>

#include "cpu.h"

namespace tfgraph {
namespace {

// Inlined, so that each copy of its caller vectorizes it anew.
template <typename From, typename To>
__attribute__((always_inline)) inline char* convert(const std::vector<Bytes>& lists, uint64_t least,
                                                    void* start) {
  To* __restrict out = static_cast<To*>(start);
  for (const Bytes list : lists) {
    const char* __restrict values = list.data();
    const size_t count = list.size() / sizeof(From);
    for (size_t at = 0; at < count; ++at) {
      const int64_t value = load<From>(values + at * sizeof(From));  // NOLINT(bugprone-signed-char-misuse)
      out[at] = static_cast<To>(static_cast<uint64_t>(value) - least);
    }
    out += count;
  }
  return reinterpret_cast<char*>(out);
}

TFGRAPH_VECTORIZED Range vectorized_range_of(const std::vector<Bytes>& lists) {
  int64_t least = INT64_MAX;
  int64_t greatest = INT64_MIN;
  for (const Bytes list : lists) {
    for (size_t at = 0; at < list.size() / 8; ++at) {
      const auto value = load<int64_t>(list.data() + at * 8);
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
  }
  return {least, greatest};
}

TFGRAPH_VECTORIZED char* vectorized_narrow(const std::vector<Bytes>& lists, int64_t least, size_t width,
                                           char* out) {
  if (width == 1) return convert<int64_t, uint8_t>(lists, least, out);
  if (width == 2) return convert<int64_t, uint16_t>(lists, least, out);
  return width == 4 ? convert<int64_t, uint32_t>(lists, least, out)
                    : convert<int64_t, uint64_t>(lists, least, out);
}

TFGRAPH_VECTORIZED char* vectorized_widen(const std::vector<Bytes>& lists, size_t width, bool is_signed,
                                          int64_t* out) {
  if (width == 1)
    return is_signed ? convert<int8_t, int64_t>(lists, 0, out) : convert<uint8_t, int64_t>(lists, 0, out);
  if (width == 2)
    return is_signed ? convert<int16_t, int64_t>(lists, 0, out) : convert<uint16_t, int64_t>(lists, 0, out);
  return is_signed ? convert<int32_t, int64_t>(lists, 0, out) : convert<uint32_t, int64_t>(lists, 0, out);
}

}  // namespace

// Compilers disagree on how another file may call a function that has several copies, so these stand between.
Range range_of(const std::vector<Bytes>& lists) { return vectorized_range_of(lists); }

char* narrow(const std::vector<Bytes>& lists, int64_t least, size_t width, char* out) {
  return vectorized_narrow(lists, least, width, out);
}

void widen(const std::vector<Bytes>& lists, size_t width, bool is_signed, int64_t* out) {
  vectorized_widen(lists, width, is_signed, out);
}

}  // namespace tfgraph
