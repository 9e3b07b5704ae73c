// Run-time CPU dispatch between copies of a model that were built for several x86 instruction sets,
// or *levels*.
//
// A copy is the model's source again, with ETCH_LEVEL defined as one of the names below and with
// that level's flags. The plain build is told of each copy by its ETCH_WITH_ macro; cmake/ sets
// both up. The compiler's run-time library detects the CPU's features, and caches them.
#pragma once

// NOLINTBEGIN(cppcoreguidelines-macro-usage,bugprone-macro-parentheses)

#define ETCH_TRY_LEVEL(level, is_supported, layers, ...)                                 \
  extern decltype(&layers) const level;                                                  \
  __builtin_cpu_init();                                                                  \
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (is_supported)) \
    return level(__VA_ARGS__);

#if defined(ETCH_WITH_AVX512)
#define ETCH_TRY_AVX512(...)                                                                     \
  ETCH_TRY_LEVEL(layers_for_avx512,                                                              \
                 __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&      \
                     __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd") && \
                     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"), \
                 __VA_ARGS__)
#else
#define ETCH_TRY_AVX512(...)
#endif

#if defined(ETCH_WITH_AVXVNNI)
#define ETCH_TRY_AVXVNNI(...) \
  ETCH_TRY_LEVEL(layers_for_avxvnni, __builtin_cpu_supports("avxvnni"), __VA_ARGS__)
#else
#define ETCH_TRY_AVXVNNI(...)
#endif

#if defined(ETCH_WITH_AVX2)
#define ETCH_TRY_AVX2(...) ETCH_TRY_LEVEL(layers_for_avx2, true, __VA_ARGS__)
#else
#define ETCH_TRY_AVX2(...)
#endif

// Returns what the best copy of `layers` gives for the arguments.
#define ETCH_RUN_BEST(layers, ...)      \
  ETCH_TRY_AVX512(layers, __VA_ARGS__)  \
  ETCH_TRY_AVXVNNI(layers, __VA_ARGS__) \
  ETCH_TRY_AVX2(layers, __VA_ARGS__)    \
  return layers(__VA_ARGS__)

// NOLINTEND(cppcoreguidelines-macro-usage,bugprone-macro-parentheses)
