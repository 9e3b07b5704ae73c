// Functions of doubles that the compiler can evaluate, for tables that go to flash.
#pragma once

#include "etch/core/dims.hpp"

namespace etch::ETCH_BUILD::constant {

struct point {
  double cosine;
  double sine;
};

// The point that is `part / whole` of a turn round the unit circle. Quarter turns are exact.
constexpr point on_circle(index_t part, index_t whole) {
  const index_t quarters = (8 * part + whole) / (2 * whole);
  const double x = 1.5707963267948966 * static_cast<double>(4 * part - quarters * whole) /
                   static_cast<double>(whole);
  const double s = x * x;
  // Taylor's series. One statement each, since Clang limits the statements that it evaluates.
  const double sine =
      x *
      (1 -
       s / 6 *
           (1 -
            s / 20 *
                (1 - s / 42 *
                         (1 - s / 72 *
                                  (1 - s / 110 * (1 - s / 156 * (1 - s / 210 * (1 - s / 272))))))));
  const double cosine =
      1 -
      s / 2 *
          (1 -
           s / 12 *
               (1 -
                s / 30 *
                    (1 - s / 56 * (1 - s / 90 * (1 - s / 132 * (1 - s / 182 * (1 - s / 240)))))));
  const double sign = quarters % 4 < 2 ? 1 : -1;
  return quarters % 2 == 0 ? point{sign * cosine, sign * sine} : point{-sign * sine, sign * cosine};
}

inline constexpr double ln2 = 0.6931471805599453;

// Of a positive, finite number.
constexpr double log(double x) {
  double twos = 0;
  for (; x > 1.5; ++twos) x /= 2;
  for (; x < 0.75; --twos) x *= 2;
  const double ratio = (x - 1) / (x + 1);
  double series = 0;
  for (int odd = 25; odd > 0; odd -= 2) series = series * ratio * ratio + 2.0 / odd;
  return twos * ln2 + series * ratio;
}

// Of a number of moderate size that is not negative.
constexpr double exp(double x) {
  const int twos = static_cast<int>(x / ln2);
  double series = 1;
  for (int term = 18; term > 0; --term) series = 1 + series * (x - twos * ln2) / term;
  return series * power_of_two(twos);
}

}  // namespace etch::ETCH_BUILD::constant
