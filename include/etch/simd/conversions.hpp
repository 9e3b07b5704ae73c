// Loads and stores that convert between vectors of floats and other types in memory. A back end
// specialises these for its own vector.
#pragma once

#include <limits>

#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::simd {

// Adding this to a small float leaves the nearest whole number in its low bits.
inline constexpr float rounding_offset = 0x1.8p23F;
inline constexpr std::uint32_t rounding_offset_bits = 0x4B400000;

// Whether V divides one lane at a time, so that a division is worth avoiding.
template <class V>
inline constexpr bool divides_singly = false;

template <class V, class T, class Count>
ETCH_INLINE V widen_singly(const T* from, index_t stride, Count count) {
  float each[lanes<V>] = {};
  for (int lane = 0; lane < lane_count<V>(count); ++lane)
    each[lane] = static_cast<float>(from[lane * stride]);
  return load<V>(each);
}

// Loads integers of up to 32 bits, or fixed-point numbers, as floats.
template <class V>
struct widening {
  template <class T, class Count>
  ETCH_INLINE static V load(const T* from, index_t stride, Count count) {
    return widen_singly<V>(from, stride, count);
  }
};

// Stores round(steps) + zero, saturated to a T of 8 or 16 bits. NaN gives 0.
template <class V>
struct narrowing {
  template <class T, class Count>
  ETCH_INLINE static void store(T* to, V steps, V zero, Count count) {
    const V low = V(float{std::numeric_limits<T>::min()}) - zero;
    const V high = V(float{std::numeric_limits<T>::max()}) - zero;
    const V held = select(is_nan(steps), -zero, at_most(at_least(steps, low), high));
    float each[lanes<V>];
    simd::store(each, as_written(as_written(held + V(rounding_offset)) + zero));
    for (int lane = 0; lane < lane_count<V>(count); ++lane)
      to[lane] = static_cast<T>(bit_cast<std::uint32_t>(each[lane]));
  }
};

// Loads two vectors of floats from float16 or bfloat16, at an address that may be aligned to 4
// bytes.
template <class V, class T, class = void>
struct float_pairs {
  template <bool IsAligned>
  ETCH_INLINE static void load(V (&wide)[2], const T* from) {
    float values[2 * lanes<V>];
    for (int at = 0; at < 2 * lanes<V>; ++at) values[at] = from[at];
    wide[0] = simd::load<V>(values);
    wide[1] = simd::load<V>(values + lanes<V>);
  }
};

// Loads and stores whole vectors of complex numbers, as their real and their imaginary parts.
template <class V>
struct interleaving {
  ETCH_INLINE static complex<V> load(const complex<float>* from) {
    return split(simd::load<V>(&from->re), simd::load<V>(&from[lanes<V> / 2].re), all{});
  }
  ETCH_INLINE static void store(complex<float>* to, complex<V> values) {
    simd::store(&to->re, joined<0>(values, all{}));
    simd::store(&to[lanes<V> / 2].re, joined<lanes<V>>(values, all{}));
  }

 private:
  using all = std::make_integer_sequence<int, lanes<V>>;

  template <int... Lane>
  ETCH_INLINE static complex<V> split(V a, V b, std::integer_sequence<int, Lane...> /*all*/) {
    return {shuffle<2 * Lane...>(a, b), shuffle<2 * Lane + 1 ...>(a, b)};
  }
  template <int First, int... Lane>
  ETCH_INLINE static V joined(complex<V> values, std::integer_sequence<int, Lane...> /*all*/) {
    return shuffle<((First + Lane) / 2 + Lane % 2 * lanes<V>)...>(values.re, values.im);
  }
};

}  // namespace etch::ETCH_BUILD::simd
