// Windows for the Fourier transform, as constant tensors.
#pragma once

#include "etch/core/constant_math.hpp"
#include "etch/core/tensor.hpp"

namespace etch::ETCH_BUILD {

// A periodic window is the symmetric one of one more sample, without its last.
enum class symmetry : unsigned char { periodic, symmetric };

namespace detail {

template <class T, index_t Length>
constexpr tensor<T, Length> sum_of_cosines(symmetry kind, double level, double first,
                                           double second) {
  static_assert(
      Length > 0 && (std::is_floating_point_v<T> || is_fixed<T>),
      "etch: a window has a static, positive length, and is of float, double or fixed point");
  tensor<T, Length> window;
  T* const values = window.data();
  const index_t period = kind == symmetry::periodic ? Length : Length - 1;
  values[0] = 1;
  for (index_t at = 0; Length > 1 && 2 * at <= period; ++at) {
    const double cosine = constant::on_circle(at, period).cosine;
    const double value = level - first * cosine + second * (2 * cosine * cosine - 1);
    // Rounding must not leave an end just below 0, where it would have no root.
    values[at] = values[(period - at) % Length] = static_cast<T>(value > 0 ? value : 0);
  }
  return window;
}

}  // namespace detail

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> hann_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.5, 0.5, 0);

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> hamming_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.54, 0.46, 0);

template <index_t Length, symmetry Kind = symmetry::periodic, class T = float>
inline constexpr tensor<T, Length> blackman_window =
    detail::sum_of_cosines<T, Length>(Kind, 0.42, 0.5, 0.08);

}  // namespace etch::ETCH_BUILD
