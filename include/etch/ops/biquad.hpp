// A cascade of second-order sections with state, as SciPy's sosfilt with the same sections for each
// channel. Channels of floats lie side by side in a vector.
#pragma once

#include "etch/kernels/biquad.hpp"
#include "etch/ops/biquad_scaling.hpp"
#include "etch/ops/delay_line.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Sections, index_t Channels = 1>
class biquad_cascade {
  using real = std::conditional_t<is_fixed<T>, float, T>;

 public:
  static_assert(detail::is_filter<T, Sections, Channels>());

  // Each row is b0, b1, b2, a0, a1, a2. An a0 of 0 is `invalid_value`, and so in fixed point is a
  // section that needs a coefficient of 8 or more.
  constexpr explicit biquad_cascade(const tensor<real, Sections, 6>& sections) { retune(sections); }

  // Takes other sections. The state stays, so the signal goes on without a gap.
  constexpr void retune(const tensor<real, Sections, 6>& sections) {
    using exact = std::conditional_t<is_fixed<T>, double, T>;
    kernels::biquad_section<exact> all[Sections] = {};
    for (index_t at = 0; at < Sections; ++at) {
      const real* const row = sections.data() + 6 * at;
      if (row[3] == 0) fault(status::invalid_value);
      const auto part = [row](int column) { return detail::quotient<exact>(row[column], row[3]); };
      all[at] = {part(0), part(1), part(2), -part(4), -part(5)};
    }
    if constexpr (is_fixed<T>) {
      scaling_.retune(all, sections_, state_.data(), 2 * Channels);
    } else {
      for (index_t at = 0; at < Sections; ++at) sections_[at] = all[at];
    }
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
  void reset() { state_ = number{}; }

 private:
  using integers = simd::native::integers;
  using number = std::conditional_t<is_fixed<T>, std::int32_t, T>;
  template <class V>
  using arithmetic = std::conditional_t<is_fixed<T>, kernels::fixed_biquad<T, V, integers>,
                                        kernels::float_biquad<T, V>>;
  using widest =
      std::conditional_t<is_fixed<T>, integers::vector, simd::vector_of<simd::native, T>>;
  using V =
      std::conditional_t<Channels == 1 || is_fixed<T>, number, simd::fitted<widest, Channels>>;
  static constexpr int lanes = simd::lanes<V>;
  // How many sections run in one loop. They hide each other's latency, as far as there are
  // registers for them.
  static constexpr int together = simd::native::has_caches ? 4
                                  : is_fixed<T>            ? 1
                                  : simd::is_vector<V>     ? 2
                                                           : 4;
  // With a single channel, this many sections run as a pipeline across the lanes of a vector.
  static constexpr index_t skewed =
      Channels == 1 && integers::lanes::shifts_lanes && simd::is_vector<widest> ? Sections / 4 * 4
                                                                                : 0;

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to, detail::sample_block<const T> from) {
    const detail::sample_block<const T> so_far{to.data, to.length, to.step, to.channel_step};
    if constexpr (skewed > 0) {
      for (index_t first = 0; first < skewed; first += 4, from = so_far) {
        kernels::run_skewed<integers::lanes, arithmetic<widest>>(
            to.data, to.step, from.data, from.step, to.length, sections_ + first,
            &state_(first, 0, 0));
      }
    }
    simd::for_each_piece<Sections - skewed, together>([&](index_t first, auto group) ETCH_LAMBDA {
      simd::for_each_vector<V>(Channels, [&](index_t channel, auto count) ETCH_LAMBDA {
        // Integers leave no register for the strides.
        if (is_fixed<T> && Channels == 1 && to.step == 1 && from.step == 1)
          return run_sections<decltype(group)::value>(
              {to.data, to.length, 1, 1}, {from.data, to.length, 1, 1}, skewed + first, 0, count);
        run_sections<decltype(group)::value>(to, from, skewed + first, channel, count);
      });
      from = so_far;
    });
  }

  template <int Group, class Count>
  ETCH_INLINE void run_sections(const detail::sample_block<T> to,
                                const detail::sample_block<const T> from, index_t first,
                                index_t channel, Count count) {
    kernels::biquad_section<number> own[Group];
    V delayed[Group][2];
    const auto state_at = [&](int at, int delay)
                              ETCH_LAMBDA { return &state_(first + at, delay, channel); };
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      own[at] = sections_[first + at];
      delayed[at][0] = simd::load<V>(state_at(at, 0), count);
      delayed[at][1] = simd::load<V>(state_at(at, 1), count);
    }
    const T* given = from.data + channel * from.channel_step;
    T* next = to.data + channel * to.channel_step;
    _Pragma("GCC unroll 2") for (index_t left = to.length; left > 0;
                                 --left, given += from.step, next += to.step) {
      V x;
      if constexpr (is_fixed<T>) {
        x = arithmetic<V>::from_sample(*given);
      } else {
        x = simd::gather<V>(given, from.channel_step, count);
      }
      ETCH_UNROLL
      for (int at = 0; at < Group; ++at) {
        const auto& [b0, b1, b2, minus_a1, minus_a2] = own[at];
        x = arithmetic<V>::step({V(b0), V(b1), V(b2), V(minus_a1), V(minus_a2)}, delayed[at], x);
      }
      if constexpr (is_fixed<T>) {
        *next = arithmetic<V>::to_sample(x);
      } else {
        simd::scatter(next, to.channel_step, x, count);
      }
    }
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      simd::store(state_at(at, 0), delayed[at][0], count);
      simd::store(state_at(at, 1), delayed[at][1], count);
    }
  }

  kernels::biquad_section<number> sections_[Sections] = {};
  tensor<number, Sections, 2, Channels> state_;
  detail::biquad_scaling<is_fixed<T> ? Sections : 1> scaling_;
};

}  // namespace etch::ETCH_BUILD
