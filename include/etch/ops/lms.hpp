// A FIR filter that learns its taps by least mean squares, as an echo or a noise canceller does.
#pragma once

#include "etch/expr/operators.hpp"
#include "etch/ops/delay_line.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Taps>
class lms_filter {
 public:
  static_assert(detail::is_filter<T, Taps>());

  // The first tap weighs the newest sample.
  constexpr explicit lms_filter(T step, const tensor<T, Taps>& first_taps = {}) : step_(step) {
    detail::reverse_taps<Taps>(taps_.data(), first_taps);
  }

  // After each sample, the taps move by step * (wanted - output) * the samples that they weighed.
  // `wanted` is a tensor or a view, and may be the output itself but not otherwise overlap it.
  template <class Output, class Input, class Wanted, detail::if_operands<Output, Input, Wanted> = 0>
  ETCH_INLINE void process(Output&& output, const Input& input, const Wanted& wanted) {
    static_assert(rank_of<Wanted> == 1, "etch: an LMS filter has one channel");
    const auto targets = detail::sample_block_of<const T>(wanted);
    if (targets.length != input.extent(0)) fault(status::size_mismatch);
    detail::resample_block<T, 1>(output, input, targets.length,
                                 [&](const auto& to, const auto& from) {
                                   if (to.range(1).overlaps(targets.range(1)) &&
                                       (to.data != targets.data || to.step != targets.step))
                                     fault(status::invalid_value);
                                   filter(to, from, targets);
                                 });
  }

  [[nodiscard]] tensor<T, Taps> taps() const {
    tensor<T, Taps> newest_first;
    detail::reverse_taps<Taps>(newest_first.data(), taps_);
    return newest_first;
  }
  void set_step(T step) { step_ = step; }
  // Back to silence. The taps stay.
  void reset() { line_.reset(); }

 private:
  using line = detail::delay_line<T, Taps - 1, 1>;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to,
                            const detail::sample_block<const T>& from,
                            const detail::sample_block<const T>& wanted) {
    line_.feed(from, [&](const T* newest, index_t count, index_t done) ETCH_LAMBDA {
      for (index_t at = done; at < done + count; ++at, ++newest) {
        const view<const T, Taps> window(newest - (Taps - 1));
        const T target = wanted.data[at * wanted.step];
        T& result = to.data[at * to.step];
        kernels::row_dots<simd::native, true, 1, Taps>(
            {window.data(), 1}, 1, kernels::strided_rows<T>{taps_.data(), 1}, Taps,
            [&](index_t /*only*/, T sum) ETCH_LAMBDA { result = sum; });
        assign(taps_, taps_ + window * (step_ * (target - result)));
      }
    });
  }

  T step_;
  tensor<T, Taps> taps_;  // the oldest sample's first
  line line_;
};

}  // namespace etch::ETCH_BUILD
