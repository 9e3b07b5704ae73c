// A FIR filter with state, as SciPy's lfilter(taps, 1, x) with the same taps for each channel.
#pragma once

#include "etch/ops/delay_line.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Taps, index_t Channels = 1>
class fir {
 public:
  static_assert(detail::is_filter<T, Taps, Channels>());

  // The first tap weighs the newest sample.
  constexpr explicit fir(const tensor<T, Taps>& taps) : taps_(taps) {
    if constexpr (is_fixed<T>) detail::reverse_taps<Taps>(taps_.data(), taps);
  }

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
  void reset() { line_.reset(); }

 private:
  using kernel = kernels::fir_kernel<simd::native, T, Taps, Channels>;
  using line = detail::delay_line<T, Taps - 1, Channels>;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to,
                            const detail::sample_block<const T>& from) {
    line_.feed(from, [&](const T* newest, index_t count, index_t done) ETCH_LAMBDA {
      const detail::sample_block<T> part = to.part(done, count);
      if constexpr (is_fixed<T>) {
        line::template apply<1>(part, newest, taps_.data());
      } else if (to.step == Channels && to.channel_step == 1) {
        kernel::run(part.data, newest, count * Channels, taps_.data());
      } else {
        run_strided(part, newest);
      }
    });
  }

  ETCH_NOINLINE void run_strided(const detail::sample_block<T>& to, const T* newest) const {
    T sums[line::chunk * Channels];
    kernel::run(sums, newest, to.length * Channels, taps_.data());
    if (to.step == 1)
      return simd::copy_matrix<typename kernel::V>(to.data, to.channel_step, sums, 1, Channels,
                                                   Channels, to.length);
    for (index_t at = 0; at < to.length * Channels; ++at) {
      to.data[at / Channels * to.step + at % Channels * to.channel_step] = sums[at];
    }
  }

  tensor<T, Taps> taps_;
  line line_;
};

}  // namespace etch::ETCH_BUILD
