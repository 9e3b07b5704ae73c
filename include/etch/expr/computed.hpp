// `computed`, the node for every operator that is not element-wise, and the helpers with which such
// an operator gets its operands into memory.
#pragma once

#include "etch/expr/evaluate.hpp"

namespace etch::ETCH_BUILD::detail {

// The optional members of an operator, with their defaults. evaluate.hpp lists the required ones.
struct operator_defaults {
  using order = row_major_order;
  static constexpr int column_axis = -1;
  // Whether the destination may be the very memory of the first operand.
  static constexpr bool works_in_place = false;
  // Whether it only evaluates its operands into parts of the destination, as concat does. It then
  // has `compute_guarded`, for a destination that overlaps them, which may give up as
  // `try_evaluate` does.
  static constexpr bool places_operands = false;
  // Whether the destination may start where the first operand does, whatever their shapes, because
  // each input is read before it is overwritten.
  template <class Destination>
  static constexpr bool keeps_ahead_of_writes = false;
  // Whether `compute` can write to this destination. If not, it goes through scratch.
  template <class Destination>
  static constexpr bool writes_to = true;
  // Whether it has `compute_unrolled`: see expr/unrolled.hpp.
  static constexpr bool unrolls = false;
  // For one that takes epilogues: whether `compute` has a faster way when there is none, and the
  // further scratch that it needs when there is one.
  template <class Destination>
  static constexpr bool writes_directly = false;
  static constexpr index_t epilogue_scratch(int /*workers*/) { return 0; }
  template <class Destination, class Backend>
  static constexpr bool takes_last_axis = false;

  template <class... Operands>
  static constexpr status check(const Operands&... /*operands*/) {
    return status::ok;
  }
};

template <class Operator>
struct operator_check {
  template <class... Nodes>
  ETCH_INLINE status operator()(const Nodes&... nodes) const {
    return Operator::check(nodes...);
  }
};

// For products of tiny matrices, copying the node through the stack would take as long as computing
// it.
template <class Base>
struct copied_by_members : Base, by_members {};

template <class Operator, class... Operands>
struct computed : std::conditional_t<Operator::unrolls,
                                     copied_by_members<node<computed<Operator, Operands...>>>,
                                     node<computed<Operator, Operands...>>> {
  using operator_type = Operator;
  using value_type = typename Operator::value_type;
  using shape_type = typename Operator::shape_type;
  using program = load<value_type>;
  using result_type = stored<basic_view<value_type, shape_type, typename Operator::order>>;
  static constexpr slot_layouts<1> layouts = result_type::layouts;
  static constexpr bool dynamic = (Operands::dynamic || ... || !shape_type::is_static);
  static constexpr int producer = Operator::column_axis < 0 ? no_slot : 0;
  static constexpr index_t result_bytes = scratch_for<value_type>(shape_type::capacity);
  static constexpr index_t scratch(int workers) {
    return result_bytes + Operator::scratch(workers) +
           (Operator::template writes_directly<result_type> ? 0
                                                            : Operator::epilogue_scratch(workers));
  }

  pack<Operands...> operands;

  ETCH_INLINE explicit computed(const Operands&... sources) : operands{{sources}...} {}

  [[nodiscard]] const computed& producing_node() const { return *this; }

  [[nodiscard]] dims extents() const {
    return operands.apply([](const auto&... each) { return Operator::extents(each...); });
  }
  [[nodiscard]] ETCH_INLINE status check() const {
    status outcome = operands.apply(first_fault_of{});
    if (outcome == status::ok) outcome = operands.apply(operator_check<Operator>{});
    if constexpr (!shape_type::is_static) {
      if (outcome == status::ok) outcome = require(fits(extents(), shape_type::extents));
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return operands.apply([&](const auto&... each) { return (each.reads(range) || ...); });
  }

  template <class Context, class Destination>
  ETCH_INLINE void compute(Context& context, const Destination& destination) const {
    operands.apply([&](const auto&... each)
                       ETCH_LAMBDA { Operator::compute(context, destination, each...); });
  }

  template <class Context, class Epilogue>
  ETCH_INLINE void produce(Context& context, const Epilogue& epilogue) const {
    operands.apply([&](const auto&... each)
                       ETCH_LAMBDA { Operator::produce(context, epilogue, each...); });
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind([[maybe_unused]] Context& context, [[maybe_unused]] Slot* slots) const {
    if constexpr (Skip == no_slot) {
      value_type* const elements = context.template take<value_type>(shape_type::capacity);
      const result_type result(
          view_over<shape_type, typename Operator::order>(elements, extents_of(*this)));
      evaluate(context, result, *this);
      result.template bind<no_slot>(context, slots);
    }
  }
};

// The operator that only evaluates its operand into scratch.
template <class Source, class Order>
struct copy_operator : operator_defaults {
  using value_type = dtype_of<Source>;
  using shape_type = shape_of<Source>;
  using order = Order;
  static constexpr index_t scratch(int workers) {
    return scratch_to_evaluate<stored<basic_view<value_type, shape_type, Order>>, Source>(workers);
  }
  static dims extents(const Source& source) { return extents_of(source); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    evaluate(context, destination, source);
  }
};

template <class Order = row_major_order, class Source>
ETCH_INLINE auto copied(const Source& source) {
  return computed<copy_operator<Source, Order>, Source>(source);
}

template <class Node>
inline constexpr bool is_in_memory = std::is_same_v<typename Node::program, load<dtype_of<Node>>>;

// The operand as one strided block of memory, for a kernel that reads elements more than once.
template <class Order = row_major_order, class Operand>
ETCH_INLINE auto in_memory(Operand&& operand) {
  if constexpr (is_in_memory<node_of<Operand>>) {
    return as_node(static_cast<Operand&&>(operand));
  } else {
    return copied<Order>(as_node(static_cast<Operand&&>(operand)));
  }
}

// A tensor in memory as kernels take it: a pointer, extents and strides.
template <class T>
struct strided {
  T* data;
  dims extents;
  dims strides;
};

template <class T, class Node, class Context>
ETCH_INLINE strided<T> locate(Context& context, const Node& source) {
  slot<Node::dynamic> bound;
  source.template bind<no_slot>(context, &bound);
  T* const data = static_cast<T*>(static_cast<void*>(bound.address));
  if constexpr (Node::dynamic) {
    return {data, extents_of(source), bound.strides};
  } else {
    return {data, extents_of(source), Node::layouts[0].strides};
  }
}

}  // namespace etch::ETCH_BUILD::detail
