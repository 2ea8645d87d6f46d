// What this processor offers beyond portable code.
#pragma once

// Compiles a plain loop for each width of vector. The loader picks the widest that the processor has.
#if defined(__x86_64__) && defined(__GLIBC__)
#define TFGRAPH_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define TFGRAPH_VECTORIZED
#endif

// For a template that such a loop calls, which cannot be compiled for each width by itself.
#define TFGRAPH_INLINE inline __attribute__((always_inline))

#ifdef __x86_64__
namespace tfgraph::cpu {

inline bool has_crc() { return __builtin_cpu_supports("sse4.2"); }

// AMD's processors before Zen 3 have the instruction pext, but take a hundred times as long for it.
inline bool has_avx2_and_fast_pext() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam15h") &&
         !__builtin_cpu_is("amdfam17h");
}

inline bool has_avx512_vbmi2() {
  return __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
         __builtin_cpu_supports("avx512bw");
}

}  // namespace tfgraph::cpu
#endif
