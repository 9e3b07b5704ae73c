// The node that applies a function element by element, under the broadcasting and dtype rules.
#pragma once

#include "etch/expr/node.hpp"

namespace etch::detail {

template <class... Dims>
constexpr rules::outcome broadcast_all(const dims& first, const Dims&... rest) {
  rules::outcome all{true, first};
  [[maybe_unused]] const auto add = [&all](const dims& next) {
    const rules::outcome both = rules::broadcast(all.extents, next);
    all = {all.ok && both.ok, both.extents};
  };
  (add(rest), ...);
  return all;
}

// The axes on which more than one operand has a say.
template <class... Dims>
constexpr axis_set contested_axes(int rank, const Dims&... extents) {
  axis_set contested = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (((rules::aligned(extents, rank, axis) != 1 ? 1 : 0) + ...) > 1) contested |= only(axis);
  }
  return contested;
}

// Appends the layouts of Node's slots, stretched to `to`.
template <class Node>
constexpr slot_layout* stretch_layouts(slot_layout* next, const dims& to, axis_set contested) {
  for (const slot_layout& own : Node::layouts) {
    *next++ = {rules::stretched_layout(own, shape_of<Node>::extents, to, contested),
               own.element_bytes};
  }
  return next;
}

// Binds `source` with its strides aligned to `rank` axes.
template <int Skip, class Node, class Context, class Slot>
ETCH_INLINE void bind_stretched(const Node& source, Context& context, Slot* slots,
                                [[maybe_unused]] int rank) {
  source.template bind<Skip>(context, slots);
  if constexpr (Slot::dynamic) {
    const dims& extents = extents_of(source);
    for (int index = 0; index < Node::program::slots; ++index) {
      dims& strides = slots[index].strides;
      strides = rules::stretched_layout({strides}, extents, dims{rank, {}}, 0).strides;
    }
  }
}

template <class F, class Result, class... Operands>
struct map : node<map<F, Result, Operands...>> {
  static constexpr dims declared = broadcast_all(shape_of<Operands>::extents...).extents;

  using value_type = Result;
  using shape_type = shape_from<declared>;
  using program = call<F, Result, typename Operands::program...>;
  static constexpr bool dynamic = (Operands::dynamic || ...);
  static constexpr index_t scratch(int workers) { return (Operands::scratch(workers) + ...); }

  static constexpr slot_layouts<program::slots> layouts = [] {
    slot_layouts<program::slots> all{};
    const axis_set contested = contested_axes(declared.rank, shape_of<Operands>::extents...);
    slot_layout* next = all.data();
    ((next = stretch_layouts<Operands>(next, declared, contested)), ...);
    return all;
  }();

  // An operator can host this node only if nothing stretches its result.
  static constexpr int producing_operand = [] {
    const bool can[] = {
        (Operands::producer != no_slot && rank_of<Operands> == declared.rank &&
         rules::unit_axes(shape_of<Operands>::extents) == rules::unit_axes(declared))...};
    for (int index = 0; index < int{sizeof...(Operands)}; ++index) {
      if (can[index]) return index;
    }
    return no_slot;
  }();
  static constexpr int producer = [] {
    const int own[] = {no_slot, Operands::producer...};
    return sum_of_first(producing_operand, Operands::program::slots...) +
           own[producing_operand + 1];
  }();

  pack<Operands...> operands;

  ETCH_INLINE explicit map(const Operands&... sources) : operands{{sources}...} {}

  [[nodiscard]] ETCH_INLINE const auto& producing_node() const {
    return get<producing_operand>(operands).producing_node();
  }

  [[nodiscard]] dims extents() const { return broadcast().extents; }
  [[nodiscard]] status check() const {
    return operands.apply([this](const auto&... each) {
      const rules::outcome all = broadcast();
      return first_fault({each.check()..., require(all.ok && fits(all.extents, declared))});
    });
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return operands.apply([&](const auto&... each) { return (each.reads(range) || ...); });
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    bind_each<Skip>(context, slots, std::make_integer_sequence<int, sizeof...(Operands)>{});
  }

 private:
  [[nodiscard]] rules::outcome broadcast() const {
    return operands.apply([](const auto&... each) { return broadcast_all(extents_of(each)...); });
  }

  template <int Position>
  static constexpr int first_slot = sum_of_first(Position, Operands::program::slots...);

  template <int Skip, class Context, class Slot, int... Index>
  ETCH_INLINE void bind_each(Context& context, Slot* slots,
                             std::integer_sequence<int, Index...> /*positions*/) const {
    (bind_stretched<(Skip != no_slot && Index == producing_operand ? Skip - first_slot<Index>
                                                                   : no_slot)>(
         get<Index>(operands), context, slots + first_slot<Index>, declared.rank),
     ...);
  }
};

// The element type of the first operand that has one; of the first literal if none does.
template <class First, class... Rest>
constexpr auto leading_element() {
  if constexpr (is_expression<First>) {
    return dtype_of<First>{};
  } else if constexpr ((is_expression<Rest> || ...)) {
    return leading_element<Rest...>();
  } else {
    return std::decay_t<First>{};
  }
}

template <class Operand>
struct literal_or_node {
  using value_type = Operand;
  using shape_type = shape<>;
};
template <class Operand>
using described =
    std::conditional_t<is_expression<Operand>, Operand, literal_or_node<std::decay_t<Operand>>>;

template <class T, class Operand>
inline constexpr bool agrees_with =
    !is_expression<Operand> || same_element<T, dtype_of<described<Operand>>>;
template <class T, class Operand>
inline constexpr bool literal_suits = is_float<T> || !is_float<std::decay_t<Operand>>;

// Each rule is a template of its own, so that the compiler prints the types or shapes at fault.
template <class... Types>
constexpr void mixed_element_types() {
  static_assert(sizeof...(Types) == 0,
                "etch: the operands have different element types, and ONNX never promotes; "
                "convert one with etch::cast<T>()");
}
template <class Element>
constexpr void floating_literal_with() {
  static_assert(sizeof(Element) == 0,
                "etch: a floating literal would lose its fraction in an integer tensor; write an "
                "integer, or convert the tensor with etch::cast<float>()");
}
template <class Function, class Element>
constexpr void not_defined_for() {
  static_assert(sizeof(Element) == 0, "etch: this function is not defined for this element type");
}
template <class... Shapes>
constexpr void cannot_broadcast() {
  static_assert(sizeof...(Shapes) == 0,
                "etch: these shapes do not broadcast; counted from the last axis, extents must be "
                "equal or 1");
}

// An operand as a node, where a literal takes the type T.
template <class T, class Operand>
ETCH_INLINE auto typed_node(Operand&& operand) {
  if constexpr (is_expression<Operand>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return scalar<T>(convert<T>(operand));
  }
}

template <class F, class T, class... Nodes>
ETCH_INLINE auto map_of_nodes(const Nodes&... nodes) {
  if constexpr (any_ill_formed<Nodes...>) {
    return ill_formed{};
  } else if constexpr (!broadcast_all(shape_of<Nodes>::extents...).ok) {
    cannot_broadcast<shape_of<Nodes>...>();
    return ill_formed{};
  } else {
    return map<F, typename F::template result<T>, Nodes...>(nodes...);
  }
}

template <class F, class T, class... Operands>
constexpr bool keeps_dtype_rules() {
  if constexpr (any_ill_formed<Operands...>) {
    return false;
  } else if constexpr (!(agrees_with<T, Operands> && ...)) {
    mixed_element_types<dtype_of<described<Operands>>...>();
    return false;
  } else if constexpr (!(literal_suits<T, Operands> && ...)) {
    floating_literal_with<T>();
    return false;
  } else if constexpr (!F::template accepts<T>) {
    not_defined_for<F, T>();
    return false;
  } else {
    return true;
  }
}

template <class F, class First, class... Rest>
ETCH_INLINE auto make_map(First&& first, Rest&&... rest) {
  if constexpr (F::conditions == 0) {
    using T = decltype(leading_element<First, Rest...>());
    if constexpr (keeps_dtype_rules<F, T, First, Rest...>()) {
      return map_of_nodes<F, T>(typed_node<T>(static_cast<First&&>(first)),
                                typed_node<T>(static_cast<Rest&&>(rest))...);
    } else {
      return ill_formed{};
    }
  } else {
    using T = decltype(leading_element<Rest...>());
    using condition = dtype_of<described<First>>;
    if constexpr (keeps_dtype_rules<fn::on_bools, condition, First>() &&
                  keeps_dtype_rules<F, T, Rest...>()) {
      return map_of_nodes<F, T>(typed_node<bool>(static_cast<First&&>(first)),
                                typed_node<T>(static_cast<Rest&&>(rest))...);
    } else {
      return ill_formed{};
    }
  }
}

}  // namespace etch::detail
