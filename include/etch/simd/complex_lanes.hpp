// The arithmetic of a Fourier transform's butterflies, on complex numbers that lie in memory as
// pairs. This is the portable form, which holds one number. A back end's may hold several, and
// gives the same bits in fixed point, where the parts are the int16 of q15 or the int32 of q31.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

// What a fixed-point sum does about overflow. Floats ignore it.
enum class sum_mode : unsigned char {
  exact,      // the caller knows that it fits
  halved,     // it is divided by 2, and rounded down; only for int16
  clipped,    // it saturates, and no operand is -1
  saturated,  // it saturates
};

template <class T>
struct one_complex {
  using Z = one_complex;
  using part = T;
  using held = std::conditional_t<std::is_integral_v<T>, std::int32_t, T>;
  static constexpr int lanes = 1;
  // How many twiddle factors there are registers to keep, and how many numbers to load in a row.
  static constexpr int held_twiddles = 0;
  static constexpr int grouped_loads = 1;
  // How many small butterflies a loop should take in each trip.
  static constexpr int unrolling = 1;
  static constexpr bool prefers_radix_8 = true;
  // A small twiddle factor has parts under 1/2. If it is stored doubled, a product's upper half is
  // the result, with no shift.
  static constexpr bool doubles_small_twiddles = true;

  // The furthest offset in bytes that a load can add to its pointer, if it is worth planning for.
  static constexpr index_t reach = std::numeric_limits<index_t>::max();
  // Whether to keep each pointer in a register of its own, which the compiler would not choose to.
  static constexpr bool pins_pointers = false;

  held re, im;

  // A hint that has two values computed now, before any later load.
  ETCH_INLINE static void settle(Z& /*a*/, Z& /*b*/) {}

  ETCH_INLINE static Z load(const T* from) { return {from[0], from[1]}; }
  ETCH_INLINE void store(T* to) const {
    to[0] = static_cast<T>(re);
    to[1] = static_cast<T>(im);
  }

  template <sum_mode Mode>
  ETCH_INLINE static Z add(Z a, Z b) {
    return {sum<Mode, 1>(a.re, b.re), sum<Mode, 1>(a.im, b.im)};
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z subtract(Z a, Z b) {
    return {sum<Mode, -1>(a.re, b.re), sum<Mode, -1>(a.im, b.im)};
  }
  // a + Sign * i * b.
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static Z add_rotated(Z a, Z b) {
    return {sum<Mode, -Sign>(a.re, b.im), sum<Mode, Sign>(a.im, b.re)};
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z conjugate(Z a) {
    if constexpr (std::is_integral_v<T>) return {a.re, sum<Mode, -1>(0, a.im)};
    return {a.re, -a.im};
  }

  // a / 2^Bits. An int16 rounds to nearest. An int32 has bits to spare, and rounds down.
  template <int Bits>
  ETCH_INLINE static Z shifted(Z a) {
    constexpr int half = sizeof(T) == 2 ? 1 << (Bits - 1) : 0;
    return {(a.re + half) >> Bits, (a.im + half) >> Bits};
  }
  // Times a real number, which in fixed point is not -1.
  ETCH_INLINE static Z scaled(Z a, T by) {
    if constexpr (std::is_integral_v<T>) {
      const auto times = [by](held value) ETCH_LAMBDA {
        return static_cast<held>(etch::detail::shifted_to_nearest(product(value, by), fraction));
      };
      return {times(a.re), times(a.im)};
    } else {
      return {a.re * by, a.im * by};
    }
  }
  // Times a twiddle factor. In fixed point each part is exact until it is rounded to nearest.
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    if constexpr (!std::is_integral_v<T>) {
      return {a.re * by.re - a.im * by.im, a.re * by.im + a.im * by.re};
    } else if constexpr (Small && sizeof(T) == 4 && is_thumb1) {
      return turned_by_halves(a, by);
    } else {
      const auto rounded = [](auto exact) ETCH_LAMBDA {
        const auto steps = etch::detail::shifted_to_nearest(exact, fraction + (Small ? 1 : 0));
        return Small ? static_cast<held>(steps) : held{etch::detail::saturated<T>(steps)};
      };
      return {rounded(product(a.re, by.re) - product(a.im, by.im)),
              rounded(product(a.re, by.im) + product(a.im, by.re))};
    }
  }

 private:
  static constexpr int fraction = std::numeric_limits<T>::digits;

  ETCH_INLINE static auto product(held a, held b) {
    if constexpr (sizeof(T) == 2) {
      return a * b;
    } else {
      return etch::detail::long_product(a, b);
    }
  }

  template <sum_mode Mode, int Sign>
  ETCH_INLINE static held sum(held a, held b) {
    if constexpr (!std::is_integral_v<T> || Mode == sum_mode::exact) {
      return Sign > 0 ? a + b : a - b;
    } else if constexpr (sizeof(T) == 2) {
      const held whole = Sign > 0 ? a + b : a - b;
      return Mode == sum_mode::halved ? whole >> 1 : etch::detail::saturated<T>(whole);
    } else {
      held result;
      const bool overflows =
          Sign > 0 ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result);
      return __builtin_expect(overflows, 0) ? (a >> 31) ^ INT32_MAX : result;
    }
  }

  // The same result from products of 16 bits by 16, by long multiplication in base 65536 with
  // signed digits. No sum overflows, as no twiddle factor has a low digit of -32768.
  ETCH_INLINE static Z turned_by_halves(Z a, Z by) {
    const auto low = [](held x) ETCH_LAMBDA { return held{static_cast<std::int16_t>(x)}; };
    const Z a_low{low(a.re), low(a.im)};
    const Z by_low{low(by.re), low(by.im)};
    const auto high = [](Z whole, Z lows) ETCH_LAMBDA {
      return Z{(whole.re >> 16) - (lows.re >> 16), (whole.im >> 16) - (lows.im >> 16)};
    };
    const auto times_plus = [](Z x, Z y, Z carry) ETCH_LAMBDA {
      return Z{x.re * y.re - x.im * y.im + carry.re, x.re * y.im + x.im * y.re + carry.im};
    };
    const auto carry = [](Z x) ETCH_LAMBDA { return Z{x.re >> 16, x.im >> 16}; };
    const Z a_high = high(a, a_low);
    const Z first = times_plus(a_high, by_low, carry(times_plus(a_low, by_low, {0, 0})));
    const Z by_high = high(by, by_low);
    const Z second =
        times_plus(a_low, by_high, {(first.re & 0xFFFF) + 0x8000, (first.im & 0xFFFF) + 0x8000});
    return times_plus(a_high, by_high, add<sum_mode::exact>(carry(first), carry(second)));
  }
};

// A back end specialises this. With more than one lane, its type also has:
//   load_reversed, store_reversed   the same memory, with the last number in the first lane
//   add_scaled                      a saturated `add` of a `scaled`, in one step
//   load_places, scatter            store each number at a place of its own, from a table
template <class Backend, class T, class = void>
struct complex_lanes {
  using type = one_complex<T>;
};
template <class Backend, class T>
using complex_lanes_of = typename complex_lanes<Backend, T>::type;

}  // namespace etch::ETCH_BUILD::simd
