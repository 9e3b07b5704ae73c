// Evaluates an expression into a destination that does not overlap it. There are three ways: an
// operator writes straight to the destination, or it applies the element-wise rest of the
// expression to its results as an *epilogue*, or the statement is a plain element-wise loop.
#pragma once

#include "etch/expr/elementwise.hpp"

namespace etch::ETCH_BUILD::detail {

// An operator that is not element-wise. Assigned as it is, it writes straight to the destination;
// inside a larger expression it is computed once, into scratch. Operator supplies:
//   value_type, shape_type, order (of that scratch copy)
//   scratch(workers), extents(operands...), check(operands...)
//   compute(context, destination, operands...), or, to take an element-wise epilogue,
//   column_axis and produce(context, epilogue, operands...)
template <class Operator, class... Operands>
struct computed;

// An epilogue with its addresses: what a kernel hands its sums to. Columns are one axis of the
// result, and rows are all the others, counted in row-major order. The type holds no extent, so
// layers with equal epilogues share one kernel.
template <class Program, class Modes, class RowModes, int Slots, int Rank>
struct bound_epilogue {
  static constexpr int cost = Program::cost + (Modes::of[0] == access::strided ? fn::costly : 0) +
                              (Program::all_vectorised ? 0 : fn::costly);

  // Whether it only stores the sums.
  static constexpr bool is_plain = std::is_same_v<Program, load<typename Program::value_type>>;
  static constexpr bool is_short_but_for_strides =
      Program::cost < fn::costly && Program::all_vectorised;
  static constexpr bool gains_from_vectors = Program::gains_from_vectors;
  static constexpr bool gains_from_groups = Program::all_vectorised && !Program::converts_floats;

  loop_nest<Slots, Rank> nest;
  addresses<Slots> start;

  [[nodiscard]] ETCH_INLINE row_writer<Program, Modes> row(index_t index) const {
    addresses<Slots> at = start;
    ETCH_UNROLL
    for (int loop = Rank - 2; loop > 0; --loop) {
      at = at.advanced(nest.byte_stride[loop], index % nest.extent[loop]);
      index /= nest.extent[loop];
    }
    ETCH_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      if (RowModes::of[slot] != access::broadcast) at.of[slot] += nest.byte_stride[0][slot] * index;
    }
    return {at.of, nest.byte_stride[Rank - 1]};
  }
};

template <int Slots>
constexpr loop_plan<Slots> plan_epilogue(slot_layouts<Slots> layouts, const dims& extents,
                                         int accumulator, int column_axis) {
  layouts[static_cast<std::size_t>(accumulator)] = {};
  return plan_loops<Slots>(layouts, extents, row_major_order::of(extents.rank), only(column_axis));
}

// An operator may say that it `takes_last_axis` for its columns instead. Its epilogue
// then comes as this type.
template <class Epilogue>
struct along_last_axis : Epilogue {};
template <class Epilogue>
inline constexpr bool is_along_last_axis = false;
template <class Epilogue>
inline constexpr bool is_along_last_axis<along_last_axis<Epilogue>> = true;

template <class Destination, class Source>
struct with_epilogue {
  using shape_type = shape_of<Destination>;
  using bound_type = binding<shape_type, Destination, Source>;
  using producer_type = std::decay_t<decltype(std::declval<const Source&>().producing_node())>;
  static constexpr int accumulator = Source::producer + 1;

  template <bool IsTurned>
  static constexpr auto plan_for = plan_epilogue<bound_type::slots>(
      bound_type::layouts, shape_type::extents, accumulator,
      IsTurned ? shape_type::rank - 1 : producer_type::operator_type::column_axis);

  template <class Context>
  ETCH_INLINE static void run(Context& context, const bound_type& bound, const Source& source,
                              [[maybe_unused]] const dims& extents) {
    constexpr bool is_turned =
        producer_type::operator_type::template takes_last_axis<Destination,
                                                               typename Context::backend>;
    constexpr const auto& plan = plan_for<is_turned>;
    using epilogue_type =
        bound_epilogue<typename Source::program, modes_along<plan, plan.rank - 1, accumulator>,
                       modes_along<plan, 0>, bound_type::slots, plan.rank>;
    using given = std::conditional_t<is_turned, along_last_axis<epilogue_type>, epilogue_type>;
    if constexpr (shape_type::capacity > 0) {
      if (!shape_type::is_static && element_count(extents) == 0) return;
      source.producing_node().produce(
          context, given{epilogue_type{bound.template nest<plan>(extents), bound.start()}});
    }
  }
};

// Whether Source fills Destination with no broadcasting.
template <class Destination, class Source>
inline constexpr bool fills =
    rank_of<Destination> == rank_of<Source> &&
    rules::unit_axes(shape_of<Destination>::extents) == rules::unit_axes(shape_of<Source>::extents);

template <class Destination, class Source>
inline constexpr bool runs_directly = false;
template <class Destination, class Operator, class... Operands>
inline constexpr bool runs_directly<Destination, computed<Operator, Operands...>> =
    fills<Destination, computed<Operator, Operands...>> &&
    (Operator::column_axis < 0 ? Operator::template writes_to<Destination>
                               : Operator::template writes_directly<Destination>);

template <class Destination, class Source>
inline constexpr bool runs_as_epilogue =
    Source::producer != no_slot && fills<Destination, Source> &&
    !runs_directly<Destination, Source>;

template <class Destination, class Source>
constexpr index_t scratch_to_evaluate(int workers) {
  if constexpr (runs_as_epilogue<Destination, Source>) {
    using producer = typename with_epilogue<Destination, Source>::producer_type;
    using its = typename producer::operator_type;
    return Source::scratch(workers) - producer::scratch(workers) + its::scratch(workers) +
           its::epilogue_scratch(workers);
  } else if constexpr (runs_directly<Destination, Source>) {
    return Source::operator_type::scratch(workers);
  } else {
    return Source::scratch(workers);
  }
}

// The slot of Source that is not memory, since its operator takes the rest as an epilogue.
template <class Destination, class Source>
inline constexpr int fused_slot =
    runs_as_epilogue<Destination, Source> ? Source::producer : no_slot;

// `try_evaluate` in try_evaluate.hpp is the same with checks for overlap.
template <class Context, class Destination, class Source>
ETCH_INLINE void evaluate(Context& context, const Destination& destination, const Source& source) {
  if constexpr (runs_directly<Destination, Source>) {
    source.compute(context, destination);
  } else {
    const dims& extents = extents_of(destination);
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.template bind<fused_slot<Destination, Source>>(context, destination, source);
    if constexpr (runs_as_epilogue<Destination, Source>) {
      with_epilogue<Destination, Source>::run(context, bound, source, extents);
    } else {
      elementwise<typename Context::backend, Destination, Source>::run(context, bound, extents);
    }
  }
}

}  // namespace etch::ETCH_BUILD::detail
