// Block floating point: fixed-point numbers that share one exponent, chosen so that the largest of
// them uses all its bits. T is the integer that they are stored as.
#pragma once

#include "etch/core/fixed.hpp"

namespace etch::ETCH_BUILD::kernels {

// By how many bits all the values can be shifted left. Of zeros, by all but the sign.
template <class T>
ETCH_NOINLINE int headroom(const T* values, index_t count) {
  using bits = std::make_unsigned_t<T>;
  // Bit k says that some value's bits k and k - 1 differ.
  std::uint32_t changes = 1;
  ETCH_UNROLL_BY_FOUR
  for (const T* const end = values + count; values != end; ++values) {
    const std::uint32_t value = static_cast<bits>(*values);
    changes |= value ^ value << 1U;
  }
  return __builtin_clzll(static_cast<bits>(changes)) - 64 + std::numeric_limits<bits>::digits;
}

// `shift` is at most the headroom. A narrower result is rounded to nearest.
template <class To, class From>
ETCH_NOINLINE void shift_block(To* to, const From* from, index_t count, int shift) {
  constexpr int dropped = std::numeric_limits<From>::digits - std::numeric_limits<To>::digits;
  if constexpr (dropped < 0) shift -= dropped;
  ETCH_UNROLL_BY_FOUR
  for (const From* const end = from + count; from != end; ++from, ++to) {
    const auto raised = static_cast<std::int32_t>(static_cast<std::uint32_t>(*from) << shift);
    if constexpr (dropped > 0) {
      *to = etch::detail::saturated<To>(((raised >> (dropped - 1)) + 1) >> 1);
    } else {
      *to = static_cast<To>(raised);
    }
  }
}

// Shifts the values until they have `spare` bits of headroom, which is 0 or 1, and gives the shift.
// Unless it `may_halve` them, it leaves values that have less as they are.
template <class T>
ETCH_NOINLINE int rescale(T* values, index_t count, int spare, bool may_halve) {
  const int shift = headroom(values, count) - spare;
  if (shift > 0) shift_block(values, values, count, shift);
  if (shift >= 0 || !may_halve) return shift > 0 ? shift : 0;
  for (index_t at = 0; at < count; ++at) values[at] = static_cast<T>(values[at] >> 1);
  return shift;
}

}  // namespace etch::ETCH_BUILD::kernels
