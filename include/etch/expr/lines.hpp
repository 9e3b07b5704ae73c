// Runs a computation that sweeps along some axes, such as a sum or a softmax, at every position of
// the other axes. Vectors lie along whichever axis is innermost in memory: along the sweep, where
// their lanes are folded at the end, or across it, where each lane is a line of its own.
#pragma once

#include "etch/expr/views.hpp"

namespace etch::detail {

// What a sweep sees: one line, or several side by side. A `step` is a position on it, where
// `step.read<Program, First>()` gives the program at slot First and `step.write(v)` sets slot 0.
template <class V, class Modes, int Slots, class Count>
struct line_step {
  const addresses<Slots>& at;
  const index_t* byte_strides;
  index_t column;
  Count count;

  template <class Program, int First>
  [[nodiscard]] ETCH_INLINE V read() const {
    return detail::read<V>(cursor<Program, First, Modes>(at.of, byte_strides), column, count);
  }

  template <class T>
  ETCH_INLINE void write(V value) const {
    const index_t stride =
        Modes::of[0] == access::strided ? byte_strides[0] / index_t{sizeof(T)} : 1;
    simd::scatter(static_cast<T*>(static_cast<void*>(at.of[0])) + column * stride, stride, value,
                  count);
  }
};

// Independent accumulators hide the latency of addition.
inline constexpr int sweep_unroll = 4;

template <class V, class Modes, int Slots, int Rank, int Outer>
struct lengthwise_line {
  using value = V;
  template <class Count>
  using step = line_step<V, Modes, Slots, Count>;

  const loop_nest<Slots, Rank>& nest;
  addresses<Slots> start;

  template <class Body>
  ETCH_INLINE void each(Body body) const {
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      simd::for_each_vector<V>(nest.extent[Rank - 1], [&](index_t column, auto count) ETCH_LAMBDA {
        body(step<decltype(count)>{at, nest.byte_stride[Rank - 1], column, count});
      });
    });
  }

  // Combines `term(step)` over the line with F. Every lane of the result holds the answer.
  template <class F, class Term>
  ETCH_INLINE V reduce(V identity, Term term) const {
    constexpr index_t lanes = simd::lanes<V>;
    const index_t length = nest.extent[Rank - 1];
    const index_t* const strides = nest.byte_stride[Rank - 1];
    V sums[sweep_unroll] = {identity, identity, identity, identity};
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      index_t done = 0;
      for (; done + sweep_unroll * lanes <= length; done += sweep_unroll * lanes) {
        ETCH_UNROLL
        for (int part = 0; part < sweep_unroll; ++part) {
          const step<simd::whole> here{at, strides, done + part * lanes, {}};
          sums[part] = F::apply(sums[part], term(here));
        }
      }
      simd::for_each_vector<V>(length - done, [&](index_t column, auto count) ETCH_LAMBDA {
        const V terms = term(step<decltype(count)>{at, strides, done + column, count});
        sums[0] = F::apply(sums[0], simd::keep_first(terms, count, identity));
      });
    });
    const V all = F::apply(F::apply(sums[0], sums[1]), F::apply(sums[2], sums[3]));
    return V(simd::fold(all, [](auto a, auto b) ETCH_LAMBDA { return F::apply(a, b); }));
  }

  // Stores one value for the whole line.
  template <class T>
  ETCH_INLINE void finish(V result) const {
    *static_cast<T*>(static_cast<void*>(start.of[0])) =
        simd::fold(result, [](auto a, auto /*b*/) ETCH_LAMBDA { return a; });
  }
};

template <class V, class Modes, int Slots, int Rank, int Outer, class Count>
struct crosswise_lines {
  using value = V;
  using step = line_step<V, Modes, Slots, Count>;

  const loop_nest<Slots, Rank>& nest;
  addresses<Slots> start;
  index_t column;
  Count count;

  template <class Body>
  ETCH_INLINE void each(Body body) const {
    nest.template for_each<Outer, Rank>(
        start, [&](const addresses<Slots>& at) ETCH_LAMBDA { body(step_at(at)); });
  }

  template <class F, class Term>
  ETCH_INLINE V reduce(V identity, Term term) const {
    const index_t length = nest.extent[Rank - 1];
    V sums[sweep_unroll] = {identity, identity, identity, identity};
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      const auto term_at = [&](index_t position) ETCH_LAMBDA {
        return term(step_at(at.advanced(nest.byte_stride[Rank - 1], position)));
      };
      index_t done = 0;
      for (; done + sweep_unroll <= length; done += sweep_unroll) {
        ETCH_UNROLL
        for (int part = 0; part < sweep_unroll; ++part) {
          sums[part] = F::apply(sums[part], term_at(done + part));
        }
      }
      for (; done < length; ++done) sums[0] = F::apply(sums[0], term_at(done));
    });
    return F::apply(F::apply(sums[0], sums[1]), F::apply(sums[2], sums[3]));
  }

  template <class T>
  ETCH_INLINE void finish(V result) const {
    step_at(start).template write<T>(result);
  }

 private:
  [[nodiscard]] ETCH_INLINE step step_at(const addresses<Slots>& at) const {
    return {at, nest.byte_stride[Outer - 1], column, count};
  }
};

template <class V, class Sweep, class Modes, bool Lengthwise, int Outer, int Slots, int Rank>
ETCH_INLINE void run_sweep(const Sweep& sweep, const loop_nest<Slots, Rank>& nest,
                           const addresses<Slots>& start) {
  nest.template for_each<0, Outer - (Lengthwise ? 0 : 1)>(
      start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
        if constexpr (Lengthwise) {
          sweep(lengthwise_line<V, Modes, Slots, Rank, Outer>{nest, at});
        } else {
          simd::for_each_vector<V>(
              nest.extent[Outer - 1], [&](index_t column, auto count) ETCH_LAMBDA {
                sweep(crosswise_lines<V, Modes, Slots, Rank, Outer, decltype(count)>{
                    nest, at, column, count});
              });
        }
      });
}

template <class V, class Sweep, class Modes, bool Lengthwise, int Outer, int Slots, int Rank>
ETCH_NOINLINE void run_shared_sweep(Sweep sweep, loop_nest<Slots, Rank> nest,
                                    addresses<Slots> start) {
  run_sweep<V, Sweep, Modes, Lengthwise, Outer>(sweep, nest, start);
}

// Sweeps along Axes of Source. Slot 0 is the destination, and Source's slots come next.
template <axis_set Axes, class Destination, class Source, class... Others>
struct lines {
  using shape_type = shape_of<Source>;
  using bound_type = binding<shape_type, Destination, Source, Others...>;

  // The slot with the most axes decides the order of the loops.
  static constexpr dims order = [] {
    const slot_layout* fullest = &Source::layouts[0];
    const auto moving = [](const slot_layout& each) {
      int count = 0;
      for (const index_t stride : each.strides) count += stride != 0 ? 1 : 0;
      return count;
    };
    for (const slot_layout& each : Source::layouts) {
      if (moving(each) > moving(*fullest)) fullest = &each;
    }
    return rules::memory_order(*fullest);
  }();
  static constexpr auto plan =
      plan_loops<bound_type::slots>(bound_type::layouts, shape_type::extents, order, Axes);
  static constexpr bool lengthwise = order.rank == 0 || contains(Axes, order[order.rank - 1]);

  template <class T, class Context, class Sweep>
  ETCH_INLINE static void run(Context& context, const Sweep& sweep, const Destination& destination,
                              const Source& source, const Others&... others) {
    using V = std::conditional_t<Source::program::gains_from_vectors,
                                 simd::vector_of<typename Context::backend, T>, T>;
    using modes = modes_along<plan, (lengthwise ? plan.rank : plan.outer_rank) - 1>;
    bound_type bound;
    bound.bind(context, destination, source, others...);
    const auto& nest = bound.template nest<plan>(extents_of(source));
    if constexpr (bound_type::dynamic) {
      run_shared_sweep<V, Sweep, modes, lengthwise, plan.outer_rank>(sweep, nest, bound.start());
    } else {
      run_sweep<V, Sweep, modes, lengthwise, plan.outer_rank>(sweep, nest, bound.start());
    }
  }
};

// The number of elements along `axes`.
constexpr index_t count_along(const dims& extents, axis_set axes) {
  return element_count(rules::reduce(extents, ~axes));
}

}  // namespace etch::detail
