// FIR filters that change the rate by a whole factor, as SciPy's upfirdn does.
#pragma once

#include "etch/ops/delay_line.hpp"

namespace etch::ETCH_BUILD {

// Gives the outputs 0, Factor and so on of a `fir`, and computes only those.
template <class T, index_t Taps, index_t Factor, index_t Channels = 1>
class fir_decimator {
 public:
  static_assert(detail::is_filter<T, Taps, Factor, Channels>());

  constexpr explicit fir_decimator(const tensor<T, Taps>& taps) {
    detail::reverse_taps<Taps>(taps_.data(), taps);
  }

  // A block that is a multiple of Factor always gives that much less.
  template <class Output, class Input, detail::if_operands<Output, Input> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input) {
    constexpr index_t given = shape_of<Input>::extents[0];
    constexpr index_t room = shape_of<Output>::extents[0];
    static_assert(is_bounded(given) || is_bounded(room) || given == room * Factor,
                  "etch: a decimator's input is Factor times as long as its output, or one of them "
                  "is bounded");
    detail::resample_block<T, Channels>(
        output, input, due(input.extent(0)),
        [this](const auto& to, const auto& from) { filter(to, from); });
  }

  void reset() {
    line_.reset();
    skipped_ = 0;
  }

 private:
  using line = detail::delay_line<T, Taps - 1, Channels>;

  [[nodiscard]] index_t due(index_t samples) const {
    return (samples + Factor - 1 - skipped_) / Factor;
  }

  ETCH_NOINLINE void filter(detail::sample_block<T> to, const detail::sample_block<const T>& from) {
    line_.feed(from, [&](const T* newest, index_t count, index_t /*done*/) ETCH_LAMBDA {
      const index_t outputs = due(count);
      line::template apply<Factor>(to.part(0, outputs), newest + skipped_ * Channels, taps_.data());
      to.data += outputs * to.step;
      skipped_ += outputs * Factor - count;
    });
  }

  tensor<T, Taps> taps_;
  line line_;
  index_t skipped_ = 0;  // the samples before the next one that gives an output
};

// Gives what a `fir` would if Factor - 1 zeros followed each sample, and multiplies none of those.
// For a gain of 1, the taps add up to Factor.
template <class T, index_t Taps, index_t Factor, index_t Channels = 1>
class fir_interpolator {
 public:
  static_assert(detail::is_filter<T, Taps, Factor, Channels>());

  constexpr explicit fir_interpolator(const tensor<T, Taps>& taps) {
    for (index_t phase = 0; phase < Factor; ++phase)
      detail::reverse_taps<length, Factor>(taps_.data() + phase * length, taps, phase);
  }

  template <class Output, class Input, detail::if_operands<Output, Input> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input) {
    constexpr index_t given = shape_of<Input>::extents[0];
    constexpr index_t room = shape_of<Output>::extents[0];
    static_assert(is_bounded(given) || is_bounded(room) || given * Factor == room,
                  "etch: an interpolator's output is Factor times as long as its input");
    detail::resample_block<T, Channels>(
        output, input, input.extent(0) * Factor,
        [this](const auto& to, const auto& from) { filter(to, from); });
  }

  void reset() { line_.reset(); }

 private:
  static constexpr index_t length = ceil_div(Taps, Factor);  // of one phase
  using line = detail::delay_line<T, length - 1, Channels>;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to,
                            const detail::sample_block<const T>& from) {
    line_.feed(from, [&](const T* newest, index_t count, index_t done) ETCH_LAMBDA {
      for (index_t phase = 0; phase < Factor; ++phase) {
        line::template apply<1>(
            {to.data + (done * Factor + phase) * to.step, count, Factor * to.step, to.channel_step},
            newest, taps_.data() + phase * length);
      }
    });
  }

  tensor<T, Factor, length> taps_;
  line line_;
};

}  // namespace etch::ETCH_BUILD
