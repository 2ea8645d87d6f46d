#include "varints.h"

#include <algorithm>

#include "cpu.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tfgraph {
namespace {

int64_t* portable_decode_varints(Bytes packed, int64_t* out) {
  for (uint64_t value = 0; !packed.empty(); *out++ = static_cast<int64_t>(value)) {
    if (!take_varint(packed, value)) return nullptr;
  }
  return out;
}

#ifdef __x86_64__
#define TFGRAPH_AVX2 __attribute__((target("avx2,bmi,bmi2")))

constexpr size_t kWindow = 64;

// A bit for each byte of the window that ends a varint.
TFGRAPH_AVX2 uint64_t ends_in(const char* window) {
  const auto* halves = reinterpret_cast<const __m256i*>(window);
  const uint64_t low = static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_loadu_si256(halves)));
  const uint64_t high = static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_loadu_si256(halves + 1)));
  return ~(low | (high << 32));
}

TFGRAPH_AVX2 void widen(const char* window, int64_t* out) {
  for (size_t at = 0; at < kWindow; at += 4) {
    const __m256i values = _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(load<int32_t>(window + at)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + at), values);
  }
}

// Knowing where the varints of a window end, it need not branch on their lengths, which no processor
// predicts.
TFGRAPH_AVX2 int64_t* avx2_decode_varints(Bytes packed, const char* readable_end, int64_t* out) {
  while (!packed.empty() && static_cast<size_t>(readable_end - packed.data()) >= kWindow + 8) {
    const size_t size = std::min(packed.size(), kWindow);
    const uint64_t all = _bzhi_u64(~0ULL, size);
    uint64_t ends = ends_in(packed.data()) & all;
    if (ends == 0) return nullptr;
    if (ends == all) {
      widen(packed.data(), out);
      out += size;
      packed.remove_prefix(size);
      continue;
    }
    size_t start = 0;
    for (; ends != 0; ends = _blsr_u64(ends)) {
      const size_t stop = _tzcnt_u64(ends) + 1;
      uint64_t value =
          _pext_u64(_bzhi_u64(load<uint64_t>(&packed[start]), 8 * (stop - start)), 0x7f7f7f7f7f7f7f7f);
      if (__builtin_expect(stop - start > 8, 0)) {
        Bytes varint = packed.substr(start);
        if (!take_varint(varint, value)) return nullptr;
      }
      *out++ = static_cast<int64_t>(value);
      start = stop;
    }
    packed.remove_prefix(start);
  }
  return portable_decode_varints(packed, out);
}

#define TFGRAPH_AVX512 __attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt")))

// Each 64-bit lane holds up to eight digits of seven bits, one in each byte.
TFGRAPH_AVX512 __m512i joined_digits(__m512i digits) {
  const __m512i pairs = _mm512_maddubs_epi16(_mm512_set1_epi16(static_cast<int16_t>(0x8001)), digits);
  const __m512i fours = _mm512_madd_epi16(pairs, _mm512_set1_epi32(0x40000001));
  return _mm512_maskz_mov_epi32(0x5555, fours) | (_mm512_maskz_mov_epi32(0xaaaa, fours) >> 4);
}

// Spreads eight varints at a time over the lanes of a vector.
TFGRAPH_AVX512 int64_t* avx512_decode_varints(Bytes packed, int64_t* out) {
  // For each byte of a vector: the number of its lane, its index in the lane, and its index in the vector.
  const __m512i lanes = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7) * 0x0101010101010101;
  const __m512i within = _mm512_set1_epi64(0x0706050403020100);
  const __m512i positions = lanes * 8 + within;
  while (!packed.empty()) {
    const uint64_t all = _bzhi_u64(~0ULL, std::min(packed.size(), kWindow));
    const __m512i window = _mm512_maskz_loadu_epi8(all, packed.data());
    const uint64_t going_on = _mm512_movepi8_mask(window);
    const uint64_t ends = all & ~going_on;
    if (ends == 0) return nullptr;
    const size_t size = kWindow - __builtin_clzll(ends);
    uint64_t too_long = going_on;
    for (const int shift : {1, 2, 4}) too_long &= too_long >> shift;
    if (too_long != 0) {
      out = portable_decode_varints(packed.substr(0, size), out);
      if (out == nullptr) return nullptr;
    } else {
      const __m512i firsts = _mm512_maskz_compress_epi8((ends << 1) | 1, positions);
      const __m512i lasts = _mm512_maskz_compress_epi8(ends, positions);
      const __m512i digits = window & _mm512_set1_epi8(127);
      const int count = __builtin_popcountll(ends);
      __m512i chosen = lanes;
      for (int done = 0; done < count; done += 8, chosen += _mm512_set1_epi8(8)) {
        const __m512i sources = _mm512_maskz_permutexvar_epi8(~0ULL, chosen, firsts) + within;
        const uint64_t own =
            _mm512_cmple_epu8_mask(sources, _mm512_maskz_permutexvar_epi8(~0ULL, chosen, lasts));
        _mm512_storeu_si512(out + done, joined_digits(_mm512_maskz_permutexvar_epi8(own, sources, digits)));
      }
      out += count;
    }
    packed.remove_prefix(size);
  }
  return out;
}
#endif

}  // namespace

std::vector<VarintDecoder> varint_decoders() {
  std::vector<VarintDecoder> decoders;
#ifdef __x86_64__
  if (cpu::has_avx512_vbmi2())
    decoders.push_back(
        [](Bytes packed, const char*, int64_t* out) { return avx512_decode_varints(packed, out); });
  if (cpu::has_avx2_and_fast_pext()) decoders.push_back(avx2_decode_varints);
#endif
  decoders.push_back(
      [](Bytes packed, const char*, int64_t* out) { return portable_decode_varints(packed, out); });
  return decoders;
}

}  // namespace tfgraph
