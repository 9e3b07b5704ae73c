// Helium's vector of four floats. The vector unit flushes denormals to zero. It has no division or
// square root, so those go lane by lane through the scalar unit, and stay exact.
#pragma once

#include "etch/simd/lanes.hpp"

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)

#include <arm_mve.h>

namespace etch::ETCH_BUILD::simd {

// Four bits a lane.
struct helium_mask {
  using M = helium_mask;
  mve_pred16_t bits;

  ETCH_INLINE static M of(int bits) { return {static_cast<mve_pred16_t>(bits)}; }
  ETCH_INLINE friend M operator&&(M a, M b) { return of(a.bits & b.bits); }
  ETCH_INLINE friend M operator||(M a, M b) { return of(a.bits | b.bits); }
  ETCH_INLINE friend M operator!=(M a, M b) { return of(a.bits ^ b.bits); }
  ETCH_INLINE friend M operator!(M a) { return of(~a.bits); }
};

struct helium_floats {
  using V = helium_floats;
  using element = float;
  using mask = helium_mask;
  static constexpr int lanes = 4;
  static constexpr int accumulators = 6;
  static constexpr bool outruns_memcpy = true;
  static constexpr bool stores_late = true;
  static constexpr bool can_gather = true;
  static constexpr bool can_scatter = true;

  float32x4_t raw;

  helium_floats() = default;
  ETCH_INLINE helium_floats(float value) : raw(float32x4_t{value, value, value, value}) {}
  ETCH_INLINE helium_floats(float32x4_t value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) {
    return fenced([&]() ETCH_LAMBDA { return vldrwq_f32(from); });
  }
  ETCH_INLINE static V load(const float* from, int count) {
    return fenced([&]() ETCH_LAMBDA { return vldrwq_z_f32(from, first(count)); });
  }
  ETCH_INLINE void store(float* to) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_f32(to, raw); });
  }
  ETCH_INLINE void store(float* to, int count) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_p_f32(to, raw, first(count)); });
  }

  // Addresses wrap, so a stride may be negative.
  ETCH_INLINE static V gather(const float* from, index_t stride, whole /*count*/) {
    return fenced(
        [&]() ETCH_LAMBDA { return vldrwq_gather_shifted_offset_f32(from, steps(stride)); });
  }
  ETCH_INLINE static V gather(const float* from, index_t stride, int count) {
    return fenced([&]() ETCH_LAMBDA {
      return vldrwq_gather_shifted_offset_z_f32(from, steps(stride), first(count));
    });
  }
  ETCH_INLINE void scatter(float* to, index_t stride, whole /*count*/) const {
    fenced([&]() ETCH_LAMBDA { vstrwq_scatter_shifted_offset_f32(to, steps(stride), raw); });
  }
  ETCH_INLINE void scatter(float* to, index_t stride, int count) const {
    fenced([&]() ETCH_LAMBDA {
      vstrwq_scatter_shifted_offset_p_f32(to, steps(stride), raw, first(count));
    });
  }

  // Clang's intrinsics are out of the reach of enter.hpp, and GCC splits its operators into lanes.
#if defined(__clang__)
  ETCH_INLINE friend V operator+(V a, V b) { return as_written(a.raw + b.raw); }
  ETCH_INLINE friend V operator-(V a, V b) { return as_written(a.raw - b.raw); }
#else
  ETCH_INLINE friend V operator+(V a, V b) { return as_written(vaddq_f32(a.raw, b.raw)); }
  ETCH_INLINE friend V operator-(V a, V b) { return as_written(vsubq_f32(a.raw, b.raw)); }
#endif
  ETCH_INLINE friend V operator*(V a, V b) { return as_written(vmulq_f32(a.raw, b.raw)); }
  ETCH_INLINE friend V operator/(V a, V b) { return quotient(a.raw, b.raw); }
  ETCH_INLINE friend V operator-(V a) { return vnegq_f32(a.raw); }

  // Helium's "less" conditions hold for NaN, so only "greater" and "equal" are used. Clang 19
  // would swap a comparison for what it knows about the left operand.
  ETCH_INLINE friend mask operator==(V a, V b) { return {vcmpeqq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator!=(V a, V b) { return !(a == b); }
  ETCH_INLINE friend mask operator>(V a, V b) { return {vcmpgtq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return {vcmpgeq_f32(opaque(a.raw), b.raw)}; }
  ETCH_INLINE friend mask operator<(V a, V b) { return b > a; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return b >= a; }

  ETCH_INLINE static V fma(V a, V b, V c) { return as_written(vfmaq_f32(c.raw, a.raw, b.raw)); }
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return vpselq_f32(yes.raw, no.raw, which.bits);
  }
  ETCH_INLINE static V abs(V a) { return vabsq_f32(a.raw); }
  ETCH_INLINE static V sqrt(V a) {
    return float32x4_t{simd::sqrt(a.raw[0]), simd::sqrt(a.raw[1]), simd::sqrt(a.raw[2]),
                       simd::sqrt(a.raw[3])};
  }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return from_bits(vsliq_n_u32(bits(magnitude), vshrq_n_u32(bits(sign), 31), 31));
  }
  // 1 / b for b of at least 1, in a quarter of the time of four divisions. Subtracting b's bits
  // from a constant negates the exponent and gives an estimate within 5.1%. A step of the third
  // order and one of Newton's then leave 2e-8 before rounding. Past 2^125 the result is 0.
  ETCH_INLINE static V reciprocal_from_one(V b) {
    const V minus = -b;
    const V rough = from_bits(vsubq_u32(vdupq_n_u32(0x7EF311C7), bits(b)));
    const V error = fma(minus, rough, V(1.0F));
    const V near = fma(rough, fma(error, error, error), rough);
    return select(b > V(0x1p125F), V(0.0F), fma(near, fma(minus, near, V(1.0F)), near));
  }
  ETCH_INLINE static V nearest(V a) { return vrndnq_f32(a.raw); }

  // The instruction leaves out a NaN. Positive floats are ordered as their bits are.
  ETCH_INLINE static bool is_surely_within(V a, float bound) {
    return bit_cast<std::uint32_t>(vmaxnmavq_f32(0.0F, a.raw)) <= bit_cast<std::uint32_t>(bound);
  }
  ETCH_INLINE static bool any(mask holds) { return holds.bits != 0; }
  // vmaxnm and vminnm would drop a NaN in `value`.
  ETCH_INLINE static V at_least(V value, V limit) { return select(limit > value, limit, value); }
  ETCH_INLINE static V at_most(V value, V limit) { return select(value > limit, limit, value); }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(vshlq_n_u32(bits(a), 23)); }
  ETCH_INLINE static V exponent_field(V a) { return vcvtq_f32_u32(vshrq_n_u32(bits(a), 23)); }
  ETCH_INLINE static V significand(V a) {
    return from_bits(vsliq_n_u32(bits(a), vdupq_n_u32(127), 23));
  }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    const float32x4_t lane = value.raw;
    return combine(combine(float{lane[0]}, float{lane[2]}),
                   combine(float{lane[1]}, float{lane[3]}));
  }

  ETCH_INLINE static float fold(V value, larger /*combine*/) {
    return vmaxnmvq_f32(value.raw[0], value.raw);
  }

 private:
  ETCH_INLINE static uint32x4_t bits(V a) { return vreinterpretq_u32_f32(a.raw); }
  ETCH_INLINE static V from_bits(uint32x4_t a) { return vreinterpretq_f32_u32(a); }
  ETCH_INLINE static uint32x4_t steps(index_t stride) {
    return uint32x4_t{0, 1, 2, 3} * static_cast<std::uint32_t>(stride);
  }
  ETCH_INLINE static mve_pred16_t first(int count) {
    return vctp32q(static_cast<std::uint32_t>(count));
  }
};

template <>
ETCH_INLINE helium_floats larger::operator()(helium_floats a, helium_floats b) const {
  return vmaxnmq_f32(a.raw, b.raw);
}

}  // namespace etch::ETCH_BUILD::simd
#endif
