// A counter-based random number generator. Each number is a hash of a key and its own position, so
// a loop of them vectorises, needs only 32-bit multiplications, and gives the same bits on every
// core. It is not for cryptography.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The finalisers of SplitMix64 and MurmurHash3: bijections in which every bit affects every other.
constexpr std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}
ETCH_INLINE constexpr std::uint32_t scrambled(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13U)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16U);
}

// In [0, 1), with as many random bits as T has digits.
template <class T>
ETCH_INLINE constexpr T uniform_at(std::uint64_t key, std::uint32_t position) {
  const auto word = [key](std::uint32_t number) ETCH_LAMBDA {
    return scrambled(scrambled(number + static_cast<std::uint32_t>(key)) ^
                     static_cast<std::uint32_t>(key >> 32U));
  };
  if constexpr (std::is_same_v<T, float>) {
    return convert<float>(static_cast<std::int32_t>(word(position) >> 8U)) * 0x1p-24F;
  } else {
    const std::uint64_t bits = std::uint64_t{word(2 * position)} << 32U | word(2 * position + 1);
    return static_cast<double>(bits >> 11U) * 0x1p-53;
  }
}

template <class T>
ETCH_NOINLINE void fill_uniform(T* to, index_t count, std::uint64_t key) {
  // At -O2, GCC vectorises only a loop of known length.
  constexpr std::uint32_t block = 16;
  std::uint32_t done = 0;
  for (; count >= index_t{block}; count -= index_t{block}, done += block, to += block) {
    for (std::uint32_t lane = 0; lane < block; ++lane) to[lane] = uniform_at<T>(key, done + lane);
  }
  for (; count > 0; --count) *to++ = uniform_at<T>(key, done++);
}

// The class at which the running sum of `shares` passes `draw`.
template <class T>
ETCH_NOINLINE index_t class_of_draw(const T* shares, index_t classes, T draw) {
  // Rounding can leave the total short of the draw, which then goes to the last possible class.
  index_t chosen = 0;
  T total = 0;
  for (index_t at = 0; at < classes && total <= draw; ++at) {
    if (!(shares[at] > 0)) continue;
    chosen = at;
    total += shares[at];
  }
  return chosen;
}

}  // namespace detail

// Fills floats or doubles with numbers in [0, 1). `generator` is a tensor of two uint64: a seed,
// and a count of the calls so far. Each `stream` gives other numbers from the same generator.
template <class Destination, class Generator>
ETCH_INLINE void random_uniform(Destination&& destination, Generator&& generator,
                                std::uint32_t stream = 0) {
  static_assert(std::is_floating_point_v<dtype_of<Destination>>,
                "etch: random_uniform fills floats or doubles");
  static_assert(std::is_same_v<shape_of<Generator>, shape<2>>,
                "etch: a generator is a tensor of two uint64");
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
  std::uint64_t* const state = detail::dense_output(generator).data;
  const std::uint64_t origin = detail::scrambled(state[0]) ^ stream;
  const std::uint64_t key = detail::scrambled(origin + ++state[1] * golden_ratio);
  const auto to = detail::dense_output(destination);
  detail::fill_uniform(to.data, element_count(to.extents), key);
}

// Turns `draws` in [0, 1), which are (batch, sample), into classes that have the given
// `probabilities`, which are (batch, class).
template <class Classes, class Probabilities, class Draws>
[[nodiscard]] ETCH_INLINE status pick_classes(Classes&& classes, const Probabilities& probabilities,
                                              const Draws& draws) {
  const auto shares = detail::dense_input(probabilities);
  const auto from = detail::dense_input(draws);
  const auto to = detail::dense_output(classes);
  if (to.extents != from.extents || shares.extents[0] != from.extents[0])
    return status::size_mismatch;
  if (detail::overlaps(to, shares) || detail::overlaps_in_part(to, from))
    return status::invalid_value;
  const index_t choices = shares.extents[1];
  for (index_t at = 0; at < element_count(from.extents); ++at) {
    const auto* const row = shares.data + at / from.extents[1] * choices;
    const index_t chosen = detail::class_of_draw(row, choices, from.data[at]);
    if (choices == 0 || !(row[chosen] > 0)) return status::invalid_value;
    to.data[at] = static_cast<dtype_of<Classes>>(chosen);
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
