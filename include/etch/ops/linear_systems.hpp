// `solve`, `inverse` and `cholesky` for small static matrices. Each works on copies on the stack,
// and writes its destination only if it succeeds.
#pragma once

#include "etch/expr/assign.hpp"
#include "etch/ops/matmul.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// Whether `value` is in [+0, limit). It compares bits, so that fast maths cannot let a NaN through.
template <class T>
ETCH_INLINE bool is_below(T value, T limit) {
  using bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  return bit_cast<bits>(as_written(value)) < bit_cast<bits>(limit);
}

// Solves for the columns of `sides`, in place, by Gaussian elimination with scaled partial
// pivoting. The first Size of them are the identity, and so become the inverse.
//
// Rounding makes this the exact answer for a matrix that differs from the given one by about
// epsilon times `bulk`, the magnitudes of all that was added into each element. The matrix counts
// as singular if such a difference could bring its determinant to 0. Unlike a limit on the pivots
// or on the usual condition number, that does not depend on the units of rows and columns.
template <class T, index_t Size, index_t Columns>
ETCH_NOINLINE bool eliminate_checked(const T* matrix, T (&sides)[Size][Columns]) {
  T upper[Size][Size];
  T bulk[Size][Size];
  T scales[Size];
  index_t origin[Size];  // of each row
  for (index_t row = 0; row < Size; ++row) {
    T largest = 0;
    for (index_t at = 0; at < Size; ++at) {
      upper[row][at] = matrix[row * Size + at];
      bulk[row][at] = simd::abs(upper[row][at]);
      largest = simd::at_least(largest, bulk[row][at]);
    }
    if (largest == 0) return false;
    scales[row] = quotient(T{1}, largest);
    origin[row] = row;
  }
  for (index_t column = 0; column < Size; ++column) {
    const auto merit = [&](index_t row) {
      return simd::abs(upper[row][column]) * scales[origin[row]];
    };
    index_t best = column;
    for (index_t row = column + 1; row < Size; ++row) best = merit(row) > merit(best) ? row : best;
    if (best != column) {
      std::swap(upper[column], upper[best]);
      std::swap(sides[column], sides[best]);
      std::swap(origin[column], origin[best]);
    }
    if (upper[column][column] == 0) return false;
    for (index_t row = column + 1; row < Size; ++row) {
      const T factor = quotient(upper[row][column], upper[column][column]);
      upper[row][column] = 0;
      for (index_t at = 0; at < Size; ++at) {
        const T term = factor * upper[column][at];
        upper[row][at] -= at > column ? term : 0;
        bulk[origin[row]][at] += simd::abs(term);
      }
      for (index_t at = 0; at < Columns; ++at) sides[row][at] -= factor * sides[column][at];
    }
  }
  T sensitivity = 0;
  for (index_t row = Size - 1; row >= 0; --row) {
    for (index_t known = row + 1; known < Size; ++known) {
      for (index_t at = 0; at < Columns; ++at)
        sides[row][at] -= upper[row][known] * sides[known][at];
    }
    for (T& each : sides[row]) each = quotient(each, upper[row][row]);
    for (index_t at = 0; at < Size; ++at) sensitivity += simd::abs(sides[row][at]) * bulk[at][row];
  }
  return is_below(sensitivity, 1 / (2 * std::numeric_limits<T>::epsilon()));
}

// Up to 3 by 3, inversion by cofactors needs no branch and one division. This returns false, for
// elimination to take over, if the determinant loses more than a few bits or a product could leave
// the range of floats.
template <class T, index_t Size>
ETCH_INLINE bool invert_by_cofactors(tensor<T, Size, Size>& result,
                                     const tensor<T, Size, Size>& a) {
  if constexpr (Size > 3) return false;
  T determinant = 0;
  T bulk = 0;
  T total = 0;
  ETCH_UNROLL
  for (int at = 0; at < Size * Size; ++at) {
    const int row = at / Size;
    const int column = at % Size;
    [[maybe_unused]] const auto next = [&](int down, int across) ETCH_LAMBDA {
      return a((row + down) % Size, (column + across) % Size);
    };
    T plus = 1;
    T minus = 0;
    if constexpr (Size == 2) plus = row == column ? next(1, 1) : -next(1, 1);
    if constexpr (Size == 3) {
      plus = next(1, 1) * next(2, 2);
      minus = next(1, 2) * next(2, 1);
    }
    result(column, row) = plus - minus;
    total += simd::abs(a(row, column));
    if (row > 0) continue;
    determinant += a(0, column) * result(column, 0);
    bulk += simd::abs(a(0, column)) * (simd::abs(plus) + simd::abs(minus));
  }
  const T size = simd::abs(determinant);
  if (!is_below(total, T{0x1p30F}) || size < T{0x1p-60F} || size * 32 < bulk) return false;
  const T scale = quotient(T{1}, determinant);
  ETCH_UNROLL
  for (int at = 0; at < Size * Size; ++at) result.data()[at] *= scale;
  return true;
}

// In place on the columns of `result`. If there are no Sides, that becomes the inverse.
template <index_t Sides, class T, index_t Size>
ETCH_NOINLINE bool solve_by_elimination(T* result, const tensor<T, Size, Size>& matrix) {
  T work[Size][Size + Sides] = {};
  for (index_t row = 0; row < Size; ++row) {
    work[row][row] = 1;
    for (index_t at = 0; at < Sides; ++at) work[row][Size + at] = result[row * Sides + at];
  }
  if (!eliminate_checked(matrix.data(), work)) return false;
  constexpr index_t columns = Sides > 0 ? Sides : Size;
  for (index_t row = 0; row < Size; ++row) {
    for (index_t at = 0; at < columns; ++at) *result++ = work[row][Size + Sides - columns + at];
  }
  return true;
}

// In place. A pivot that is all rounding error counts as not positive.
template <class T, index_t Size>
ETCH_NOINLINE bool factor_cholesky(tensor<T, Size, Size>& a) {
  using limits = std::numeric_limits<T>;
  for (index_t row = 0; row < Size; ++row) {
    for (index_t column = 0; column <= row; ++column) {
      T rest = a(row, column);
      for (index_t at = 0; at < column; ++at) rest -= a(row, at) * a(column, at);
      if (column < row) {
        a(row, column) = quotient(rest, a(column, column));
        a(column, row) = 0;
      } else if (is_below(rest, limits::max()) && rest > Size * limits::epsilon() * a(row, row)) {
        a(row, row) = simd::sqrt(rest);
      } else {
        return false;
      }
    }
  }
  return true;
}

template <class Matrix, class Destination, class Result>
constexpr bool is_system() {
  using from = shape_of<Matrix>;
  using T = dtype_of<Matrix>;
  if constexpr (any_ill_formed<Matrix, Destination, Result>) {
    return false;
  } else if constexpr (!keeps_dtype_rules<fn::on_floats, T, Matrix, Destination, Result>()) {
    return false;
  } else {
    constexpr bool square = from::is_static && from::rank == 2 && from::extents[0] > 0 &&
                            from::extents[0] == from::extents[1] && std::is_floating_point_v<T>;
    constexpr bool fitting = std::is_same_v<shape_of<Destination>, shape_of<Result>> &&
                             shape_of<Result>::is_static && shape_of<Result>::capacity > 0 &&
                             rank_of<Result> <= 2 &&
                             shape_of<Result>::extents[0] == from::extents[0];
    static_assert(square && fitting,
                  "etch: this takes a static square matrix of float or double; a right-hand side "
                  "has as many rows, and the destination has the shape of the result");
    return square && fitting;
  }
}

// A copy for a function that is out of line, so that the original can stay in registers.
template <class T, index_t Size>
ETCH_INLINE tensor<T, Size, Size> copy_apart(const tensor<T, Size, Size>& original) {
  tensor<T, Size, Size> copy;
  ETCH_UNROLL
  for (index_t at = 0; at < Size * Size; ++at) copy.data()[at] = original.data()[at];
  return copy;
}

template <class Destination, class Source>
ETCH_INLINE status deliver(Destination& destination, const Source& result) {
  checked_assign<false>(destination, result);
  return status::ok;
}

}  // namespace detail

// `invalid_value` if the matrix is not finite, or is singular to within rounding.
template <class Destination, class Matrix, detail::if_operands<Destination, Matrix> = 0>
[[nodiscard]] ETCH_INLINE status inverse(Destination&& destination, const Matrix& matrix) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Matrix>()) {
    const tensor_for<Matrix> given(matrix);
    tensor_for<Matrix> result;
    if (!detail::invert_by_cofactors(result, given)) {
      auto work = detail::copy_apart(given);
      if (!detail::solve_by_elimination<0>(work.data(), work)) return status::invalid_value;
      result = detail::copy_apart(work);
    }
    return detail::deliver(destination, result);
  }
  return status::invalid_value;
}

// The x for which `matmul(matrix, x)` is `sides`, a vector or a matrix. It fails as `inverse` does.
template <class Destination, class Matrix, class Sides,
          detail::if_operands<Destination, Matrix, Sides> = 0>
[[nodiscard]] ETCH_INLINE status solve(Destination&& destination, const Matrix& matrix,
                                       const Sides& sides) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Sides>()) {
    constexpr index_t size = shape_of<Matrix>::extents[0];
    const tensor_for<Matrix> given(matrix);
    if constexpr (size <= 3) {
      tensor_for<Matrix> inverted;
      if (detail::invert_by_cofactors(inverted, given)) {
        destination = matmul(inverted, sides);
        return status::ok;
      }
    }
    tensor_for<Sides> result(sides);
    if (detail::solve_by_elimination<shape_of<Sides>::capacity / size>(result.data(),
                                                                       detail::copy_apart(given))) {
      return detail::deliver(destination, result);
    }
  }
  return status::invalid_value;
}

// The lower triangular L for which `matmul(L, transpose(L))` is the matrix, of which only the lower
// triangle is read. `invalid_value` if that is not finite, or not positive definite.
template <class Destination, class Matrix, detail::if_operands<Destination, Matrix> = 0>
[[nodiscard]] ETCH_INLINE status cholesky(Destination&& destination, const Matrix& matrix) {
  if constexpr (detail::is_system<Matrix, std::decay_t<Destination>, Matrix>()) {
    tensor_for<Matrix> result(matrix);
    if (detail::factor_cholesky(result)) return detail::deliver(destination, result);
  }
  return status::invalid_value;
}

}  // namespace etch::ETCH_BUILD
