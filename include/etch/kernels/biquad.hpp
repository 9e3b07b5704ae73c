// The arithmetic of a biquad (second-order IIR) section in transposed direct form II, in floats and
// in fixed point.
#pragma once

#include "etch/kernels/fir.hpp"

namespace etch::ETCH_BUILD::kernels {

template <class V>
struct biquad_section {
  V b0, b1, b2, minus_a1, minus_a2;
};

// V is a float, a double or a vector of floats.
template <class T, class V>
struct float_biquad {
  using number = T;
  using vector = V;

  ETCH_INLINE static T from_sample(T sample) { return sample; }
  ETCH_INLINE static T to_sample(T value) { return value; }
  ETCH_INLINE static V step(const biquad_section<V>& by, V (&delayed)[2], V x) {
    const V y = repeatable_fma(x, by.b0, delayed[0]);
    delayed[0] = repeatable_fma(y, by.minus_a1, repeatable_fma(x, by.b1, delayed[1]));
    delayed[1] = repeatable_fma(y, by.minus_a2, x * by.b2);
    return y;
  }
};

// Coefficients are under 8 in size, so sums have this many bits above those of a sample.
inline constexpr int biquad_headroom = 4;

// Samples are left-aligned in 32 bits, and each product keeps the rounded upper half of its 64. The
// feedback keeps all 32 bits, so q15 has no limit cycles and low cut-offs work. V is int32 or a
// vector of those.
template <class T, class V, class Integers>
struct fixed_biquad {
  using number = std::int32_t;
  using vector = V;
  static constexpr int unused_bits = 31 - T::fraction_bits;

  ETCH_INLINE static number from_sample(T sample) {
    return sample.bits * (number{1} << unused_bits);
  }
  ETCH_INLINE static T to_sample(number value) {
    return bit_cast<T>(static_cast<detail::stored_as<T>>(value >> unused_bits));
  }
  ETCH_INLINE static V step(const biquad_section<V>& by, V (&delayed)[2], V x) {
    constexpr std::bool_constant<unused_bits >= 16> is_short{};
    const V sum = add_product(delayed[0], by.b0, x, is_short);
    V y;
    if constexpr (simd::is_vector<V>) {
      y = V::instructions::template shift_saturated<biquad_headroom>(sum.raw);
    } else {
      y = detail::saturated_to<32 - biquad_headroom>(sum) * (1 << biquad_headroom);
    }
    delayed[0] =
        add_product(add_product(delayed[1], by.b1, x, is_short), by.minus_a1, y, std::false_type{});
    delayed[1] =
        add_product(add_product(V(0), by.b2, x, is_short), by.minus_a2, y, std::false_type{});
    if constexpr (unused_bits == 0) {
      return y;
    } else if constexpr (!simd::is_vector<V>) {
      return detail::saturated_to<32 - unused_bits>(((y >> 1) + half / 2) >> (unused_bits - 1)) *
             (2 * half);
    } else if constexpr (unused_bits == 16) {
      return V::instructions::round_to_upper_half(y.raw, x.raw);
    } else {
      return V(V::instructions::template add_saturated<number>(y.raw, V(half).raw)) & V(-2 * half);
    }
  }

 private:
  static constexpr number half = number{1} << unused_bits >> 1;

  // IsShort says that the lower half of `x` is 0.
  template <bool IsShort>
  ETCH_INLINE static V add_product(V sum, V factor, V x, std::bool_constant<IsShort> /*form*/) {
    if constexpr (simd::is_vector<V>) {
      return sum + V::high(factor, x);
    } else {
      return Integers::scalar::arithmetic::template add_high<IsShort>(sum, factor, x);
    }
  }
};

// Runs a cascade as a pipeline: each lane of a vector is one section of a single channel, a sample
// behind the section before it. At the start and the end of a block, the pipeline fills and drains,
// and some lanes are idle.
template <class Lanes, class Arithmetic, class T>
ETCH_NOINLINE void run_skewed(T* to, index_t to_step, const T* from, index_t from_step,
                              index_t length,
                              const biquad_section<typename Arithmetic::number>* sections,
                              typename Arithmetic::number* state) {
  using V = typename Arithmetic::vector;
  using number = typename Arithmetic::number;
  constexpr int lanes = V::lanes;
  const auto column = [](const number* first, index_t stride)
                          ETCH_LAMBDA { return simd::gather<V>(first, stride, simd::whole{}); };
  const biquad_section<V> by{column(&sections->b0, 5), column(&sections->b1, 5),
                             column(&sections->b2, 5), column(&sections->minus_a1, 5),
                             column(&sections->minus_a2, 5)};
  V delayed[] = {column(state, 2), column(state + 1, 2)};
  V y(number{});
  // Gives the last section's result from the step before.
  const auto advance = [&](number sample) ETCH_LAMBDA {
    y = Arithmetic::step(by, delayed, Lanes::shift_in(y, sample));
    return Arithmetic::to_sample(sample);
  };
  const auto partly = [&](index_t time) ETCH_LAMBDA {
    const V before[] = {delayed[0], delayed[1]};
    const T result =
        advance(time < length ? Arithmetic::from_sample(from[time * from_step]) : number{});
    if (time >= lanes) to[(time - lanes) * to_step] = result;
    ETCH_UNROLL
    for (int at = 0; at < 2; ++at)
      delayed[at] = Lanes::between(time - length + 1, time + 1, delayed[at], before[at]);
  };
  const auto fully = [&](index_t next_step, index_t given_step) ETCH_LAMBDA {
    T* next = to;
    const T* given = from + lanes * given_step;
    _Pragma("GCC unroll 2") for (index_t left = length - lanes; left > 0;
                                 --left, next += next_step, given += given_step)* next =
        advance(Arithmetic::from_sample(*given));
  };
  for (index_t time = 0; time < length + lanes;) {
    if (time == lanes && length > lanes) {
      if (to_step == 1 && from_step == 1) {
        fully(1, 1);
      } else {
        fully(to_step, from_step);
      }
      time = length;
    }
    partly(time++);
  }
  simd::scatter(state, 2, delayed[0], simd::whole{});
  simd::scatter(state + 1, 2, delayed[1], simd::whole{});
}

}  // namespace etch::ETCH_BUILD::kernels
