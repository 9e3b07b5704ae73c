// Four floats in the registers of a Cortex-M's FPU, which has no vectors. Taking each step for all
// four in turn still pays: a load that follows a load takes one cycle instead of two, and no
// instruction waits for the one before it.
#pragma once

#include "etch/simd/arm_dsp_basics.hpp"
#include "etch/simd/float_microkernel.hpp"
#include "etch/simd/scalar_fpu.hpp"

#if defined(ETCH_HAS_ARM_DSP) && defined(__ARM_FP)

namespace etch::ETCH_BUILD::simd {

struct fpu_mask {
  using M = fpu_mask;
  bool lane[4];

  template <class Each>
  ETCH_INLINE static M from(Each each) {
    return {{each(0), each(1), each(2), each(3)}};
  }
  ETCH_INLINE friend M operator&&(M a, M b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] && b.lane[at]; });
  }
  ETCH_INLINE friend M operator||(M a, M b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] || b.lane[at]; });
  }
  ETCH_INLINE friend M operator!=(M a, M b) {
    return from([&](int at) ETCH_LAMBDA { return a.lane[at] != b.lane[at]; });
  }
  ETCH_INLINE friend M operator!(M a) {
    return from([&](int at) ETCH_LAMBDA { return !a.lane[at]; });
  }
};

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define ETCH_EACH_LANE(type, result) type::from([&](int at) ETCH_LAMBDA { return result; })

struct fpu_floats {
  using V = fpu_floats;
  using element = float;
  using mask = fpu_mask;
  static constexpr int lanes = 4;
  static constexpr bool has_quick_parts = false;
  static constexpr int accumulators = 4;

  // Named members, which GCC keeps in registers more surely than an array.
  float x0, x1, x2, x3;

  fpu_floats() = default;
  ETCH_INLINE fpu_floats(float value) : x0(value), x1(value), x2(value), x3(value) {}
  ETCH_INLINE fpu_floats(float a, float b, float c, float d) : x0(a), x1(b), x2(c), x3(d) {}

  template <class Each>
  ETCH_INLINE static V from(Each each) {
    return {each(0), each(1), each(2), each(3)};
  }
  ETCH_INLINE float operator[](int at) const {
    return at == 0 ? x0 : at == 1 ? x1 : at == 2 ? x2 : x3;
  }

  ETCH_INLINE static V load(const float* from) {
    V loaded;
    asm volatile("vldr %0, %4\n vldr %1, %5\n vldr %2, %6\n vldr %3, %7"
                 : "=t"(loaded.x0), "=t"(loaded.x1), "=t"(loaded.x2), "=t"(loaded.x3)
                 : "Uv"(from[0]), "Uv"(from[1]), "Uv"(from[2]), "Uv"(from[3]));
    return loaded;
  }
  ETCH_INLINE static V load(const float* values, int count) {
    return ETCH_EACH_LANE(V, at < count ? values[at] : 0.0F);
  }
  ETCH_INLINE void store(float* to, int count = lanes) const {
    const V all = together(*this);
    ETCH_UNROLL
    for (int at = 0; at < lanes; ++at) {
      if (at < count) to[at] = all[at];
    }
  }

  ETCH_INLINE friend V operator+(V a, V b) { return ETCH_EACH_LANE(V, as_written(a[at] + b[at])); }
  ETCH_INLINE friend V operator-(V a, V b) { return ETCH_EACH_LANE(V, as_written(a[at] - b[at])); }
  ETCH_INLINE friend V operator*(V a, V b) { return together(ETCH_EACH_LANE(V, a[at] * b[at])); }
  ETCH_INLINE friend V operator/(V a, V b) { return ETCH_EACH_LANE(V, quotient(a[at], b[at])); }
  ETCH_INLINE friend V operator-(V a) { return ETCH_EACH_LANE(V, -a[at]); }

  ETCH_INLINE friend mask operator==(V a, V b) { return ETCH_EACH_LANE(mask, a[at] == b[at]); }
  ETCH_INLINE friend mask operator!=(V a, V b) { return ETCH_EACH_LANE(mask, a[at] != b[at]); }
  ETCH_INLINE friend mask operator>(V a, V b) { return ETCH_EACH_LANE(mask, a[at] > b[at]); }
  ETCH_INLINE friend mask operator>=(V a, V b) { return ETCH_EACH_LANE(mask, a[at] >= b[at]); }
  ETCH_INLINE friend mask operator<(V a, V b) { return b > a; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return b >= a; }

  ETCH_INLINE static V fma(V a, V b, V c) {
    if constexpr (has_slow_fma) return a * b + c;
    return ETCH_EACH_LANE(V, simd::fma(a[at], b[at], c[at]));
  }
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return ETCH_EACH_LANE(V, which.lane[at] ? yes[at] : no[at]);
  }
  ETCH_INLINE static V abs(V a) { return ETCH_EACH_LANE(V, simd::abs(a[at])); }
  ETCH_INLINE static V sqrt(V a) { return ETCH_EACH_LANE(V, simd::sqrt(a[at])); }
  ETCH_INLINE static V copysign(V a, V sign) {
    return ETCH_EACH_LANE(V, simd::copysign(a[at], sign[at]));
  }
  ETCH_INLINE static V nearest(V a) { return ETCH_EACH_LANE(V, simd::nearest(a[at])); }
  // Left to see the limit, GCC works out what follows for each outcome, and loads it again and
  // again.
  ETCH_INLINE static V at_least(V a, V limit) {
    return together(ETCH_EACH_LANE(V, simd::at_least(a[at], opaque(limit[at]))));
  }
  ETCH_INLINE static V at_most(V a, V limit) {
    return together(ETCH_EACH_LANE(V, simd::at_most(a[at], opaque(limit[at]))));
  }
  ETCH_INLINE static bool is_surely_within(V a, float bound) {
    const V squares = a * a;
    return (squares.x0 + squares.x1) + (squares.x2 + squares.x3) <= bound * bound;
  }
  ETCH_INLINE static V low_bits_to_exponent(V a) {
    return ETCH_EACH_LANE(V, simd::low_bits_to_exponent(a[at]));
  }
  ETCH_INLINE static V exponent_field(V a) {
    return ETCH_EACH_LANE(V, simd::exponent_field(a[at]));
  }
  ETCH_INLINE static V significand(V a) { return ETCH_EACH_LANE(V, simd::significand(a[at])); }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    return combine(combine(value.x0, value.x2), combine(value.x1, value.x3));
  }

 private:
  // All four are ready before any is used. That also keeps a product from fusing with a sum.
  ETCH_INLINE static V together(V all) {
    asm("" : "+t"(all.x0), "+t"(all.x1), "+t"(all.x2), "+t"(all.x3));
    return all;
  }
};
#undef ETCH_EACH_LANE
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

template <>
struct float_microkernel<fpu_floats> {
  static constexpr bool takes(int /*rows*/, int /*vectors*/, int /*panel*/) { return false; }
  // In an unrolled loop GCC would put all the additions last, and spill the products.
  ETCH_INLINE static void finish_here(fpu_floats& sum) {
    asm volatile("" : "+t"(sum.x0), "+t"(sum.x1), "+t"(sum.x2), "+t"(sum.x3));
  }
};

template <>
struct widening<fpu_floats> {
  template <class T, class Count>
  ETCH_INLINE static fpu_floats load(const T* from, index_t stride, Count count) {
    if constexpr (std::is_same_v<T, std::int32_t> && std::is_same_v<Count, whole>) {
      // Whole words can go straight to the FPU's registers.
      fpu_floats all;
      asm("vldr %0, %4\n vldr %1, %5\n vldr %2, %6\n vldr %3, %7\n vcvt.f32.s32 %0, %0\n"
          "vcvt.f32.s32 %1, %1\n vcvt.f32.s32 %2, %2\n vcvt.f32.s32 %3, %3"
          : "=t"(all.x0), "=t"(all.x1), "=t"(all.x2), "=t"(all.x3)
          : "Uv"(from[0]), "Uv"(from[stride]), "Uv"(from[2 * stride]), "Uv"(from[3 * stride]));
      return all;
    }
    const auto stored = [&](int at) ETCH_LAMBDA {
      return at < lane_count<fpu_floats>(count)
                 ? std::int32_t{etch::detail::bits_of(from[at * stride])}
                 : 0;
    };
    std::int32_t words[] = {stored(0), stored(1), stored(2), stored(3)};
    asm("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]));
    return fpu_floats::from([&](int at) ETCH_LAMBDA {
      if constexpr (is_fixed<T>) {
        auto real = bit_cast<float>(words[at]);
        asm("vcvt.f32.s32 %0, %0, %1" : "+t"(real) : "n"(T::fraction_bits));
        return real;
      } else {
        return static_cast<float>(words[at]);
      }
    });
  }
};

template <>
struct interleaving<fpu_floats> {
  using V = fpu_floats;

  ETCH_INLINE static complex<V> load(const complex<float>* from) {
    const V a = V::load(&from[0].re);
    const V b = V::load(&from[2].re);
    return {{a.x0, a.x2, b.x0, b.x2}, {a.x1, a.x3, b.x1, b.x3}};
  }
  ETCH_INLINE static void store(complex<float>* to, complex<V> values) {
    ETCH_UNROLL
    for (int at = 0; at < V::lanes; ++at) {
      to[at].re = values.re[at];
      to[at].im = values.im[at];
    }
  }
};

}  // namespace etch::ETCH_BUILD::simd

#endif
