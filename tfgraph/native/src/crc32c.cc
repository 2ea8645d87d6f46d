#include "crc32c.h"

#include <array>

#include "cpu.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace tfgraph {
namespace {

constexpr uint32_t kPolynomial = 0x82f63b78;

// Feeding zeros to a checksum's state is linear, so it can be looked up for each of the state's four bytes.
class Zeros {
 public:
  explicit Zeros(size_t count) {
    for (size_t bit = 0; bit < 32; ++bit) {
      uint32_t state = 1U << bit;
      for (size_t step = 0; step < 8 * count; ++step) state = (state >> 1) ^ ((state & 1) * kPolynomial);
      for (size_t byte = 0; byte < 256; ++byte) tables_[bit / 8][byte] ^= ((byte >> (bit % 8)) & 1) * state;
    }
  }

  uint32_t after(uint32_t state) const {
    return tables_[0][state & 255] ^ tables_[1][(state >> 8) & 255] ^ tables_[2][(state >> 16) & 255] ^
           tables_[3][state >> 24];
  }

 private:
  std::array<std::array<uint32_t, 256>, 4> tables_{};
};

const Zeros kOneZero(1), kFourZeros(4), kEightZeros(8);

#ifdef __x86_64__
constexpr size_t kStripe = 128;
const Zeros kStripeOfZeros(kStripe);

__attribute__((target("sse4.2"))) uint32_t hardware_crc32c(Bytes bytes, uint32_t earlier) {
  uint64_t state = ~earlier;
  // The instruction takes three cycles, but can start on each. So three stripes go side by side.
  for (; bytes.size() >= 3 * kStripe; bytes.remove_prefix(3 * kStripe)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t at = 0; at < kStripe; at += 8) {
      state = _mm_crc32_u64(state, load<uint64_t>(&bytes[at]));
      second = _mm_crc32_u64(second, load<uint64_t>(&bytes[at + kStripe]));
      third = _mm_crc32_u64(third, load<uint64_t>(&bytes[at + 2 * kStripe]));
    }
    state = kStripeOfZeros.after(kStripeOfZeros.after(state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    state = _mm_crc32_u64(state, load<uint64_t>(bytes.data()));
  for (const char byte : bytes) state = _mm_crc32_u8(state, byte);
  return ~state;
}
#endif

}  // namespace

uint32_t portable_crc32c(Bytes bytes, uint32_t earlier) {
  uint32_t state = ~earlier;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    state =
        kEightZeros.after(state ^ load<uint32_t>(bytes.data())) ^ kFourZeros.after(load<uint32_t>(&bytes[4]));
  }
  for (const char byte : bytes) state = kOneZero.after(state ^ static_cast<uint8_t>(byte));
  return ~state;
}

uint32_t crc32c(Bytes bytes, uint32_t earlier) {
#ifdef __x86_64__
  if (cpu::has_crc()) return hardware_crc32c(bytes, earlier);
#endif
  return portable_crc32c(bytes, earlier);
}

}  // namespace tfgraph
