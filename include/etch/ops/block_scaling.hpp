// Block floating point, which keeps quiet signals precise in fixed point. A block has an exponent
// e, and its values are 2^e times the true ones.
#pragma once

#include "etch/ops/spectrum.hpp"
#include "etch/simd/fixed_math.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Operand>
using fixed_part = stored_as<real_of<dtype_of<Operand>>>;

template <class Operand>
inline constexpr index_t part_count =
    shape_of<Operand>::capacity * (is_complex<dtype_of<Operand>> ? 2 : 1);

// Checks both operands, and gives pointers to their integers. They may start at one address if the
// result's are no wider.
template <class Result, class Values>
ETCH_INLINE auto parts_to_scale(Result& result, const Values& values) {
  static_assert(is_fixed<real_of<dtype_of<Result>>> && is_fixed<real_of<dtype_of<Values>>> &&
                    shape_of<Result>::is_static && shape_of<Values>::is_static,
                "etch: block scaling takes fixed-point numbers, with static shapes");
  const auto to = dense_output(result);
  const auto from = dense_input(values);
  const bool is_in_place = static_cast<const void*>(to.data) == from.data &&
                           sizeof(fixed_part<Result>) <= sizeof(fixed_part<Values>);
  if (!is_in_place && overlaps(to, from)) fault(status::invalid_value);
  return std::pair(reinterpret_cast<fixed_part<Result>*>(to.data),
                   reinterpret_cast<const fixed_part<Values>*>(from.data));
}

}  // namespace detail

// Makes the values as large as fits, and gives the exponent. The result has their shape, and may be
// of another fixed-point type.
template <class Result, class Values>
[[nodiscard]] int scale_block(Result&& result, const Values& values) {
  static_assert(
      std::is_same_v<shape_of<Result>, shape_of<Values>> &&
          is_complex<dtype_of<Result>> == is_complex<dtype_of<Values>>,
      "etch: scale_block's result has the shape of its values, and both or neither are complex");
  const auto [to, from] = detail::parts_to_scale(result, values);
  const int shift = kernels::headroom(from, detail::part_count<Values>);
  kernels::shift_block(to, from, detail::part_count<Values>, shift);
  return shift;
}

// `rfft` of one frame, scaled again after each pass. Gives the exponent.
template <class Bins, class Samples>
[[nodiscard]] int scaled_rfft(Bins&& bins, const Samples& samples) {
  using T = dtype_of<Samples>;
  constexpr index_t length = shape_of<Samples>::capacity;
  constexpr bool fitting =
      detail::extent_from_last<Samples, 1> == length && detail::part_count<Bins> == length + 2 &&
      detail::ends_in_complex<Bins, length / 2 + 1> && std::is_same_v<real_of<dtype_of<Bins>>, T>;
  static_assert(fitting,
                "etch: scaled_rfft takes one frame of n samples, and writes n / 2 + 1 complex "
                "numbers of their type");
  if constexpr (fitting && detail::can_transform<length, 1, T>()) {
    const auto [to, from] = detail::parts_to_scale(bins, samples);
    return kernels::cooley_tukey<simd::native, detail::stored_as<T>, length / 2,
                                 true>::forward_scaled(to, from);
  }
  return 0;
}

// log2 of the true values of a block, over 64, as q15. One that is not positive gives -1.
template <class Result, class Values>
void scaled_log2(Result&& result, const Values& values, int exponent) {
  using T = dtype_of<Values>;
  static_assert(
      std::is_same_v<shape_of<Result>, shape_of<Values>> && std::is_same_v<dtype_of<Result>, q15> &&
          is_fixed<T>,
      "etch: scaled_log2 takes real fixed-point numbers, and writes q15 of the same shape");
  const auto [to, from] = detail::parts_to_scale(result, values);
  constexpr int fraction_bits = 9;
  const index_t point =
      (min_of(max_of(exponent, -128), 128) + T::fraction_bits) * (1 << fraction_bits);
  for (index_t at = 0; at < detail::part_count<Values>; ++at) {
    index_t steps = INT16_MIN;
    if (from[at] > 0) {
      steps = detail::shifted_to_nearest(simd::fixed_log2(static_cast<std::uint32_t>(from[at])),
                                         26 - fraction_bits) -
              point;
    }
    to[at] = q15::from_bits(steps).bits;
  }
}

}  // namespace etch::ETCH_BUILD
