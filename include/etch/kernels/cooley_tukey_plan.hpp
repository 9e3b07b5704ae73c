// The compile-time plan of cooley_tukey.hpp: the radix and the scaling of each pass, the twiddle
// factors, and the digit-reversal tables.
//
// In fixed point, a number whose parts are both near 1 overflows when a twiddle factor rotates it.
// So between the passes the values keep a guard bit, being held at half their size, and the last
// pass doubles them and saturates. The forward transform also divides by the radix in each pass.
// Both gains are folded into the twiddle factors, and so cost no rounding of their own.
#pragma once

#include "etch/kernels/butterflies.hpp"

namespace etch::ETCH_BUILD::kernels {

inline constexpr index_t most_cooley_tukey_points = 16384;
inline constexpr int largest_odd_radix = 13;

constexpr bool suits_cooley_tukey(index_t points) {
  if (points < 1 || points > most_cooley_tukey_points) return false;
  for (int factor = 2; factor <= largest_odd_radix; ++factor) {
    while (points % factor == 0) points /= factor;
  }
  return points == 1;
}

struct pass_list {
  int radices[14] = {};
  int count = 0;

  // The size of the transforms that a pass starts from.
  [[nodiscard]] constexpr index_t span(int pass) const {
    index_t points = 1;
    for (int before = 0; before < pass; ++before) points *= radices[before];
    return points;
  }
  // Where the first pass puts its transform of the inputs from `start` on: at the reversed digits.
  [[nodiscard]] constexpr index_t place(index_t start) const {
    index_t reversed = 0;
    for (int pass = count - 1; pass > 0; start /= radices[pass--])
      reversed = reversed * radices[pass] + start % radices[pass];
    return reversed * radices[0];
  }
};

// A power of 2 comes first, so that the later passes fill vectors. Radix 4 comes last, since the
// last pass's rounding counts most. In fixed point the passes are the same on every core.
constexpr pass_list choose_passes(index_t points, bool prefers_radix_8) {
  pass_list list;
  const auto take = [&](int radix) {
    list.radices[list.count++] = radix;
    points /= radix;
  };
  const auto twos = [&] { return __builtin_ctzll(static_cast<unsigned long long>(points)); };
  const auto takes_8 = [&] {
    return twos() >= 3 && (prefers_radix_8 ? twos() != 4 : twos() % 2 != 0);
  };
  if (points == 1) take(1);
  // A radix-8 butterfly rotates values inside itself, so it needs the guard bit and cannot be the
  // only pass.
  if (twos() == 1 || points == 8)
    take(2);
  else if (twos() > 0)
    take(takes_8() ? 8 : 4);
  for (int radix = largest_odd_radix; radix > 1; radix -= 2) {
    while (radix != 9 && points % radix == 0) take(radix);
  }
  while (points > 1) take(takes_8() ? 8 : 4);
  return list;
}

// One pass. It multiplies its inputs by `numerator / denominator`.
template <int Radix, index_t Span, int Sign, sum_mode Mode, index_t Numerator, index_t Denominator,
          bool Doubles>
struct pass_of {
  static constexpr int radix = Radix;
  static constexpr index_t span = Span;
  static constexpr int sign = Sign;
  static constexpr sum_mode mode = Mode;
  static constexpr double gain = static_cast<double>(Numerator) / Denominator;
  static constexpr bool has_small_twiddles = 2 * Numerator <= Denominator;
  static constexpr bool doubles_results = Doubles;

  template <class Z>
  ETCH_INLINE static Z with_gain(Z value) {
    using T = typename Z::part;
    if constexpr (Numerator == Denominator) {
      return value;
    } else if constexpr (sizeof(T) == 2 && Span > 1 && Denominator == 2 * Numerator) {
      // A shift would round every other value up, and an inverse would gather that bias from all
      // the bins into a click at its first sample. Just under a half rounds them toward zero.
      return Z::scaled(value, 0x3FFF);
    } else if constexpr (std::is_integral_v<T> && (Denominator & (Denominator - 1)) == 0) {
      return Z::template shifted<__builtin_ctzll(Denominator / Numerator)>(value);
    } else {
      constexpr T factor = as_part<T>(gain);
      return Z::scaled(value, factor);
    }
  }
};

// IsReal says that the points are the even and odd samples of a real frame. In fixed point their
// spectrum keeps its guard bit, which the split step expects.
template <class T, index_t Points, bool Inverse, bool IsReal, bool PrefersRadix8>
struct cooley_tukey_plan {
  static constexpr pass_list passes = choose_passes(Points, PrefersRadix8);
  static constexpr int last = passes.count - 1;

  // The first pass of int16 divides by halving its sums, which is free.
  static constexpr bool halves_sums(int pass) {
    return sizeof(T) == 2 && !Inverse && pass == 0 && passes.radices[0] % 2 == 0;
  }
  // The factor by which the results of a pass are held too small: 2 for a guard bit, or 1. Pass -1
  // is the input.
  static constexpr int guard(int pass) {
    if (Inverse && IsReal) return 2;
    if (pass < 0) return 1;
    if (Inverse) {
      // The first pass's rounding error counts most. In a long transform each of its sums has only
      // a few of many bins, so it does without the guard bit. Up to 4 points, nothing is rotated.
      const bool is_safe = 4 % Points == 0 || (pass == 0 && Points >= 64 && Points % 2 == 0);
      return is_safe ? 1 : 2;
    }
    if (pass == last) return IsReal ? 2 : 1;
    return halves_sums(pass) && passes.radices[0] < 8 ? 1 : 2;
  }

  template <int Pass>
  static constexpr auto describe() {
    constexpr int radix = passes.radices[Pass];
    constexpr index_t span = passes.span(Pass);
    if constexpr (!std::is_integral_v<T>) {
      return pass_of<radix, span, Inverse ? 1 : -1, sum_mode::exact, 1,
                     Inverse && Pass == 0 ? Points : 1, false>{};
    } else if constexpr (Inverse) {
      return pass_of<radix, span, 1, sum_mode::saturated, guard(Pass - 1), guard(Pass),
                     Pass == last && guard(Pass) == 2>{};
    } else if constexpr (halves_sums(Pass)) {
      return pass_of<radix, span, -1, sum_mode::halved, 1, guard(Pass), false>{};
    } else {
      constexpr sum_mode mode = guard(Pass) == 2 ? sum_mode::exact : sum_mode::clipped;
      return pass_of<radix, span, -1, mode, guard(Pass - 1), guard(Pass) * radix, false>{};
    }
  }
  template <int Pass>
  using pass = decltype(describe<Pass>());
};

template <class T, index_t Size>
struct constant_array {
  alignas(4) T of[Size] = {};
};

// A part of a twiddle factor, as Z's `turned` takes it.
template <class Z, bool Small>
constexpr typename Z::part twiddle_part(double value) {
  using T = typename Z::part;
  if constexpr (std::is_integral_v<T> && Small) {
    constexpr T most = std::numeric_limits<T>::max() / 2;
    T steps = as_part<T>(value);
    steps = steps > most ? most : steps < -most ? -most : steps;
    if (sizeof(T) == 4 && (steps & 0x7FFF) == 0x4000) ++steps;  // see `turned_by_halves`
    return static_cast<T>(Z::doubles_small_twiddles ? 2 * steps : steps);
  } else {
    return as_part<T>(value);
  }
}

// For each vector of positions from First on, the factors of each term but the first.
template <class Z, class Pass, index_t First, index_t Count>
inline constexpr auto pass_twiddles = [] {
  constant_array<typename Z::part, 2 * Count*(Pass::radix - 1)> table;
  auto* next = table.of;
  for (index_t start = First; start < First + Count; start += Z::lanes) {
    for (int term = 1; term < Pass::radix; ++term) {
      for (index_t at = start; at < start + Z::lanes; ++at) {
        const constant::point root = constant::on_circle(at * term, Pass::span * Pass::radix);
        *next++ = twiddle_part<Z, Pass::has_small_twiddles>(Pass::gain * root.cosine);
        *next++ = twiddle_part<Z, Pass::has_small_twiddles>(Pass::gain * Pass::sign * root.sine);
      }
    }
  }
  return table;
}();

// (1 - i w) / 2 for the root w of each bin from First on, or its conjugate for the inverse.
template <class Z, index_t Points, bool Inverse, index_t First, index_t Count>
inline constexpr auto unmixing_twiddles = [] {
  constant_array<typename Z::part, 2 * Count> table;
  for (index_t at = 0; at < Count; ++at) {
    const constant::point root = constant::on_circle(First + at, 2 * Points);
    table.of[2 * at] = twiddle_part<Z, true>((1 - root.sine) / 2);
    table.of[2 * at + 1] = twiddle_part<Z, true>(root.cosine / (Inverse ? 2 : -2));
  }
  return table;
}();

// The offset of each `place`'s real part, and with Parts of 2, of its imaginary part too.
template <index_t Points, bool PrefersRadix8, int Parts>
inline constexpr auto first_pass_places = [] {
  constexpr pass_list passes = choose_passes(Points, PrefersRadix8);
  constant_array<std::uint16_t, Points / passes.radices[0] * Parts> table;
  for (index_t at = 0; at < Points / passes.radices[0] * Parts; ++at)
    table.of[at] = static_cast<std::uint16_t>(2 * passes.place(at / Parts) + at % Parts);
  return table;
}();

// The digit-reversal permutation as a list of cycles, for a transform in place: either the cycles
// of two numbers, which are swaps, or the longer ones. In those, each number moves to the next
// offset in the list, and a cycle ends with the offset that it began with. Returns the list's
// length.
template <index_t Points, bool PrefersRadix8, bool Swaps>
constexpr index_t list_cycles(std::uint16_t* list) {
  constexpr index_t gap = Points / choose_passes(Points, PrefersRadix8).radices[0];
  const auto next = [](index_t at) {
    return first_pass_places<Points, PrefersRadix8, 1>.of[at % gap] / 2 + at / gap;
  };
  bool moved[Points] = {};
  index_t length = 0;
  for (index_t start = 0; start < Points; ++start) {
    if (moved[start] || next(start) == start || (next(next(start)) == start) != Swaps) continue;
    for (index_t at = start; !(Swaps && moved[at]); at = next(at)) {
      if (list != nullptr) list[length] = static_cast<std::uint16_t>(2 * at);
      ++length;
      if (moved[at]) break;
      moved[at] = true;
    }
  }
  return length;
}

template <index_t Points, bool PrefersRadix8, bool Swaps>
inline constexpr index_t cycles_length = list_cycles<Points, PrefersRadix8, Swaps>(nullptr);
template <index_t Points, bool PrefersRadix8, bool Swaps>
inline constexpr auto reordering_cycles = [] {
  constant_array<std::uint16_t, cycles_length<Points, PrefersRadix8, Swaps>> table;
  list_cycles<Points, PrefersRadix8, Swaps>(table.of);
  return table;
}();

}  // namespace etch::ETCH_BUILD::kernels
