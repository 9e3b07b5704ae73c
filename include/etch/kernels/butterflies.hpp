// FFT butterflies: whole DFTs of a few points, over the types of simd/complex_lanes.hpp. Each takes
// its inputs from `in(term)` as late as it can, and hands `out(bin, value)` its results as early as
// it can, so that few are in registers at once. Every input is read before the first result, bin 0,
// is written.
#pragma once

#include "etch/core/constant_math.hpp"
#include "etch/simd/complex_lanes.hpp"

namespace etch::ETCH_BUILD::kernels {

using simd::sum_mode;

// A real constant as a part of a complex number: in fixed point, one that is not -1.
template <class T>
constexpr T as_part(double value) {
  if constexpr (std::is_integral_v<T>) {
    const T steps = etch::detail::nearest_fixed<T>(value);
    return steps == std::numeric_limits<T>::min() ? static_cast<T>(steps + 1) : steps;
  } else {
    return static_cast<T>(value);
  }
}

template <class T, int Radix>
struct odd_radix_table {
  T cosines[Radix] = {};
  T sines[Radix] = {};

  constexpr odd_radix_table() {
    for (int at = 0; at < Radix; ++at) {
      cosines[at] = as_part<T>(constant::on_circle(at, Radix).cosine);
      sines[at] = as_part<T>(constant::on_circle(at, Radix).sine);
    }
  }
};

// Sign is that of the exponent: -1 for the forward transform. The sums that give the results are of
// the mode Last. If that is `clipped`, the ones before them cannot overflow.
template <class Z, int Sign, sum_mode Last>
struct butterflies {
  using T = typename Z::part;
  static constexpr sum_mode early = Last == sum_mode::clipped ? sum_mode::exact : Last;

  template <int Radix, class In, class Out>
  ETCH_INLINE static void run(In in, Out out) {
    if constexpr (Radix == 1) {
      out(0, in(0));
    } else if constexpr (Radix == 2) {
      const Z first = in(0);
      straight(first, in(1), 0, 1, out);
    } else if constexpr (Radix == 4) {
      const halves even = sum_and_difference(in, 0, 2);
      four(even, sum_and_difference(in, 1, 3), 0, 1, out);
    } else if constexpr (Radix == 8) {
      eight(in, out);
    } else {
      odd_radix<Radix>(in, out);
    }
  }

 private:
  struct halves {
    Z sum, difference;
  };

  ETCH_INLINE static halves sum_and_difference(Z a, Z b) {
    return {Z::template add<early>(a, b), Z::template subtract<early>(a, b)};
  }
  template <class In>
  ETCH_INLINE static halves sum_and_difference(In in, int first, int second) {
    const Z a = in(first);
    return sum_and_difference(a, in(second));
  }

  ETCH_INLINE static halves settled(halves both) {
    Z::settle(both.sum, both.difference);
    return both;
  }

  ETCH_INLINE static Z add_scaled(Z sum, Z term, T by) {
    if constexpr (Z::lanes > 1) {
      return Z::add_scaled(sum, term, by);
    } else {
      return Z::template add<early>(sum, Z::scaled(term, by));
    }
  }

  template <class Out>
  ETCH_INLINE static void straight(Z a, Z b, int plus, int minus, Out out) {
    const Z sum = Z::template add<Last>(a, b);
    const Z difference = Z::template subtract<Last>(a, b);
    out(plus, sum);
    out(minus, difference);
  }
  template <class Out>
  ETCH_INLINE static void crossed(Z a, Z b, int plus, int minus, Out out) {
    const Z sum = Z::template add_rotated<Last, Sign>(a, b);
    const Z difference = Z::template add_rotated<Last, -Sign>(a, b);
    out(plus, sum);
    out(minus, difference);
  }
  template <class Out>
  ETCH_INLINE static void four(halves even, halves odd, int first, int step, Out out) {
    straight(even.sum, odd.sum, first, first + 2 * step, out);
    crossed(even.difference, odd.difference, first + step, first + 3 * step, out);
  }

  // Terms that are four apart have a sum, for the even bins, and a difference, for the odd bins.
  // The differences of the odd terms are rotated by 45 and by 135 degrees.
  template <class In, class Out>
  ETCH_INLINE static void eight(In in, Out out) {
    constexpr T root_half = as_part<T>(0.7071067811865476);
    const halves one = settled(sum_and_difference(in, 1, 5));
    const halves three = settled(sum_and_difference(in, 3, 7));
    const halves odd = settled(sum_and_difference(one.sum, three.sum));
    const halves slanted = settled(sum_and_difference(Z::scaled(one.difference, root_half),
                                                      Z::scaled(three.difference, root_half)));
    const halves zero = settled(sum_and_difference(in, 0, 4));
    const halves two = sum_and_difference(in, 2, 6);
    const halves crossing =
        settled({Z::template add_rotated<early, Sign>(zero.difference, two.difference),
                 Z::template add_rotated<early, -Sign>(zero.difference, two.difference)});
    four(settled(sum_and_difference(zero.sum, two.sum)), odd, 0, 2, out);
    // These two sums only complete the rotations, so they are never halved.
    constexpr sum_mode turning = early == sum_mode::halved ? sum_mode::exact : early;
    const halves ready = settled(slanted);
    four(crossing,
         {Z::template add_rotated<turning, Sign>(ready.difference, ready.sum),
          Z::template add_rotated<turning, Sign>(ready.sum, ready.difference)},
         1, 2, out);
  }

  // Opposite terms share their cosines and sines, and so do opposite bins.
  template <int Radix, class In, class Out>
  ETCH_INLINE static void odd_radix(In in, Out out) {
    constexpr odd_radix_table<T, Radix> table;
    constexpr int half = Radix / 2;
    halves pairs[half];
    ETCH_UNROLL
    for (int term = 1; term <= half; ++term)
      pairs[term - 1] = settled(sum_and_difference(in, term, Radix - term));
    const Z first = in(0);
    Z total = first;
    ETCH_UNROLL
    for (int term = 0; term < half; ++term) total = Z::template add<Last>(total, pairs[term].sum);
    out(0, total);
    ETCH_UNROLL
    for (int bin = 1; bin <= half; ++bin) {
      Z even = first;
      Z odd = Z::scaled(pairs[0].difference, table.sines[bin]);
      ETCH_UNROLL
      for (int term = 1; term <= half; ++term) {
        const int angle = bin * term % Radix;
        const halves& pair = pairs[term - 1];
        even = add_scaled(even, pair.sum, table.cosines[angle]);
        if (term > 1) odd = add_scaled(odd, pair.difference, table.sines[angle]);
      }
      crossed(even, odd, bin, Radix - bin, out);
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels
