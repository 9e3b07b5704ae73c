// xtensor as an independent oracle. It is compiled once, for doubles and run-time shapes.
#pragma once

#include <vector>

#include "etch/etch.hpp"

namespace oracle {

struct array {
  std::vector<std::size_t> shape;
  std::vector<double> values;

  bool operator==(const array&) const = default;
};

enum class reduction { sum, max, min };
enum class padding { constant, reflect, edge, wrap };

array multiply_add(const array& a, const array& b, const array& c);
array larger_or(const array& a, const array& b, const array& otherwise);
array transpose(const array& a, const etch::dims& axes);
array reshape(const array& a, const etch::dims& extents);
array broadcast(const array& a, const etch::dims& extents);
array slice(const array& a, int axis, etch::index_t start, etch::index_t stop, etch::index_t step);
array reduce(reduction kind, const array& a, etch::axis_set axes);
array argmax(const array& a, int axis);
array concat(const array& a, const array& b, int axis);
array pad(padding kind, const array& a, const etch::dims& before, const etch::dims& after,
          double value);
array softmax(const array& a, etch::axis_set axes);
array standardise(const array& a, etch::axis_set axes, double epsilon);
bool are_close(const array& got, const array& wanted, double tolerance);

// Elements that lie densely in `order`.
array from_memory(const std::vector<double>& values, const etch::dims& extents,
                  const etch::dims& order);

// A tensor or a view is read straight from its memory; anything else is evaluated first.
template <class Expression>
array of(const Expression& expression) {
  if constexpr (requires { expression.data(); }) {
    return from_memory({expression.begin(), expression.end()}, expression.extents(),
                       Expression::order_type::of(etch::rank_of<Expression>));
  } else {
    return of(etch::eval(expression));
  }
}

}  // namespace oracle
