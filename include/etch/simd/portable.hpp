// Plain C++ for any core. Every other back end inherits from this one, and is tested against it.
#pragma once

#include "etch/simd/conversions.hpp"
#include "etch/simd/integers.hpp"

namespace etch::ETCH_BUILD::simd {

inline constexpr description portable_description{
    "portable", "portable", 4, 16, false, portable_microkernels::list};

struct portable {
  static constexpr const char* name = "portable";
  static constexpr int workers = 1;
  static constexpr bool has_caches = portable_description.has_caches;

  using floats = float;
  // On a core with no vectors of floats, several in its registers, if it pays to group their work.
  using grouped_floats = float;
  using doubles = double;  // only matrix products take these
  using integers = portable_integers;

  // The register tile of matrix products: rows by vectors of accumulators.
  static constexpr int tile_rows = 4;
  static constexpr int tile_vectors = 4;
};

// The widest type in which Backend computes on T.
template <class Backend, class T>
using vector_of = std::conditional_t<std::is_same_v<T, float>, typename Backend::floats, T>;

// The assertion fails if grouped floats are wanted and grouped_floats.hpp has not been included.
template <class Backend, bool Grouped>
struct floats_for {
  using type = std::conditional_t<Grouped && std::is_same_v<typename Backend::floats, float>,
                                  typename Backend::grouped_floats, typename Backend::floats>;
  static_assert(sizeof(type) > 0);  // NOLINT(bugprone-sizeof-expression)
};

// `vector_of` for loops that do little with each element, which gain from grouped floats.
template <class Backend, class T>
using row_vector_of =
    std::conditional_t<std::is_same_v<T, float>,
                       typename floats_for<Backend, std::is_same_v<T, float>>::type, T>;

// The same for the sums of a matrix product, given what it would be without vectors of doubles.
template <class Backend, class T, class Otherwise = vector_of<Backend, T>>
using sum_vector_of =
    std::conditional_t<std::is_same_v<T, double>, typename Backend::doubles, Otherwise>;

// Backend with its large layers split between several workers of an `etch::executor`.
template <class Backend, int Workers>
struct threaded : Backend {
  static constexpr int workers = Workers;
};

}  // namespace etch::ETCH_BUILD::simd
