// One complex number on a core with the Arm DSP extension: see complex_lanes.hpp. Loads are in
// assembly so that they stay together, since a load that follows a load takes one cycle, not two.
#pragma once

#include "etch/simd/arm_dsp.hpp"
#include "etch/simd/complex_lanes.hpp"

#if defined(ETCH_HAS_ARM_DSP)

namespace etch::ETCH_BUILD::simd {

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
// The halving or the saturating form of an instruction on both halves of a word.
#define ETCH_BY_MODE(name)                                                  \
  std::uint32_t result;                                                     \
  if constexpr (Mode == sum_mode::halved) {                                 \
    asm("sh" name " %0, %1, %2" : "=r"(result) : "r"(a.word), "r"(b.word)); \
  } else {                                                                  \
    asm("q" name " %0, %1, %2" : "=r"(result) : "r"(a.word), "r"(b.word));  \
  }                                                                         \
  return { result }
// NOLINTEND(cppcoreguidelines-macro-usage)

// The real part is the lower half of the word.
struct arm_dsp_complex16 {
  using Z = arm_dsp_complex16;
  using part = std::int16_t;
  static constexpr int lanes = 1;
  static constexpr int held_twiddles = 3;
  static constexpr int grouped_loads = 8;
  static constexpr int unrolling = 4;
  static constexpr bool doubles_small_twiddles = true;
  static constexpr index_t reach = 4092;
  static constexpr bool pins_pointers = true;

  std::uint32_t word;
  ETCH_INLINE static void settle(Z& /*a*/, Z& /*b*/) {}

  ETCH_INLINE static Z load(const part* from) {
    std::uint32_t loaded;
    if constexpr (dsp::loads_unaligned) {
      asm volatile("ldr %0, %1" : "=r"(loaded) : "m"(*reinterpret_cast<const any_word*>(from)));
    } else {
      loaded = *reinterpret_cast<const any_word*>(from);
    }
    return {loaded};
  }
  ETCH_INLINE void store(part* to) const { *reinterpret_cast<any_word*>(to) = word; }

  template <sum_mode Mode>
  ETCH_INLINE static Z add(Z a, Z b) {
    ETCH_BY_MODE("add16");
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z subtract(Z a, Z b) {
    ETCH_BY_MODE("sub16");
  }
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static Z add_rotated(Z a, Z b) {
    if constexpr (Sign > 0) {
      ETCH_BY_MODE("asx");
    } else {
      ETCH_BY_MODE("sax");
    }
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z conjugate(Z a) {
    std::uint32_t result = subtract<Mode>({0}, a).word;
    asm("pkhbt %0, %1, %0" : "+r"(result) : "r"(a.word));
    return {result};
  }

  template <int Bits>
  ETCH_INLINE static Z shifted(Z a) {
    a = add<sum_mode::halved>(a, {0x10001U << (Bits - 1)});
    ETCH_UNROLL
    for (int bit = 1; bit < Bits; ++bit) a = add<sum_mode::halved>(a, {0});
    return a;
  }
  ETCH_INLINE static Z scaled(Z a, part by) {
    std::uint32_t re;
    std::uint32_t im;
    asm("smlabb %0, %2, %3, %4\n smlatb %1, %2, %3, %4\n lsl %1, %1, #1\n pkhtb %0, %1, %0, asr #15"
        : "=&r"(re), "=r"(im)
        : "r"(a.word), "r"(std::int32_t{by}), "r"(0x4000));
    return {re};
  }
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    std::uint32_t re;
    std::uint32_t im;
    asm("smlsd %0, %2, %3, %4\n smladx %1, %2, %3, %4"
        : "=&r"(re), "=r"(im)
        : "r"(a.word), "r"(by.word), "r"(Small ? 0x8000 : 0x4000)
        : "cc");
    if constexpr (Small) {
      asm("pkhtb %0, %1, %0, asr #16" : "+r"(re) : "r"(im));
    } else {
      asm("ssat %0, #16, %0, asr #15\n ssat %1, #16, %1, asr #15\n pkhbt %0, %0, %1, lsl #16"
          : "+r"(re), "+r"(im)
          :
          : "cc");
    }
    return {re};
  }

 private:
  using any_word __attribute__((may_alias, aligned(2))) = std::uint32_t;
};
#undef ETCH_BY_MODE

// The base of the types that hold each part in a register of its own.
template <class T>
struct complex_in_registers : one_complex<T> {
  using plain = one_complex<T>;
  static constexpr int unrolling = 2;
  static constexpr bool pins_pointers = true;

  complex_in_registers() = default;
  ETCH_INLINE complex_in_registers(plain value) : plain{value.re, value.im} {}
};

struct arm_dsp_complex32 : complex_in_registers<std::int32_t> {
  using Z = arm_dsp_complex32;
  using complex_in_registers::complex_in_registers;
  static constexpr index_t reach = 4088;

  ETCH_INLINE static Z load(const part* from) {
    part real;
    part imaginary;
    asm volatile("ldr %0, %2\n ldr %1, %3"
                 : "=&r"(real), "=r"(imaginary)
                 : "m"(from[0]), "m"(from[1]));
    return plain{real, imaginary};
  }
  // Two `str` take a cycle less than the `strd` that a compiler would make of them.
  ETCH_INLINE void store(part* to) const {
    const part real = re;
    const part imaginary = im;
    asm volatile("str %2, %0\n str %3, %1" : "=m"(to[0]), "=m"(to[1]) : "r"(real), "r"(imaginary));
  }

  template <sum_mode Mode>
  ETCH_INLINE static Z add(Z a, Z b) {
    return plain{sum<Mode, 1>(a.re, b.re), sum<Mode, 1>(a.im, b.im)};
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z subtract(Z a, Z b) {
    return plain{sum<Mode, -1>(a.re, b.re), sum<Mode, -1>(a.im, b.im)};
  }
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static Z add_rotated(Z a, Z b) {
    return plain{sum<Mode, -Sign>(a.re, b.im), sum<Mode, Sign>(a.im, b.re)};
  }

  ETCH_INLINE static Z scaled(Z a, part by) {
    const auto times = [by](part value) ETCH_LAMBDA {
      part low;
      asm("smull %1, %0, %0, %2\n lsrs %1, %1, #31\n adc %0, %1, %0, lsl #1"
          : "+r"(value), "=r"(low)
          : "r"(by)
          : "cc");
      return value;
    };
    return plain{times(a.re), times(a.im)};
  }
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    if constexpr (!Small) return plain::turned<false>(a, by);
    part real = a.re;
    part imaginary;
    part low;
    part cosine = by.re;
    asm("smull %1, %0, %2, %5\n smlal %1, %0, %4, %3\n add %0, %0, %1, lsr #31\n"
        "smull %1, %2, %2, %3\n rsb %3, %5, #0\n smlal %1, %2, %4, %3\n add %2, %2, %1, lsr #31"
        : "=&r"(imaginary), "=&r"(low), "+&r"(real), "+&r"(cosine)
        : "r"(a.im), "r"(by.im));
    return plain{real, imaginary};
  }

 private:
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static part sum(part a, part b) {
    if constexpr (Mode == sum_mode::exact) return Sign > 0 ? a + b : a - b;
    part result;
    if constexpr (Sign > 0) {
      asm("qadd %0, %1, %2" : "=r"(result) : "r"(a), "r"(b) : "cc");
    } else {
      asm("qsub %0, %1, %2" : "=r"(result) : "r"(a), "r"(b) : "cc");
    }
    return result;
  }
};

template <class Backend>
using if_arm_dsp = std::enable_if_t<std::is_base_of_v<arm_dsp, Backend>>;

template <class Backend>
struct complex_lanes<Backend, std::int16_t, if_arm_dsp<Backend>> {
  using type = arm_dsp_complex16;
};
template <class Backend>
struct complex_lanes<Backend, std::int32_t, if_arm_dsp<Backend>> {
  using type = arm_dsp_complex32;
};

#if defined(__ARM_FP)
// No product is fused with a sum, which would be slower: see scalar_fpu.hpp.
struct fpu_complex : complex_in_registers<float> {
  using Z = fpu_complex;
  using complex_in_registers::complex_in_registers;
  static constexpr int held_twiddles = 7;
  static constexpr index_t reach = 1016;

  ETCH_INLINE static Z load(const float* from) {
    float real;
    float imaginary;
    asm volatile("vldr %0, %2\n vldr %1, %3"
                 : "=t"(real), "=t"(imaginary)
                 : "Uv"(from[0]), "Uv"(from[1]));
    return plain{real, imaginary};
  }
  ETCH_INLINE static Z scaled(Z a, float by) {
    float real;
    float imaginary;
    asm("vmul.f32 %0, %2, %4\n vmul.f32 %1, %3, %4"
        : "=&t"(real), "=t"(imaginary)
        : "t"(a.re), "t"(a.im), "t"(by));
    return plain{real, imaginary};
  }
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    float real;
    float other;
    float crossed = a.re;
    float imaginary = a.im;
    asm("vmul.f32 %0, %2, %4\n vmul.f32 %1, %3, %5\n vmul.f32 %2, %2, %5\n vmul.f32 %3, %3, %4\n"
        "vsub.f32 %0, %0, %1\n vadd.f32 %3, %3, %2"
        : "=&t"(real), "=&t"(other), "+&t"(crossed), "+&t"(imaginary)
        : "t"(by.re), "t"(by.im));
    return plain{real, imaginary};
  }
};

template <class Backend>
struct complex_lanes<Backend, float, if_arm_dsp<Backend>> {
  using type = fpu_complex;
};
#endif

}  // namespace etch::ETCH_BUILD::simd
#endif
