// The portable SIMD operations that kernels and maths functions are written in. `V` is either a
// scalar, for which they are defined here, or one of a back end's vectors, which has each as a
// static member.
#pragma once

#include <utility>

#include "etch/core/dims.hpp"
#include "etch/core/element.hpp"

namespace etch::ETCH_BUILD::simd {

using etch::detail::as_written;
using etch::detail::fenced;
using etch::detail::hidden_from_clang;
using etch::detail::not_a_number;
using etch::detail::opaque;
using etch::detail::positive_infinity;
using etch::detail::quotient;

// A vector names its `element`. It may also say, if it differs from the traits below:
//   has_quick_parts   whether part of one is loaded or stored faster than its elements one by one
//   accumulators      how many a kernel can keep sums in
//   unrolling         how many a long loop should take in each trip
//   outruns_memcpy    whether a loop of them copies faster than its usual C library does
//   stores_late       whether each store should wait for the next loads, which hides a latency
template <class V, class = void>
inline constexpr bool is_vector = false;
template <class V>
inline constexpr bool is_vector<V, std::void_t<typename V::element>> = true;

template <class V>
inline constexpr int lanes = [] {
  if constexpr (is_vector<V>) {
    return V::lanes;
  } else {
    return 1;
  }
}();

// What V's lanes hold.
template <class V, class = void>
struct element_in {
  using type = V;
};
template <class V>
struct element_in<V, std::enable_if_t<is_vector<V>>> {
  using type = typename V::element;
};
template <class V>
using element_of = typename element_in<V>::type;

template <class V, class = void>
inline constexpr bool has_quick_parts = is_vector<V>;
template <class V>
inline constexpr bool has_quick_parts<V, std::enable_if_t<!V::has_quick_parts>> = false;
template <class V, class = void>
inline constexpr int accumulators = 8;
template <class V>
inline constexpr int accumulators<V, decltype(void(V::accumulators))> = V::accumulators;
template <class V, class = void>
inline constexpr int unrolling = 4;
template <class V>
inline constexpr int unrolling<V, decltype(void(V::unrolling))> = V::unrolling;

template <class V, class = void>
inline constexpr bool stores_late = false;
#if defined(__hexagon__)
// A packet then holds one float's load beside the work on the one before.
template <>
inline constexpr bool stores_late<float> = true;
#endif
template <class V>
inline constexpr bool stores_late<V, std::enable_if_t<V::stores_late>> = true;

// On a small core a maximum is quickest if its test for NaN shares the comparison, and branches.
template <class V>
inline constexpr bool branches_on_nan = false;
#if ((defined(__ARM_FP) && defined(__thumb__)) || defined(__hexagon__)) && !ETCH_FAST_MATH && \
    !(defined(__clang__) && defined(__ARM_FEATURE_MVE))  // see `hidden_from_clang`
template <>
inline constexpr bool branches_on_nan<float> = true;
#endif

template <class V, class = void>
inline constexpr bool outruns_memcpy = false;
template <class V>
inline constexpr bool outruns_memcpy<V, std::enable_if_t<V::outruns_memcpy>> = true;

// The narrowest kind of V that holds Length lanes, where V names a `narrower` one.
template <class V, index_t Length, class = void>
struct fitted_vector {
  using type = V;
};
template <class V, index_t Length>
struct fitted_vector<V, Length, std::enable_if_t<(Length > 0 && Length <= V::narrower::lanes)>>
    : fitted_vector<typename V::narrower, Length> {};
template <class V, index_t Length>
using fitted = typename fitted_vector<V, Length>::type;

// Where the core has instructions to convert float16, those values are computed in vectors of
// floats too. Such a vector has `from_half`, `nearest_half`, and `from_halves` and `to_halves` for
// a whole vector in memory.
#if defined(__F16C__) || defined(__aarch64__)
template <class T>
using lane_type = std::conditional_t<std::is_same_v<T, float16>, float, T>;
#else
template <class T>
using lane_type = T;
#endif
template <class T>
inline constexpr bool is_widened_in_lanes = !std::is_same_v<lane_type<T>, T>;

// Stands for "every lane" where a lane count is expected, so that the common case has no branch.
struct whole {};

template <class V>
constexpr int lane_count(whole /*all*/) {
  return lanes<V>;
}
template <class V>
constexpr int lane_count(int count) {
  return count;
}

// Lanes past `count` are zero, and their memory is not touched.
template <class V, class T, class Count = whole>
ETCH_INLINE V load(const T* from, [[maybe_unused]] Count count = {}) {
  if constexpr (!is_vector<V>) {
    return *from;
  } else if constexpr (std::is_same_v<Count, whole>) {
    return V::load(from);
  } else {
    return V::load(from, count);
  }
}

template <class V, class T, class Count = whole>
ETCH_INLINE void store(T* to, V value, [[maybe_unused]] Count count = {}) {
  if constexpr (!is_vector<V>) {
    *to = value;
  } else if constexpr (std::is_same_v<Count, whole>) {
    value.store(to);
  } else {
    value.store(to, count);
  }
}

template <class V, class Count>
ETCH_INLINE V load_halves(const float16* from, [[maybe_unused]] Count count) {
  if constexpr (std::is_same_v<Count, whole>) {
    return V::from_halves(from);
  } else {
    float16 values[lanes<V>] = {};
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane];
    return V::from_halves(values);
  }
}

// Whether V has a `gather` or a `scatter` of its own, for elements that are a stride apart.
template <class V, class = void>
inline constexpr bool has_gather = false;
template <class V>
inline constexpr bool has_gather<V, std::enable_if_t<V::can_gather>> = true;
template <class V, class = void>
inline constexpr bool has_scatter = false;
template <class V>
inline constexpr bool has_scatter<V, std::enable_if_t<V::can_scatter>> = true;

template <class V, class T, class Count>
ETCH_INLINE V gather(const T* from, index_t stride, Count count) {
  if constexpr (has_gather<V>) {
    return __builtin_constant_p(stride) && stride == 1 ? load<V>(from, count)
                                                       : V::gather(from, stride, count);
  }
  if (!is_vector<V> || stride == 1) return load<V>(from, count);
  T values[lanes<V>] = {};
  if constexpr (std::is_same_v<Count, whole>) {
    // Unrolled, the lanes are put together in registers.
    ETCH_UNROLL
    for (int lane = 0; lane < lanes<V>; ++lane) values[lane] = from[lane * stride];
  } else {
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane * stride];
  }
  return load<V>(values);
}

template <class V, class T, class Count>
ETCH_INLINE void scatter(T* to, index_t stride, V value, Count count) {
  if constexpr (has_scatter<V>) {
    return __builtin_constant_p(stride) && stride == 1 ? store(to, value, count)
                                                       : value.scatter(to, stride, count);
  }
  if (!is_vector<V> || stride == 1) return store(to, value, count);
  T values[lanes<V>];
  store(values, value);
  if constexpr (std::is_same_v<Count, whole>) {
    ETCH_UNROLL
    for (int lane = 0; lane < lanes<V>; ++lane) to[lane * stride] = values[lane];
  } else {
    for (int lane = 0; lane < count; ++lane) to[lane * stride] = values[lane];
  }
}

// What a back end's vector may leave out.
template <class V, class = void>
inline constexpr bool has_any = false;
template <class V>
inline constexpr bool has_any<V, decltype(void(&V::any))> = true;
template <class V, class = void>
inline constexpr bool has_shuffle = false;
template <class V>
inline constexpr bool has_shuffle<V, std::enable_if_t<V::can_shuffle>> = true;

// Picks lanes from `a` and `b` laid end to end.
template <int... Source, class V>
ETCH_INLINE V shuffle(V a, V b) {
  if constexpr (has_shuffle<V>) {
    return V::template shuffle<Source...>(a, b);
  } else {
    float both[2 * lanes<V>];
    store(both, a);
    store(both + lanes<V>, b);
    const float picked[] = {both[Source]...};
    return load<V>(picked);
  }
}

// Loads the even elements. The second load starts a lane early, so that it does not read past the
// last one.
template <class V, int... Lane>
ETCH_INLINE V load_every_other(const float* from, std::integer_sequence<int, Lane...> /*all*/) {
  return shuffle<(2 * Lane + (2 * Lane < lanes<V> ? 0 : 1))...>(load<V>(from),
                                                                load<V>(from + lanes<V> - 1));
}

// Calls `body(offset, count)` for whole vectors, then once for what is left.
template <class V, class Body>
ETCH_INLINE void for_each_vector(index_t length, Body&& body) {
  index_t offset = 0;
  for (; offset + lanes<V> <= length; offset += lanes<V>) body(offset, whole{});
  if constexpr (is_vector<V>) {
    if (offset < length) body(offset, static_cast<int>(length - offset));
  }
}

// The same, but calls `body(V{}, offset, count)`. Where part of a vector would be slow, what is
// left goes one element at a time, with Scalar in place of V.
template <class V, class Scalar, class Body>
ETCH_INLINE void along_row(index_t length, Body&& body) {
  index_t offset = 0;
  if constexpr (!std::is_same_v<V, Scalar>) {
    for (; offset + V::lanes <= length; offset += V::lanes) body(V{}, offset, whole{});
  }
  if constexpr (has_quick_parts<V>) {
    if (offset < length) body(V{}, offset, static_cast<int>(length - offset));
  } else {
    for (; offset < length; ++offset) body(Scalar{}, offset, whole{});
  }
}

// Calls `body(first, size)` for pieces of Length, where each size is an integral_constant.
template <index_t Length, index_t Piece, class Body>
ETCH_INLINE void for_each_piece(Body body) {
  if constexpr (Length >= Piece) {
    for (index_t first = 0; first + Piece <= Length; first += Piece) {
      body(first, std::integral_constant<index_t, Piece>{});
    }
  }
  if constexpr (Length % Piece != 0) {
    body(Length - Length % Piece, std::integral_constant<index_t, Length % Piece>{});
  }
}

// Unsigned and at least as wide as int, so that arithmetic wraps and is never promoted.
template <class T>
ETCH_INLINE constexpr auto wrapping(T value) {
  return static_cast<std::make_unsigned_t<decltype(+value)>>(value);
}

template <class V>
ETCH_INLINE constexpr V fma(V a, V b, V c) {
  if constexpr (is_vector<V>) {
    return V::fma(a, b, c);
  } else if constexpr (is_integer<V>) {
    return static_cast<V>(wrapping(a) * wrapping(b) + wrapping(c));
  } else {
    return as_written(as_written(a) * b + as_written(c));
  }
}

template <class Mask, class V>
ETCH_INLINE constexpr V select(Mask condition, V yes, V no) {
  if constexpr (is_complex<V>) {
    return {select(condition, yes.re, no.re), select(condition, yes.im, no.im)};
  } else if constexpr (is_vector<V>) {
    return V::select(condition, yes, no);
  } else if constexpr (is_float<V>) {
    return hidden_from_clang(condition) ? yes : no;
  } else {
    return condition ? yes : no;
  }
}

// A NaN in `value` stays; one in the limit is ignored.
template <class V>
ETCH_INLINE constexpr V at_least(V value, V limit) {
  if constexpr (is_vector<V>) {
    return V::at_least(value, limit);
  } else {
    return limit > hidden_from_clang(value) ? limit : value;
  }
}

template <class V>
ETCH_INLINE constexpr V at_most(V value, V limit) {
  if constexpr (is_vector<V>) {
    return V::at_most(value, limit);
  } else {
    return limit < hidden_from_clang(value) ? limit : value;
  }
}

template <class V>
ETCH_INLINE constexpr V copysign(V magnitude, V sign) {
  if constexpr (is_vector<V>) {
    return V::copysign(magnitude, sign);
  } else if constexpr (std::is_same_v<V, float>) {
    return __builtin_copysignf(magnitude, sign);
  } else {
    return __builtin_copysign(magnitude, sign);
  }
}

template <class V>
ETCH_INLINE constexpr V abs(V value) {
  if constexpr (is_vector<V>) {
    return V::abs(value);
  } else if constexpr (is_fixed<V>) {
    return value.bits < 0 ? -value : value;
  } else {
    return copysign(value, V{1});
  }
}

// A correctly rounded root, bit by bit, for a core that has neither the instruction nor libm.
constexpr float sqrt_by_digits(float value) {
  if (value < 0) return not_a_number();
  if (!(value > 0 && value <= std::numeric_limits<float>::max())) return value;
  const bool denormal = value < 0x1p-126F;
  const auto bits = bit_cast<std::uint32_t>(denormal ? value * 0x1p24F : value);
  const std::uint32_t exponent = (bits >> 23U) + (denormal ? 127 - 24 : 127);
  std::uint32_t remainder = ((bits & 0x7FFFFFU) | 0x800000U) << (1 + exponent % 2);
  std::uint32_t root = 0;
  for (std::uint32_t digit = 1U << 24U; digit != 0; digit >>= 1U, remainder <<= 1U) {
    if (2 * root + digit > remainder) continue;
    remainder -= 2 * root + digit;
    root += digit;
  }
  return bit_cast<float>(((exponent / 2 - 1) << 23U) + (root + 1) / 2);
}

template <class V>
ETCH_INLINE V sqrt(V value) {
  if constexpr (is_vector<V>) {
    return V::sqrt(value);
  } else if constexpr (std::is_same_v<V, float>) {
#if defined(__hexagon__)
    return sqrt_by_digits(value);
#elif defined(__SSE2__) && ETCH_FAST_MATH
    // Fast maths would settle for an estimate.
    __asm__(ETCH_X86("sqrtss %0, %0", "vsqrtss %0, %0, %0") : "+v"(value));
    return value;
#else
    return as_written(__builtin_sqrtf(value));
#endif
  } else {
    return __builtin_sqrt(value);
  }
}

// Rounds halves to even.
template <class V>
ETCH_INLINE constexpr V nearest(V value) {
  if constexpr (is_vector<V>) {
    return V::nearest(value);
  } else {
    constexpr V integral = V{1} / std::numeric_limits<V>::epsilon();
    const V magnitude = abs(value);
    return magnitude < integral
               ? copysign(as_written(as_written(magnitude + integral) - integral), value)
               : value;
  }
}

// The float whose bits are those of `value` shifted left by 23: it moves a small integer that an
// addition has left in the low bits into the exponent.
template <class V>
ETCH_INLINE V low_bits_to_exponent(V value) {
  if constexpr (is_vector<V>) {
    return V::low_bits_to_exponent(value);
  } else {
    return bit_cast<float>(bit_cast<std::uint32_t>(value) << 23U);
  }
}

// The biased exponent field of a positive float, as a number.
template <class V>
ETCH_INLINE V exponent_field(V value) {
  if constexpr (is_vector<V>) {
    return V::exponent_field(value);
  } else {
    return static_cast<float>(static_cast<std::int32_t>(bit_cast<std::uint32_t>(value) >> 23U));
  }
}

// The significand of a normal float, in [1, 2).
template <class V>
ETCH_INLINE V significand(V value) {
  if constexpr (is_vector<V>) {
    return V::significand(value);
  } else {
    return bit_cast<float>((bit_cast<std::uint32_t>(value) & 0x007FFFFFU) | 0x3F800000U);
  }
}

// -ffast-math assumes that no value is NaN or infinite, so there `is_nan` and `is_inf` look at the
// bits.
template <bool Infinite, class V>
ETCH_INLINE auto has_special_bits(V value) {
  if constexpr (std::is_same_v<V, double>) {
    const std::uint64_t bits = bit_cast<std::uint64_t>(as_written(value)) << 1U;
    return Infinite ? bits == 0xFFE0000000000000 : bits > 0xFFE0000000000000;
  } else {
    const V magnitude = abs(as_written(value));
    const auto is_power_of_two = significand(magnitude) == V(1.0F);
    return exponent_field(magnitude) == V(255.0F) &&
           (Infinite ? is_power_of_two : !is_power_of_two);
  }
}

template <class V>
ETCH_INLINE constexpr auto is_nan(V value) {
  if constexpr (ETCH_FAST_MATH != 0 && is_float<element_of<V>>) {
    return has_special_bits<false>(value);
  } else {
    return hidden_from_clang(value) != value;
  }
}

// Combines the lanes into one scalar. `combine` takes two vectors, or two scalars.
template <class V, class Combine>
ETCH_INLINE auto fold(V value, [[maybe_unused]] Combine combine) {
  if constexpr (is_vector<V>) {
    return V::fold(value, combine);
  } else {
    return value;
  }
}

// The larger of two numbers, where it does not matter what a NaN gives. A back end may have a
// quicker way for that, and for a `fold` with it.
struct larger {
  template <class V>
  ETCH_INLINE V operator()(V a, V b) const {
    return at_least(a, b);
  }
};

// Whether a comparison holds in any lane.
template <class V, class Mask>
ETCH_INLINE bool any(Mask holds) {
  if constexpr (!is_vector<V>) {
    return holds;
  } else if constexpr (has_any<V>) {
    return V::any(holds);
  } else {
    using T = element_of<V>;
    return fold(select(holds, V(static_cast<T>(1)), V(T{})), larger{}) != T{};
  }
}

// Replaces the lanes past `count` by `filler`.
template <class V, class Count>
ETCH_INLINE V keep_first(V value, [[maybe_unused]] Count count, [[maybe_unused]] V filler) {
  if constexpr (std::is_same_v<Count, whole>) {
    return value;
  } else if constexpr (!is_float<element_of<V>>) {
    return V::keep_first(value, count, filler);
  } else {
    static constexpr float positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return select(load<V>(positions) < V(static_cast<float>(count)), value, filler);
  }
}

}  // namespace etch::ETCH_BUILD::simd
