// The discrete cosine transform of type II and its inverse, as a product with a constant matrix.
// For the few dozen points of a cepstrum or an image block, that is faster than using an FFT.
#pragma once

#include "etch/ops/matmul.hpp"
#include "etch/ops/spectrum.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

inline constexpr index_t most_dct_entries = 128 * 128;

// Samples by coefficients, or the other way round for the inverse. The floats are orthonormal. In
// fixed point the forward entries are divided by the root of Length, so that no result overflows.
// The inverse ones are multiplied by half of that, since they would reach the root of 2.
template <class T, index_t Length, index_t Count, bool Inverse>
inline constexpr auto dct_matrix = [] {
  tensor<T, Inverse ? Count : Length, Inverse ? Length : Count> matrix;
  const double root = constant::exp(constant::log(Length) / 2);
  const double scale = !is_fixed<T> ? 1 / root : Inverse ? 0.5 : 1.0 / Length;
  T cosines[4 * Length] = {};
  for (index_t at = 0; at < 4 * Length; ++at)
    cosines[at] =
        static_cast<T>(1.4142135623730951 * scale * constant::on_circle(at, 4 * Length).cosine);
  T* const entries = matrix.data();
  for (index_t sample = 0; sample < Length; ++sample) {
    for (index_t order = 0; order < Count; ++order) {
      entries[Inverse ? order * Length + sample : sample * Count + order] =
          order == 0 ? static_cast<T>(scale) : cosines[order * (2 * sample + 1) % (4 * Length)];
    }
  }
  return matrix;
}();

template <index_t Length, index_t Count, bool Inverse, class Operand>
ETCH_INLINE auto cosine_transformed(Operand&& operand) {
  using T = dtype_of<Operand>;
  constexpr bool is_sound = (std::is_floating_point_v<T> || (is_fixed<T> && sizeof(T) > 1)) &&
                            Count > 0 && Count <= Length && Length * Count <= most_dct_entries;
  static_assert(
      is_sound || any_ill_formed<Operand>,
      "etch: a DCT takes float, double, q15 or q31 along a static last axis, with no more "
      "coefficients than samples, and at most 16384 of the one times the other");
  if constexpr (!is_sound) {
    return ill_formed{};
  } else if constexpr (is_fixed<T> && Inverse) {
    return matmul(static_cast<Operand&&>(operand), dct_matrix<T, Length, Count, Inverse>) << 1;
  } else {
    return matmul(static_cast<Operand&&>(operand), dct_matrix<T, Length, Count, Inverse>);
  }
}

}  // namespace detail

// From (..., n) to the first Count coefficients, or all n.
template <index_t Count = 0, class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto dct(Samples&& samples) {
  constexpr index_t length = detail::extent_from_last<Samples, 1>;
  return detail::cosine_transformed<length, Count != 0 ? Count : length, false>(
      static_cast<Samples&&>(samples));
}

// To (..., Length). Coefficients that are missing count as 0.
template <index_t Length = 0, class Coefficients, detail::if_operands<Coefficients> = 0>
ETCH_INLINE auto idct(Coefficients&& coefficients) {
  constexpr index_t count = detail::extent_from_last<Coefficients, 1>;
  return detail::cosine_transformed<Length != 0 ? Length : count, count, true>(
      static_cast<Coefficients&&>(coefficients));
}

}  // namespace etch::ETCH_BUILD
