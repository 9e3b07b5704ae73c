// Printing of values, shapes and element types. It is opt-in, since it brings in the streams.
#pragma once

#include <memory>
#include <ostream>
#include <string>

#include "etch/etch.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

inline std::string list_extents(const dims& declared, const dims* actual) {
  std::string text = "[";
  for (int axis = 0; axis < declared.rank; ++axis) {
    if (axis > 0) text += ", ";
    if (is_bounded(declared[axis])) {
      text += actual != nullptr ? std::to_string((*actual)[axis]) + " of " : "";
      text += "upto(" + std::to_string(bound_of(declared[axis])) + ")";
    } else {
      text += std::to_string(declared[axis]);
    }
  }
  return text + "]";
}

// Past this many elements, only the first and last few of each axis are shown.
inline constexpr index_t most_printed = 1000;
inline constexpr index_t printed_at_each_end = 3;

template <class T>
void print_element(std::ostream& out, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    out << (value ? "true" : "false");
  } else if constexpr (is_complex<T>) {
    out << '(' << convert<double>(value.re) << ", " << convert<double>(value.im) << ')';
  } else if constexpr (is_fixed<T>) {
    out << convert<double>(value);
  } else {
    out << +static_cast<computed_as<T>>(value);  // the plus shows an int8 as a number
  }
}

template <class T>
void print_block(std::ostream& out, const T* elements, const dims& extents, int axis) {
  if (axis == extents.rank) return print_element(out, *elements);
  const std::string separator =
      axis + 1 == extents.rank ? ", " : ",\n" + std::string(static_cast<unsigned>(axis + 1), ' ');
  const index_t stride = count_along(extents, ~all_axes(axis + 1));
  const index_t resumed = extents[axis] - printed_at_each_end;
  out << '[';
  for (index_t at = 0; at < extents[axis]; ++at) {
    if (at > 0) out << separator;
    if (at == printed_at_each_end && at < resumed && element_count(extents) > most_printed) {
      out << "..." << separator;
      at = resumed;
    }
    print_block(out, elements + at * stride, extents, axis + 1);
  }
  out << ']';
}

}  // namespace detail

// The element type and the shape, as in "float[2, 3 of upto(8)]".
template <class Expression, std::enable_if_t<is_expression<Expression>, int> = 0>
std::string type_name(const Expression& expression) {
  if constexpr (std::is_base_of_v<detail::node_tag, Expression>) detail::check_or_fault(expression);
  const dims actual = detail::extents_of(expression);
  return dtype_name<dtype_of<Expression>>() +
         detail::list_extents(shape_of<Expression>::extents, &actual);
}

template <index_t... Extents>
std::ostream& operator<<(std::ostream& out, shape<Extents...> /*shape*/) {
  return out << detail::list_extents(shape<Extents...>::extents, nullptr);
}

// The values, in nested brackets, with the stream's own precision.
template <class Expression, std::enable_if_t<is_expression<Expression>, int> = 0>
std::ostream& operator<<(std::ostream& out, const Expression& expression) {
  const auto values = std::make_unique<tensor_for<Expression>>(expression);
  detail::print_block(out, values->data(), values->extents(), 0);
  return out;
}

}  // namespace etch::ETCH_BUILD
