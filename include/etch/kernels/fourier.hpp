// A Stockham FFT of any length. It works on several interleaved signals, and each lane of a vector
// holds a different one, so the butterflies need no shuffles. Factors up to 7 have butterflies of
// their own; any other prime p costs p multiplications per element.
//
// A single signal fills the lanes by the four-step algorithm. It is laid out as a matrix, whose
// columns are transformed. That is multiplied by twiddle factors and transposed, and its columns
// are transformed again.
#pragma once

#include "etch/kernels/butterflies.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::kernels {

template <class V>
struct complex {
  V real;
  V imaginary;

  // From and to pairs of a real and an imaginary part, one pair for each lane.
  template <class T>
  ETCH_INLINE static complex load_pairs(const T* from) {
    const V low = simd::load<V>(from);
    const V high = simd::load<V>(from + simd::lanes<V>);
    return {simd::every_other<0>(low, high), simd::every_other<1>(low, high)};
  }
  template <class T>
  ETCH_INLINE void store_pairs(T* to) const {
    simd::store(to, simd::interleaved<0>(real, imaginary));
    simd::store(to + simd::lanes<V>, simd::interleaved<1>(real, imaginary));
  }

  ETCH_INLINE friend complex operator+(complex a, complex b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  ETCH_INLINE friend complex operator-(complex a, complex b) {
    return {a.real - b.real, a.imaginary - b.imaginary};
  }
  ETCH_INLINE friend complex operator*(complex a, complex b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            simd::fma(a.real, b.imaginary, a.imaginary * b.real)};
  }
  [[nodiscard]] ETCH_INLINE complex scaled(V by) const { return {real * by, imaginary * by}; }
  [[nodiscard]] ETCH_INLINE complex plus_scaled(complex other, V by) const {
    return {simd::fma(other.real, by, real), simd::fma(other.imaginary, by, imaginary)};
  }
  [[nodiscard]] ETCH_INLINE complex plus_i_times(complex other) const {
    return {real - other.imaginary, imaginary + other.real};
  }
  [[nodiscard]] ETCH_INLINE complex minus_i_times(complex other) const {
    return {real + other.imaginary, imaginary - other.real};
  }
  [[nodiscard]] ETCH_INLINE complex conjugate() const { return {real, -imaginary}; }
  [[nodiscard]] ETCH_INLINE complex reversed() const {
    return {simd::reversed(real), simd::reversed(imaginary)};
  }
};

// `size` complex numbers in memory. For vectors, all the real parts come first; for scalars, the
// numbers are pairs.
template <class V, class T>
struct complex_array {
  T* data;
  index_t size;

  template <class U = V>
  [[nodiscard]] ETCH_INLINE complex<U> get(index_t at) const {
    if constexpr (!simd::is_vector<V>) return complex<U>::load_pairs(data + 2 * at);
    return {simd::load<U>(data + at), simd::load<U>(data + size + at)};
  }
  template <class U>
  ETCH_INLINE void set(index_t at, complex<U> value) const {
    if constexpr (!simd::is_vector<V>) return value.store_pairs(data + 2 * at);
    simd::store(data + at, value.real);
    simd::store(data + size + at, value.imaginary);
  }
};

// Twiddle factors: every `step`th entry of a table of exp(-2 pi i k / n), as pairs.
template <class V, class T>
struct unit_roots {
  const T* table;
  index_t step;

  ETCH_INLINE complex<V> operator[](index_t at) const {
    return {V(table[2 * at * step]), V(table[2 * at * step + 1])};
  }
};

// Calls `body(at)` for vectors that cover `length`, which is at least one. The last may overlap.
template <class V, class Body>
ETCH_INLINE void cover(index_t length, Body body) {
  if constexpr (simd::is_vector<V>) {
    simd::detail::for_each_block<V>(length, body);
  } else {
    for (index_t at = 0; at < length; ++at) body(at);
  }
}

// A whole transform of Radix points, in place.
template <class T, class V, int Radix>
ETCH_INLINE void butterfly(complex<V> (&x)[Radix]) {
  if constexpr (Radix == 2) {
    x[1] = std::exchange(x[0], x[0] + x[1]) - x[1];
  } else if constexpr (Radix == 4) {
    const complex<V> even[] = {x[0] + x[2], x[0] - x[2]};
    const complex<V> odd[] = {x[1] + x[3], x[1] - x[3]};
    x[0] = even[0] + odd[0];
    x[1] = even[1].minus_i_times(odd[1]);
    x[2] = even[0] - odd[0];
    x[3] = even[1].plus_i_times(odd[1]);
  } else {
    // Opposite terms share their cosines and sines, and so do opposite bins.
    constexpr odd_radix_table<T, Radix> table;
    constexpr int half = Radix / 2;
    const complex<V> first = x[0];
    complex<V> sums[half];
    complex<V> differences[half];
    ETCH_UNROLL
    for (int term = 1; term <= half; ++term) {
      sums[term - 1] = x[term] + x[Radix - term];
      differences[term - 1] = x[term] - x[Radix - term];
      x[0] = x[0] + sums[term - 1];
    }
    ETCH_UNROLL
    for (int bin = 1; bin <= half; ++bin) {
      complex<V> even = first;
      complex<V> odd = differences[0].scaled(V(table.sines[bin]));
      ETCH_UNROLL
      for (int term = 1; term <= half; ++term) {
        const int angle = bin * term % Radix;
        even = even.plus_scaled(sums[term - 1], V(table.cosines[angle]));
        if (term > 1) odd = odd.plus_scaled(differences[term - 1], V(table.sines[angle]));
      }
      x[bin] = even.minus_i_times(odd);
      x[Radix - bin] = even.plus_i_times(odd);
    }
  }
}

// A pass turns `count` interleaved transforms of `radix * rest` points into `radix * count` of
// `rest` points. The roots are those of `radix * rest` points.
template <int Radix, class V, class T>
ETCH_NOINLINE void radix_pass(T* target, T* source, index_t rest, index_t count,
                              unit_roots<V, T> roots) {
  const index_t gap = rest * count;
  const complex_array<V, T> to{target, gap * Radix};
  const complex_array<V, T> from{source, gap * Radix};
  for (index_t group = 0; group < rest; ++group) {
    complex<V> turns[Radix - 1];
    ETCH_UNROLL
    for (int bin = 1; bin < Radix; ++bin) turns[bin - 1] = roots[bin * group];
    cover<V>(count, [&](index_t at) ETCH_LAMBDA {
      complex<V> x[Radix];
      ETCH_UNROLL
      for (int term = 0; term < Radix; ++term) x[term] = from.get(group * count + at + term * gap);
      butterfly<T>(x);
      if (group > 0) {
        ETCH_UNROLL
        for (int bin = 1; bin < Radix; ++bin) x[bin] = x[bin] * turns[bin - 1];
      }
      ETCH_UNROLL
      for (int bin = 0; bin < Radix; ++bin) to.set((Radix * group + bin) * count + at, x[bin]);
    });
  }
}

template <class V, class T>
ETCH_NOINLINE void any_radix_pass(T* target, T* source, index_t radix, index_t rest, index_t count,
                                  unit_roots<V, T> roots) {
  const index_t gap = rest * count;
  const complex_array<V, T> to{target, gap * radix};
  const complex_array<V, T> from{source, gap * radix};
  for (index_t group = 0; group < rest; ++group) {
    for (index_t bin = 0; bin < radix; ++bin) {
      const complex<V> turn = roots[bin * group];
      cover<V>(count, [&](index_t at) ETCH_LAMBDA {
        complex<V> sum = from.get(group * count + at);
        for (index_t term = 1, angle = 0; term < radix; ++term) {
          angle += angle + bin < radix ? bin : bin - radix;
          sum = sum + from.get(group * count + at + term * gap) * roots[angle * rest];
        }
        to.set((radix * group + bin) * count + at, sum * turn);
      });
    }
  }
}

// The passes that a transform takes, so that no others reach the program: one bit for each radix
// up to 7, and bit 0 for all the others.
using radix_set = unsigned;
inline constexpr radix_set for_any_length = only(0) | only(4);

constexpr index_t first_radix(index_t points) {
  index_t radix = points % 4 == 0 ? 4 : 2;
  while (points % radix != 0 && radix * radix < points) ++radix;
  return points % radix == 0 ? radix : points;
}

// Transforms `count` interleaved signals of `points` numbers, which pass back and forth between the
// two arrays. They end in `values`.
template <radix_set Radices, class V, class T>
ETCH_INLINE void transform_interleaved(T*& values, T*& spare, index_t points, index_t count,
                                       unit_roots<V, T> roots) {
  const auto step = [&](index_t radix) ETCH_LAMBDA {
    count *= radix;
    roots.step *= radix;
    std::swap(values, spare);
  };
  const auto passes_of = [&](auto radix) ETCH_LAMBDA {
    if constexpr (contains(Radices, decltype(radix)::value)) {
      for (; points % radix == 0; step(radix)) {
        points /= radix;
        radix_pass<decltype(radix)::value>(spare, values, points, count, roots);
      }
    }
  };
  passes_of(std::integral_constant<int, 4>{});
  passes_of(std::integral_constant<int, 2>{});
  passes_of(std::integral_constant<int, 3>{});
  passes_of(std::integral_constant<int, 5>{});
  passes_of(std::integral_constant<int, 7>{});
  if constexpr (contains(Radices, 0)) {
    while (points > 1) {
      const index_t radix = first_radix(points);
      points /= radix;
      any_radix_pass(spare, values, radix, points, count, roots);
      step(radix);
    }
  }
}

// How one signal is transformed. With a single column, it is not laid out as a matrix.
struct fourier_plan {
  index_t columns = 1;
  radix_set radices = 0;
  int swaps = 0;          // of the two arrays
  std::int64_t cost = 0;  // in about the time of an instruction

  constexpr void add_passes(index_t points, index_t count, index_t lanes) {
    for (; points > 1; ++swaps) {
      const index_t radix = first_radix(points);
      points /= radix;
      radices |= only(radix <= 7 ? radix : 0);
      const std::int64_t each = radix <= 7 ? 6 + radix : 8 * radix;
      cost += 40 + points * radix * (2 + ceil_div(count, lanes) * each);
      count *= radix;
    }
  }
};

// The cheapest plan with vectors of `lanes`, or the one for scalars if no matrix fills them.
constexpr fourier_plan plan_fourier(index_t points, index_t lanes) {
  fourier_plan best;
  best.add_passes(points, 1, 1);
  const index_t most_columns = lanes > 1 ? min_of(points / lanes, 512) : 0;
  for (index_t columns = lanes; columns <= most_columns; ++columns) {
    if (points % columns != 0) continue;
    const index_t rows = points / columns;
    fourier_plan next{columns, 0, 1, 24 * lanes * ceil_div(rows, lanes) * ceil_div(columns, lanes)};
    next.add_passes(rows, columns, lanes);
    next.add_passes(columns, rows, lanes);
    if (best.columns == 1 || next.cost < best.cost) best = next;
  }
  return {best.columns, best.radices, best.swaps, best.cost};  // to GCC 9, `best` is no constant
}

// The type for steps that move numbers between lanes. A back end with no shuffles does better with
// scalars.
template <class V, class T>
using mover = std::conditional_t<simd::has_shuffle<V>, V, T>;

// The twiddle factors for one length. `roots` are those of `root_step * points` points. `turns`, if
// not null, are those of the four-step algorithm's middle step: the root at row times column, as a
// `complex_array`.
template <class T>
struct fourier_tables {
  const T* roots;
  index_t root_step;
  const T* turns;
  index_t points;
  index_t columns;
};

// The middle of the four-step algorithm: multiplies each number by its twiddle factor, and
// transposes the matrix.
template <class V, bool HasTurns, class T>
ETCH_NOINLINE void turn_matrix(T* target, T* source, const fourier_tables<T>& given) {
  using M = mover<V, T>;
  constexpr int lanes = simd::lanes<M>;
  const fourier_tables<T> tables = given;
  const index_t rows = tables.points / tables.columns;
  const complex_array<V, T> to{target, tables.points};
  const complex_array<V, T> from{source, tables.points};
  const auto turn_at = [&](index_t row, index_t column) ETCH_LAMBDA {
    if constexpr (HasTurns) {
      return complex_array<V, const T>{tables.turns, tables.points}.get(row * tables.columns +
                                                                        column);
    } else {
      const index_t stride = 2 * row * tables.root_step;
      const T* const first = tables.roots + column * stride;
      return complex<M>{simd::gather<M>(first, stride, simd::whole{}),
                        simd::gather<M>(first + 1, stride, simd::whole{})};
    }
  };
  cover<M>(rows, [&](index_t row) ETCH_LAMBDA {
    cover<M>(tables.columns, [&](index_t column) ETCH_LAMBDA {
      M reals[lanes];
      M imaginaries[lanes];
      ETCH_UNROLL
      for (int line = 0; line < lanes; ++line) {
        const complex<M> turned = from.template get<M>((row + line) * tables.columns + column) *
                                  turn_at(row + line, column);
        reals[line] = turned.real;
        imaginaries[line] = turned.imaginary;
      }
      if constexpr (lanes > 1) {
        simd::detail::transpose_square<2>(reals);
        simd::detail::transpose_square<2>(imaginaries);
      }
      ETCH_UNROLL
      for (int line = 0; line < lanes; ++line) {
        to.set((column + line) * rows + row, complex<M>{reals[line], imaginaries[line]});
      }
    });
  });
}

// Transforms one signal, and gives the array in which it ends.
template <class V, radix_set Radices, bool HasTurns, class T>
ETCH_INLINE complex_array<V, T> fourier_transform(T* values, T* spare,
                                                  const fourier_tables<T>& tables) {
  const index_t columns = simd::is_vector<V> ? tables.columns : 1;
  const index_t rows = tables.points / columns;
  transform_interleaved<Radices>(values, spare, rows, columns,
                                 unit_roots<V, T>{tables.roots, tables.root_step * columns});
  if constexpr (simd::is_vector<V>) {
    turn_matrix<V, HasTurns>(spare, values, tables);
    std::swap(values, spare);
    transform_interleaved<Radices>(values, spare, columns, rows,
                                   unit_roots<V, T>{tables.roots, tables.root_step * rows});
  }
  return {values, tables.points};
}

}  // namespace etch::ETCH_BUILD::kernels
