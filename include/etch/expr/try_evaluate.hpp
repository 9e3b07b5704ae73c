// Evaluates an expression into a destination that may overlap its operands, as in `a =
// transpose(a)`. A harmless overlap costs only the test. An element-wise statement with a harmful
// one goes through a temporary on the stack, or is reordered by in_place.hpp if that would be too
// large.
#pragma once

#include "etch/expr/evaluate.hpp"
#include "etch/expr/in_place.hpp"

namespace etch::ETCH_BUILD::detail {

// Runs a statement's usual kernel into `temporary`, and then copies that to the destination.
template <class T, class Kernel, int Slots, int Rank>
ETCH_NOINLINE void run_through(T* temporary, loop_nest<Slots, Rank> nest, addresses<Slots> start) {
  const addresses<2> ends{{start.of[0], untyped(temporary)}};
  loop_nest<2, Rank> back;
  index_t stride = sizeof(T);
  for (int loop = Rank - 1; loop >= 0; stride *= nest.extent[loop--]) {
    back.extent[loop] = nest.extent[loop];
    back.byte_stride[loop][0] = nest.byte_stride[loop][0];
    back.byte_stride[loop][1] = nest.byte_stride[loop][0] = stride;
  }
  start.of[0] = ends.of[1];
  Kernel{}(nest, start);
  run_shared_rows<float, load<T>, accesses<access::strided, access::contiguous>, any_length>(back,
                                                                                             ends);
}

template <class T, index_t Capacity, class Kernel, int Slots, int Rank>
ETCH_NOINLINE void run_through_stack(const loop_nest<Slots, Rank>& nest,
                                     const addresses<Slots>& start) {
  T temporary[max_of(Capacity, 1)];
  run_through<T, Kernel>(temporary, nest, start);
}

template <class Context, class Destination>
ETCH_INLINE address_range range_written(Context& context, const Destination& destination) {
  binding<shape_of<Destination>, Destination> bound;
  bound.bind(context, destination);
  return footprints_of(bound, extents_of(destination)).written(bound.start());
}

// Whether an operator that writes straight to `destination` would overwrite its own operands.
template <class Context, class Destination, class Source>
ETCH_INLINE bool overwrites_operands(Context& context, const Destination& destination,
                                     const Source& source) {
  using first = std::decay_t<decltype(get<0>(source.operands))>;
  if constexpr (Source::operator_type::works_in_place && first::scratch(1) == 0) {
    binding<shape_of<Destination>, Destination, first> bound;
    bound.bind(context, destination, get<0>(source.operands));
    const dims& extents = extents_of(destination);
    const auto& touched = footprints_of(bound, extents);
    return source.operands.apply([&](const auto& /*first*/, const auto&... rest) ETCH_LAMBDA {
      return (touched.clash(bound.start()) || ... || rest.reads(touched.written(bound.start())));
    });
  } else {
    return source.reads(range_written(context, destination));
  }
}

// Whether an overlap can be dealt with by `run_through_stack`, without computing nested operators
// again.
template <class Destination, class Source>
inline constexpr bool buffers_itself =
    !runs_directly<Destination, Source> && !runs_as_epilogue<Destination, Source> &&
    Source::scratch(1) + scratch_for<dtype_of<Source>>(shape_of<Destination>::capacity) <=
        stack_scratch_limit;

// Returns false, having written nothing, for an overlap that it cannot deal with.
template <bool MayAlias = true, class Context, class Destination, class Source>
ETCH_INLINE bool try_evaluate(Context& context, const Destination& destination,
                              const Source& source) {
  if constexpr (!MayAlias) {
    evaluate(context, destination, source);
  } else if constexpr (runs_directly<Destination, Source>) {
    if (overwrites_operands(context, destination, source)) {
      using its = typename Source::operator_type;
      if constexpr (its::places_operands && Source::scratch(1) > stack_scratch_limit) {
        return source.operands.apply([&](const auto&... each) ETCH_LAMBDA {
          return its::compute_guarded(context, destination, each...);
        });
      } else {
        return false;
      }
    }
    source.compute(context, destination);
  } else {
    using backend = typename Context::backend;
    const dims& extents = extents_of(destination);
    binding<shape_of<Destination>, Destination, Source> bound;
    bound.template bind<fused_slot<Destination, Source>>(context, destination, source);
    const auto& touched = footprints_of(bound, extents);
    if constexpr (runs_as_epilogue<Destination, Source>) {
      if (touched.template clash<Source::producer + 1>(bound.start())) return false;
      if (source.producing_node().reads(touched.written(bound.start()))) return false;
      with_epilogue<Destination, Source>::run(context, bound, source, extents);
    } else {
      using loops = elementwise<backend, Destination, Source>;
      if (touched.clash(bound.start())) {
        if constexpr (buffers_itself<Destination, Source>) {
          run_through_stack<dtype_of<Source>, shape_of<Destination>::capacity,
                            typename loops::kernel>(bound.template nest<loops::plan>(extents),
                                                    bound.start());
          return true;
        } else {
          return elementwise_in_place<backend, Destination, Source>::run(bound, extents);
        }
      }
      loops::run(context, bound, extents);
    }
  }
  return true;
}

}  // namespace etch::ETCH_BUILD::detail
