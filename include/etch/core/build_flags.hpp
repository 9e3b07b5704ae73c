// Defines ETCH_BUILD, a namespace name that encodes the compiler's instruction set and
// floating-point flags.
//
// A linker keeps one copy of each inline function, from any file. If that file was built for a
// newer CPU, or to ignore NaN, every other file would run that copy too. With the library's code in
// an inline namespace of this name, files share only what they built alike.
//
// The types that hold data stay outside it, so that any two files can exchange tensors. Their
// member functions get the name as an ABI tag, from ETCH_PER_BUILD.
#pragma once

// NOLINTBEGIN(cppcoreguidelines-macro-usage)

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#define ETCH_FAST_MATH 1
#else
#define ETCH_FAST_MATH 0
#endif

// ETCH_BIT(flag) is 1 where the macro `flag` is 1, and otherwise 0.
#define ETCH_SECOND(first, second, ...) second
#define ETCH_SECOND_OF(...) ETCH_SECOND(__VA_ARGS__)
#define ETCH_BIT_1 ~, 1
#define ETCH_BIT_OF(value) ETCH_SECOND_OF(ETCH_BIT_##value, 0, ~)
#define ETCH_BIT(flag) ETCH_BIT_OF(flag)

// Three flags as one octal digit, which keeps the name short in messages.
#define ETCH_OCTAL_000 0
#define ETCH_OCTAL_001 1
#define ETCH_OCTAL_010 2
#define ETCH_OCTAL_011 3
#define ETCH_OCTAL_100 4
#define ETCH_OCTAL_101 5
#define ETCH_OCTAL_110 6
#define ETCH_OCTAL_111 7
#define ETCH_PASTE(a, b, c, d) a##b##c##d
#define ETCH_JOIN(a, b, c, d) ETCH_PASTE(a, b, c, d)
#define ETCH_DIGIT(a, b, c) ETCH_JOIN(ETCH_OCTAL_, ETCH_BIT(a), ETCH_BIT(b), ETCH_BIT(c))
#define ETCH_DIGITS(a, b, c, d, e, f, g, h, i) \
  ETCH_JOIN(ETCH_DIGIT(a, b, c), ETCH_DIGIT(d, e, f), ETCH_DIGIT(g, h, i), )

#if defined(__x86_64__) || defined(__i386__)
#define ETCH_INSTRUCTION_SET                                                                 \
  ETCH_JOIN(ETCH_DIGITS(__SSE2__, __SSE3__, __SSSE3__, __SSE4_1__, __SSE4_2__, __SSE4A__,    \
                        __POPCNT__, __LZCNT__, __MOVBE__),                                   \
            ETCH_DIGITS(__AVX__, __AVX2__, __FMA__, __FMA4__, __XOP__, __F16C__, __BMI__,    \
                        __BMI2__, __AVXVNNI__),                                              \
            ETCH_DIGITS(__AVX512F__, __AVX512VL__, __AVX512BW__, __AVX512DQ__, __AVX512CD__, \
                        __AVX512VBMI__, __AVX512VBMI2__, __AVX512VNNI__, __AVX512FP16__),    \
            ETCH_DIGITS(__AVX512BF16__, __AVX512IFMA__, __AVX512VPOPCNTDQ__, __AVXIFMA__,    \
                        __AVXVNNIINT8__, __AVX10_2__, __GFNI__, __TBM__, __APX_F__))
#elif defined(__aarch64__)
#define ETCH_INSTRUCTION_SET                                                               \
  ETCH_DIGITS(__ARM_FEATURE_DOTPROD, __ARM_FEATURE_MATMUL_INT8, __ARM_FEATURE_QRDMX,       \
              __ARM_FEATURE_FP16_VECTOR_ARITHMETIC, __ARM_FEATURE_BF16, __ARM_FEATURE_SVE, \
              __ARM_FEATURE_SVE2, __ARM_FEATURE_SHA3, __ARM_FEATURE_COMPLEX)
#elif defined(__arm__)
#if defined(__ARM_FP)
#define ETCH_ARM_UNITS ETCH_JOIN(_, __ARM_FP, _, ETCH_ARM_VECTORS)
#else
#define ETCH_ARM_UNITS ETCH_JOIN(_, 0, _, ETCH_ARM_VECTORS)
#endif
#if defined(__ARM_FEATURE_MVE)
#define ETCH_ARM_VECTORS __ARM_FEATURE_MVE
#else
#define ETCH_ARM_VECTORS 0
#endif
#define ETCH_INSTRUCTION_SET                                                               \
  ETCH_JOIN(__ARM_ARCH,                                                                    \
            ETCH_DIGITS(__thumb__, __thumb2__, __ARM_FEATURE_DSP, __ARM_FEATURE_UNALIGNED, \
                        __ARM_FEATURE_IDIV, __ARM_FEATURE_FMA, __ARM_NEON, __ARM_PCS_VFP,  \
                        __ARM_FEATURE_NUMERIC_MAXMIN),                                     \
            ETCH_ARM_UNITS, )
#elif defined(__hexagon__) && defined(__HVX__)
#define ETCH_INSTRUCTION_SET ETCH_JOIN(__HEXAGON_ARCH__, __HVX_ARCH__, _, __HVX_LENGTH__)
#elif defined(__hexagon__)
#define ETCH_INSTRUCTION_SET __HEXAGON_ARCH__
#else
#define ETCH_INSTRUCTION_SET                                                                   \
  ETCH_DIGITS(__riscv_mul, __riscv_fdiv, __riscv_compressed, __riscv_vector, __wasm_simd128__, \
              __ALTIVEC__, __VSX__, __POWER8_VECTOR__, __POWER9_VECTOR__)
#endif

#define ETCH_BUILD                                                                       \
  ETCH_JOIN(b, ETCH_DIGIT(ETCH_FAST_MATH, __FINITE_MATH_ONLY__, __NO_SIGNED_ZEROS__), _, \
            ETCH_INSTRUCTION_SET)

#define ETCH_QUOTE(text) #text
#define ETCH_QUOTED(macro) ETCH_QUOTE(macro)
#define ETCH_PER_BUILD __attribute__((abi_tag(ETCH_QUOTED(ETCH_BUILD))))

// NOLINTEND(cppcoreguidelines-macro-usage)

#if defined(__clang__)
#pragma clang diagnostic ignored "-Winline-namespace-reopened-noninline"
#endif

namespace etch {
inline namespace ETCH_BUILD ETCH_PER_BUILD {}
}  // namespace etch
