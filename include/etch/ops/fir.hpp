// A FIR filter with state, as SciPy's lfilter(taps, 1, x) with the same taps for each channel.
#pragma once

#include "etch/kernels/fir.hpp"
#include "etch/ops/sample_block.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Taps, index_t Channels = 1>
class fir {
 public:
  static_assert(Taps > 0 && Channels > 0 && std::is_floating_point_v<T>,
                "etch: a filter is of float or double, and its sizes are static and positive");

  // The first tap weighs the newest sample.
  constexpr explicit fir(const tensor<T, Taps>& taps) : taps_(taps) {}

  template <class Output, class Input, detail::if_operands<Output, Input> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input) {
    detail::filter_block<T, Channels>(
        output, input, [this](const auto& to, const auto& from) { filter(to, from); });
  }
  template <class Block, detail::if_operands<Block> = 0>
  ETCH_INLINE void process(Block&& block) {
    process(block, block);
  }

  // Back to silence.
  void reset() { line_ = T{}; }

 private:
  using kernel = kernels::fir_kernel<simd::native, T, Taps, Channels>;
  using V = typename kernel::V;
  static constexpr index_t history = (Taps - 1) * Channels;
  static constexpr index_t chunk = ETCH_HOSTED ? 256 : 32;
  static constexpr index_t widest_vector = 16;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to,
                            const detail::sample_block<const T>& from) {
    for (index_t done = 0; done < to.length; done += chunk) {
      const index_t count = min_of(chunk, to.length - done);
      if (used_ + count > chunk) {
        kernels::move_back<V>(line_.data(), line_.data() + used_ * Channels, history);
        used_ = 0;
      }
      T* const newest = line_.data() + history + used_ * Channels;
      const T* const source = from.data + done * from.step;
      if (from.step == Channels && from.channel_step == 1) {
        detail::copy_elements(newest, source, count * Channels);
      } else {
        simd::copy_matrix<V>(newest, Channels, source, from.step, from.channel_step, count,
                             Channels);
      }
      T* const target = to.data + done * to.step;
      if (to.step == Channels && to.channel_step == 1) {
        kernel::run(target, newest, count * Channels, taps_.data());
      } else {
        run_strided({target, count, to.step, to.channel_step}, newest);
      }
      used_ += count;
    }
  }

  ETCH_NOINLINE void run_strided(const detail::sample_block<T>& to, const T* newest) const {
    T sums[chunk * Channels];
    kernel::run(sums, newest, to.length * Channels, taps_.data());
    if (to.step == 1)
      return simd::copy_matrix<V>(to.data, to.channel_step, sums, 1, Channels, Channels, to.length);
    for (index_t at = 0; at < to.length * Channels; ++at) {
      to.data[at / Channels * to.step + at % Channels * to.channel_step] = sums[at];
    }
  }

  tensor<T, Taps> taps_;
  // Samples are added at the end, and the history moves back only once there is no more room.
  tensor<T, history + chunk * Channels + widest_vector> line_;
  index_t used_ = 0;
};

}  // namespace etch::ETCH_BUILD
