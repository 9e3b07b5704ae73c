// The base classes of element-wise functions, which say what types a function accepts and how it
// vectorises. Each function is a stateless struct whose `apply` takes scalars or vectors;
// parameters such as a slope are further operands. The importer folds constants with the same
// structs.
#pragma once

#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::fn {

// Relative costs. They decide what is worth vectorising and what is worth unrolling.
inline constexpr int cheap = 1;
inline constexpr int costly = 16;

using simd::lane_work;

struct on_numbers {
  static constexpr int cost = cheap;
  template <class T>
  static constexpr bool accepts = is_integer<T> || is_float<T>;
  template <class T>
  using result = T;
  // Whether `apply` takes a back end's vectors (and masks, for bool) in place of these operands.
  template <class... T>
  static constexpr bool vectorised = (std::is_same_v<real_of<T>, float> && ...);
  // What it needs in order to take vectors of these integers, bools or fixed-point numbers.
  template <class... T>
  static constexpr lane_work integer_work = lane_work::scalar;
  // Leading operands that are conditions and so take no part in the dtype rule.
  static constexpr int conditions = 0;
  // Whether a literal that does not fit the element type is an error. For + and * it may wrap,
  // since the result wraps too; for a comparison, that would change the answer.
  static constexpr bool needs_exact_literals = false;
};

struct on_reals : on_numbers {
  template <class T>
  static constexpr bool accepts = on_numbers::accepts<T> || is_fixed<T>;
};

struct on_reals_and_complex : on_numbers {
  template <class T>
  static constexpr bool accepts = on_reals::accepts<T> || is_complex<T>;
};

struct on_anything : on_numbers {
  template <class T>
  static constexpr bool accepts = true;
};

struct on_floats : on_numbers {
  template <class T>
  static constexpr bool accepts = is_float<T>;
};

struct elementary : on_floats {
  static constexpr int cost = costly;
};

struct on_integers : on_numbers {
  template <class T>
  static constexpr bool accepts = is_integer<T>;
};

struct on_bools : on_numbers {
  template <class T>
  static constexpr bool accepts = std::is_same_v<T, bool>;
  template <class... T>
  static constexpr bool vectorised = true;
};

template <lane_work Work, class Domain>
struct in_lanes : Domain {
  template <class... T>
  static constexpr lane_work integer_work = Work;
};
template <class Domain>
using additive = in_lanes<lane_work::additive, Domain>;
template <class Domain>
using multiplicative = in_lanes<lane_work::multiplicative, Domain>;
template <class Domain>
using general = in_lanes<lane_work::general, Domain>;

template <class Domain>
struct exact_literals : Domain {
  static constexpr bool needs_exact_literals = true;
};

template <class Domain>
struct predicate : exact_literals<general<Domain>> {
  template <class T>
  using result = bool;
};

// Applies F to scalars. Halves are widened to float and the result is rounded back.
template <class F, class Result, class... T>
ETCH_INLINE constexpr Result invoke(T... operands) {
  return static_cast<Result>(F::apply(static_cast<computed_as<T>>(operands)...));
}

}  // namespace etch::ETCH_BUILD::fn
