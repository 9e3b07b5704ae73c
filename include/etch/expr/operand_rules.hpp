// The rules that every operator applies to its operands: their shapes have to broadcast, and their
// element types have to agree.
#pragma once

#include "etch/core/broken_rules.hpp"
#include "etch/expr/node.hpp"

namespace etch::ETCH_BUILD::detail {

ETCH_NOINLINE constexpr rules::outcome broadcast_all(std::initializer_list<dims> operands) {
  rules::outcome all;
  for (const dims& next : operands) {
    const rules::outcome both = rules::broadcast(all.extents, next);
    all = {all.ok && both.ok, both.extents};
  }
  return all;
}

template <class... Shapes>
inline constexpr rules::outcome broadcast_of = broadcast_all({Shapes::extents...});
template <class... Shapes>
inline constexpr dims broadcast_extents = broadcast_of<Shapes...>.extents;

// A node's type as plain values. Functions of these are compiled once, rather than for each node.
struct node_form {
  const dims* extents;
  const slot_layout* layouts;
  int slots;
  int producer;
};
using node_forms = std::initializer_list<node_form>;

template <class Node>
inline constexpr node_form form_of{&Node::shape_type::extents, Node::layouts.data(),
                                   Node::program::slots, Node::producer};

// The axes on which more than one operand has an extent other than 1.
constexpr axis_set contested_axes(node_forms operands, int rank) {
  axis_set claimed = 0;
  axis_set contested = 0;
  for (const node_form& each : operands) {
    const axis_set own = (all_axes(each.extents->rank) & ~rules::unit_axes(*each.extents))
                         << static_cast<unsigned>(rank - each.extents->rank);
    contested |= claimed & own;
    claimed |= own;
  }
  return contested;
}

// The layouts of all the nodes' slots, broadcast to `to`.
template <int Slots>
constexpr slot_layouts<Slots> stretched_slots(node_forms nodes, const dims& to,
                                              axis_set contested) {
  slot_layouts<Slots> all{};
  slot_layout* next = all.data();
  for (const node_form& each : nodes) {
    for (int index = 0; index < each.slots; ++index) {
      const slot_layout& own = each.layouts[index];
      *next++ = {rules::stretched_layout(own, *each.extents, to, contested), own.element_bytes};
    }
  }
  return all;
}

template <class Operand>
struct literal_or_node {
  using value_type = Operand;
  using shape_type = shape<>;
};
template <class Operand>
using described =
    std::conditional_t<is_expression<Operand>, Operand, literal_or_node<std::decay_t<Operand>>>;

// An operand as a node, where a literal takes the type T.
template <class T, class Operand>
ETCH_INLINE auto typed_node(Operand&& operand) {
  if constexpr (is_expression<Operand>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return scalar<T>(convert<T>(operand));
  }
}

// All that the dtype rules need to know of an operand, so that they are checked once for all
// shapes.
template <class T, bool Literal>
struct typed_operand {
  using value_type = T;
  static constexpr bool literal = Literal;
};
template <class Operand>
using typed_as =
    std::conditional_t<std::is_same_v<std::decay_t<Operand>, ill_formed>, ill_formed,
                       typed_operand<dtype_of<described<Operand>>, !is_expression<Operand>>>;

template <class F, class T, class... Typed>
constexpr bool typed_operands_agree() {
  if constexpr (any_ill_formed<Typed...>) {
    return false;
  } else if constexpr (!((Typed::literal || same_element<T, typename Typed::value_type>) && ...)) {
    mixed_element_types<typename Typed::value_type...>();
    return false;
  } else if constexpr (std::is_integral_v<T> &&
                       ((!std::is_integral_v<typename Typed::value_type>) || ...)) {
    floating_literal_with<T>();
    return false;
  } else if constexpr (!is_complex<T> && (is_complex<typename Typed::value_type> || ...)) {
    mixed_element_types<typename Typed::value_type...>();
    return false;
  } else if constexpr (!F::template accepts<T>) {
    not_defined_for<F, T>();
    return false;
  } else {
    return true;
  }
}

template <class F, class T, class... Operands>
constexpr bool keeps_dtype_rules() {
  return typed_operands_agree<F, T, typed_as<Operands>...>();
}

// map.hpp defines it.
template <class F, class... Operands>
ETCH_INLINE auto make_map(Operands&&... operands);

}  // namespace etch::ETCH_BUILD::detail
