// The delay line of a FIR filter: the samples that it has to remember, with room for a chunk of new
// ones after them.
#pragma once

#include "etch/kernels/fir.hpp"
#include "etch/kernels/matrix_vector.hpp"
#include "etch/ops/sample_block.hpp"

namespace etch::ETCH_BUILD::detail {

// Channels are interleaved. History counts samples of each.
template <class T, index_t History, index_t Channels>
class delay_line {
 public:
  // A longer history costs more to move back, so it gets a larger chunk and is moved less often.
  static constexpr index_t chunk = ETCH_HOSTED ? 256 : min_of(round_up(History + 1, 32), 128);

  // Calls `filter(newest, count, done)` for each chunk of the block, where `newest` is the first of
  // its `count` samples and `done` came before.
  template <class Filter>
  ETCH_INLINE void feed(const sample_block<const T>& from, Filter filter) {
    for (index_t done = 0; done < from.length; done += chunk) {
      const index_t count = min_of(chunk, from.length - done);
      if (used_ + count > chunk) {
        kernels::move_back<V>(line_.data(), line_.data() + used_ * Channels, History * Channels);
        used_ = 0;
      }
      T* const newest = line_.data() + (History + used_) * Channels;
      const T* const source = from.data + done * from.step;
      if (from.step == Channels && from.channel_step == 1) {
        kernels::move_back<V>(newest, source, count * Channels);
      } else {
        simd::copy_matrix<simd::vector_of<simd::native, T>>(newest, Channels, source, from.step,
                                                            from.channel_step, count, Channels);
      }
      filter(newest, count, done);
      used_ += count;
    }
  }

  // The dot products of `taps`, oldest first, with `count` windows that start Hop samples apart.
  // The first ends at `newest`.
  template <index_t Hop>
  ETCH_NOINLINE static void apply(const sample_block<T> to, const T* newest, const T* taps) {
    for (index_t channel = 0; channel < Channels; ++channel) {
      T* next = to.data + channel * to.channel_step;
      kernels::row_dots<simd::native, Channels == 1, 4, History + 1>(
          {newest + channel - History * Channels, Channels, Hop * Channels}, to.length,
          kernels::strided_rows<T>{taps, 1}, History + 1,
          [&](index_t /*at*/, T result) ETCH_LAMBDA {
            *next = result;
            next += to.step;
          });
    }
  }

  void reset() { line_ = T{}; }

 private:
  using V = kernels::dot_vector<simd::native, T>;
  static constexpr index_t widest_vector = 16;

  // Samples are added at the end, and the history moves back only once there is no more room.
  tensor<T, (History + chunk) * Channels + widest_vector> line_;
  index_t used_ = 0;
};

template <class T, index_t... Sizes>
constexpr bool is_filter() {
  static_assert(
      ((Sizes > 0) && ...) && (std::is_floating_point_v<T> || is_fixed<T>),
      "etch: a filter is of float, double, q7, q15 or q31, and its sizes are static and positive");
  return true;
}

// Copies every Phases-th tap from `phase` on, in reverse, so that the oldest sample's comes first.
// That is one branch of a polyphase filter. `to` starts as zeros.
template <index_t Length, index_t Phases = 1, class T, index_t Taps>
constexpr void reverse_taps(T* to, const tensor<T, Taps>& taps, index_t phase = 0) {
  for (index_t at = 0; at * Phases + phase < Taps; ++at)
    to[Length - 1 - at] = taps.data()[at * Phases + phase];
}

}  // namespace etch::ETCH_BUILD::detail
