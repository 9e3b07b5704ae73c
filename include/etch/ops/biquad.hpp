// A cascade of second-order sections with state, as SciPy's sosfilt with the same sections for each
// channel. Each is in transposed direct form II. Channels lie side by side in a vector.
#pragma once

#include "etch/kernels/fir.hpp"
#include "etch/kernels/small_product.hpp"
#include "etch/ops/sample_block.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Sections, index_t Channels = 1>
class biquad_cascade {
 public:
  static_assert(Sections > 0 && Channels > 0 && std::is_floating_point_v<T>,
                "etch: a filter is of float or double, and its sizes are static and positive");

  // Each row is b0, b1, b2, a0, a1, a2. An a0 of 0 is `invalid_value`.
  constexpr explicit biquad_cascade(const tensor<T, Sections, 6>& sections) {
    for (index_t at = 0; at < Sections; ++at) {
      const T* const row = sections.data() + 6 * at;
      if (row[3] == 0) fault(status::invalid_value);
      const auto part = [row](int column) { return detail::quotient(row[column], row[3]); };
      sections_[at] = {part(0), part(1), part(2), -part(4), -part(5)};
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
  void reset() { state_ = T{}; }

 private:
  using V = std::conditional_t<Channels == 1, T,
                               simd::fitted<simd::vector_of<simd::native, T>, Channels>>;
  static constexpr int lanes = simd::lanes<V>;
  // Sections that run in one loop hide each other's latency, as far as there are registers for
  // them.
  static constexpr int together = simd::is_vector<V> && !simd::native::has_caches ? 2 : 4;

  struct section {
    T b0, b1, b2, minus_a1, minus_a2;
  };

  ETCH_NOINLINE void filter(const detail::sample_block<T>& to, detail::sample_block<const T> from) {
    const auto run = [&](index_t first, auto group) ETCH_LAMBDA {
      constexpr int count = decltype(group)::value;
      for (index_t channel = 0; channel + lanes <= Channels; channel += lanes) {
        run_sections<count>(to, from, first, channel, simd::whole{});
      }
      if constexpr (Channels % lanes != 0) {
        run_sections<count>(to, from, first, Channels - Channels % lanes, int{Channels % lanes});
      }
      from = {to.data, to.length, to.step, to.channel_step};
    };
    simd::for_each_piece<Sections, together>(run);
  }

  template <int Group, class Count>
  ETCH_INLINE void run_sections(const detail::sample_block<T> to,
                                const detail::sample_block<const T> from, index_t first,
                                index_t channel, Count count) {
    section own[Group];
    V delayed[Group][2];
    const auto state_at = [&](int at, int delay)
                              ETCH_LAMBDA { return &state_(first + at, delay, channel); };
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      own[at] = sections_[first + at];
      delayed[at][0] = simd::load<V>(state_at(at, 0), count);
      delayed[at][1] = simd::load<V>(state_at(at, 1), count);
    }
    for (index_t sample = 0; sample < to.length; ++sample) {
      V x = simd::gather<V>(from.data + sample * from.step + channel * from.channel_step,
                            from.channel_step, count);
      ETCH_UNROLL
      for (int at = 0; at < Group; ++at) {
        const V y = kernels::repeatable_fma(x, V(own[at].b0), delayed[at][0]);
        delayed[at][0] = kernels::repeatable_fma(
            y, V(own[at].minus_a1), kernels::repeatable_fma(x, V(own[at].b1), delayed[at][1]));
        delayed[at][1] = kernels::repeatable_fma(y, V(own[at].minus_a2), x * V(own[at].b2));
        x = y;
      }
      simd::scatter(to.data + sample * to.step + channel * to.channel_step, to.channel_step, x,
                    count);
    }
    ETCH_UNROLL
    for (int at = 0; at < Group; ++at) {
      simd::store(state_at(at, 0), delayed[at][0], count);
      simd::store(state_at(at, 1), delayed[at][1], count);
    }
  }

  section sections_[Sections] = {};
  tensor<T, Sections, 2, Channels> state_;
};

}  // namespace etch::ETCH_BUILD
