// Eight floats on RISC-V's vector extension, written in Clang's own vector types.
#pragma once

#include "etch/simd/lanes.hpp"

#if defined(__riscv_v) && defined(__clang__)

namespace etch::ETCH_BUILD::simd {

template <class T, int Lanes>
using rvv_vector __attribute__((ext_vector_type(Lanes))) = T;

// In memory a vector is aligned only as its elements are.
template <int Lanes, class T>
ETCH_INLINE rvv_vector<T, Lanes> rvv_load(const T* from) {
  rvv_vector<T, Lanes> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <int Lanes, class T>
ETCH_INLINE void rvv_store(T* to, rvv_vector<T, Lanes> value, int count) {
  if (count == Lanes) return void(__builtin_memcpy(to, &value, sizeof value));
  T each[Lanes];
  __builtin_memcpy(each, &value, sizeof value);
  for (int at = 0; at < count; ++at) to[at] = each[at];
}

struct rvv_mask {
  using M = rvv_mask;
  rvv_vector<std::int32_t, 8> bits;

  ETCH_INLINE friend M operator&&(M a, M b) { return {a.bits & b.bits}; }
  ETCH_INLINE friend M operator||(M a, M b) { return {a.bits | b.bits}; }
  ETCH_INLINE friend M operator!=(M a, M b) { return {a.bits ^ b.bits}; }
  ETCH_INLINE friend M operator!(M a) { return {~a.bits}; }
};

struct rvv_floats {
  using V = rvv_floats;
  using element = float;
  using mask = rvv_mask;
  static constexpr int lanes = 8;
  using reals = rvv_vector<float, lanes>;
  using words = rvv_vector<std::uint32_t, lanes>;

  reals raw;

  rvv_floats() = default;
  ETCH_INLINE rvv_floats(float value) : raw(value) {}
  ETCH_INLINE rvv_floats(reals value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) { return rvv_load<lanes>(from); }
  ETCH_INLINE static V load(const float* from, int count) {
    float each[lanes] = {};
    for (int at = 0; at < count; ++at) each[at] = from[at];
    return load(each);
  }
  ETCH_INLINE void store(float* to, int count = lanes) const { rvv_store<lanes>(to, raw, count); }

  ETCH_INLINE friend V operator+(V a, V b) { return a.raw + b.raw; }
  ETCH_INLINE friend V operator-(V a, V b) { return a.raw - b.raw; }
  ETCH_INLINE friend V operator*(V a, V b) { return a.raw * b.raw; }
  ETCH_INLINE friend V operator/(V a, V b) { return a.raw / b.raw; }
  ETCH_INLINE friend V operator-(V a) { return -a.raw; }

  ETCH_INLINE friend mask operator==(V a, V b) { return {a.raw == b.raw}; }
  ETCH_INLINE friend mask operator!=(V a, V b) { return {a.raw != b.raw}; }
  ETCH_INLINE friend mask operator>(V a, V b) { return {a.raw > b.raw}; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return {a.raw >= b.raw}; }
  ETCH_INLINE friend mask operator<(V a, V b) { return b > a; }
  ETCH_INLINE friend mask operator<=(V a, V b) { return b >= a; }

  ETCH_INLINE static V fma(V a, V b, V c) { return __builtin_elementwise_fma(a.raw, b.raw, c.raw); }
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return which.bits != 0 ? yes.raw : no.raw;
  }
  ETCH_INLINE static V abs(V a) { return __builtin_elementwise_abs(a.raw); }
  ETCH_INLINE static V sqrt(V a) { return __builtin_elementwise_sqrt(a.raw); }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return __builtin_elementwise_copysign(magnitude.raw, sign.raw);
  }
  ETCH_INLINE static V nearest(V a) { return __builtin_elementwise_roundeven(a.raw); }

  // vfmax and vfmin would drop a NaN in `value`.
  ETCH_INLINE static V at_least(V value, V limit) { return select(limit > value, limit, value); }
  ETCH_INLINE static V at_most(V value, V limit) { return select(value > limit, limit, value); }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(bits(a) << 23); }
  ETCH_INLINE static V exponent_field(V a) { return __builtin_convertvector(bits(a) >> 23, reals); }
  ETCH_INLINE static V significand(V a) { return from_bits((bits(a) & 0x7FFFFFU) | 0x3F800000U); }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    const auto pair = [&](int at) ETCH_LAMBDA {
      return combine(float{value.raw[at]}, float{value.raw[at + 4]});
    };
    return combine(combine(pair(0), pair(2)), combine(pair(1), pair(3)));
  }

 private:
  ETCH_INLINE static words bits(V a) { return __builtin_bit_cast(words, a.raw); }
  ETCH_INLINE static V from_bits(words a) { return __builtin_bit_cast(reals, a); }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
