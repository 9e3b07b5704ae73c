// The compile errors that all operators share, for mismatched element types and shapes. etch.hpp
// includes this file directly, so that compilers do not print a long chain of includes above them.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::detail {

template <class... T>
inline constexpr bool never = false;

// Each rule is a template of its own, so that the compiler prints the types or shapes at fault.
template <class... Types>
constexpr void mixed_element_types() {
  static_assert(never<Types...>,
                "etch: the operands have different element types, and ONNX never promotes; "
                "convert one with etch::cast<T>()");
}
template <class Element>
constexpr void floating_literal_with() {
  static_assert(never<Element>,
                "etch: a floating literal would lose its fraction in an integer tensor; write an "
                "integer, or convert the tensor with etch::cast<float>()");
}
template <class Function, class Element>
constexpr void not_defined_for() {
  static_assert(never<Element>, "etch: this function is not defined for this element type");
}
template <class... Shapes>
constexpr void cannot_broadcast() {
  static_assert(never<Shapes...>,
                "etch: these shapes do not broadcast; counted from the last axis, extents must be "
                "equal or 1");
}

}  // namespace etch::ETCH_BUILD::detail
