// Evaluates an expression into a destination that is known not to clash with it.
#pragma once

#include "etch/expr/loops.hpp"
#include "etch/simd/portable.hpp"

namespace etch::detail {

// An operator that is not element-wise. Assigned as it is, it writes straight to the destination;
// inside a larger expression it is computed once, into scratch. Operator supplies:
//   value_type, shape_type, order (of that scratch copy)
//   scratch(workers), extents(operands...), check(operands...)
//   compute(context, destination, operands...), or, to take an element-wise epilogue,
//   column_axis and produce(context, sink, operands...)
template <class Operator, class... Operands>
struct computed;

template <class Node>
inline constexpr bool is_computed = false;
template <class Operator, class... Operands>
inline constexpr bool is_computed<computed<Operator, Operands...>> = true;

template <class Backend, class Program, class Modes, int Slots, int Rank>
ETCH_INLINE void run_loops(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start) {
  using V = std::conditional_t<Program::gains_from_vectors, typename Backend::floats, float>;
  nest.template for_each<0, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
    const row_writer<Program, Modes> row(at.of, nest.byte_stride[Rank - 1]);
    simd::for_each_vector<V>(nest.extent[Rank - 1], [&](index_t column, auto count) ETCH_LAMBDA {
      row.template write<V>(column, count, no_accumulator{});
    });
  });
}

// One copy serves every statement with this program and bounded extents.
template <class Backend, class Program, class Modes, int Slots, int Rank>
ETCH_NOINLINE void run_shared_loops(loop_nest<Slots, Rank> nest, addresses<Slots> start) {
  for (const index_t extent : nest.extent) {
    if (extent == 0) return;
  }
  run_loops<Backend, Program, Modes>(nest, start);
}

template <class Destination, class Source>
struct elementwise {
  using shape_type = shape_of<Destination>;
  using bound_type = binding<shape_type, Destination, Source>;
  static constexpr auto plan = plan_loops<bound_type::slots>(
      bound_type::layouts, shape_type::extents, rules::memory_order(Destination::layouts[0]), ~0U);

  template <class Backend>
  ETCH_INLINE static void run(const bound_type& bound, const dims& extents) {
    using modes = modes_along<plan, plan.rank - 1>;
    using program = typename Source::program;
    if constexpr (bound_type::dynamic) {
      run_shared_loops<Backend, program, modes>(bound.template nest<plan>(extents), bound.start());
    } else if constexpr (shape_type::capacity > 0) {
      run_loops<Backend, program, modes>(bound.template nest<plan>(extents), bound.start());
    }
  }
};

// Where a kernel puts its sums. Columns are one axis of the result and rows are all the others,
// counted in row-major order. The type holds no extent, so equal epilogues share one kernel.
template <class Program, class Modes, class RowModes, int Slots, int Rank>
struct sink {
  static constexpr int cost = Program::cost + (Modes::of[0] == access::strided ? fn::costly : 0) +
                              (Program::all_vectorised ? 0 : fn::costly);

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

template <class Destination, class Source>
struct with_epilogue {
  using shape_type = shape_of<Destination>;
  using bound_type = binding<shape_type, Destination, Source>;
  using producer_type = std::decay_t<decltype(std::declval<const Source&>().producing_node())>;
  static constexpr int accumulator = Source::producer + 1;

  static constexpr auto plan = [] {
    auto layouts = bound_type::layouts;
    layouts[accumulator] = {};
    return plan_loops<bound_type::slots>(layouts, shape_type::extents,
                                         row_major_order::of(shape_type::rank),
                                         only(producer_type::operator_type::column_axis));
  }();

  template <class Context>
  ETCH_INLINE static void run(Context& context, const bound_type& bound, const Source& source,
                              const dims& extents) {
    using sink_type = sink<typename Source::program, modes_along<plan, plan.rank - 1, accumulator>,
                           modes_along<plan, 0>, bound_type::slots, plan.rank>;
    if (element_count(extents) == 0) return;
    source.producing_node().produce(context,
                                    sink_type{bound.template nest<plan>(extents), bound.start()});
  }
};

// Whether Source fills Destination without being stretched.
template <class Destination, class Source>
inline constexpr bool fills =
    rank_of<Destination> == rank_of<Source> &&
    rules::unit_axes(shape_of<Destination>::extents) == rules::unit_axes(shape_of<Source>::extents);

template <class Destination, class Source>
inline constexpr bool runs_as_epilogue = Source::producer != no_slot && fills<Destination, Source>;

template <class Destination, class Source>
inline constexpr bool runs_directly =
    is_computed<Source> && Source::producer == no_slot && fills<Destination, Source>;

template <class Destination, class Source>
constexpr index_t scratch_to_evaluate(int workers) {
  if constexpr (runs_as_epilogue<Destination, Source>) {
    return Source::scratch(workers) -
           with_epilogue<Destination, Source>::producer_type::result_bytes;
  } else if constexpr (runs_directly<Destination, Source>) {
    return Source::scratch(workers) - Source::result_bytes;
  } else {
    return Source::scratch(workers);
  }
}

template <class Context, class Destination, class Source>
ETCH_INLINE void evaluate(Context& context, const Destination& destination, const Source& source) {
  if constexpr (runs_directly<Destination, Source>) {
    source.compute(context, destination);
  } else if constexpr (runs_as_epilogue<Destination, Source>) {
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.template bind<Source::producer>(context, destination, source);
    with_epilogue<Destination, Source>::run(context, bound, source, extents_of(destination));
  } else {
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.bind(context, destination, source);
    elementwise<Destination, Source>::template run<typename Context::backend>(
        bound, extents_of(destination));
  }
}

}  // namespace etch::detail
