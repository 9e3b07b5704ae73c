// The loops of a *pass*: a computation along some axes, such as a sum or a softmax, that is
// repeated at every position of the other axes. The elements of one repetition are a *line*.
//
// Vectors lie along whichever axis is innermost in memory. If that is an axis of the pass, the line
// runs *lengthwise* and the lanes are combined at its end. Otherwise it runs *crosswise*, and each
// lane is a line of its own.
#pragma once

#include "etch/expr/cascade.hpp"
#include "etch/expr/views.hpp"

namespace etch::ETCH_BUILD::detail {

// What a pass sees: one line, or several side by side. A `step` is a position on it, where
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
    simd::scatter(at.template as<T>(0) + column * stride, stride, value, count);
  }
};

// What is known beforehand about the lines, which spares work and code. IsShort says that a sum
// needs no cascade, and WholeVectors that no vector is partial.
template <bool IsShort, bool WholeVectors>
struct line_form {
  template <class V, class Body>
  ETCH_INLINE static void for_each_vector(index_t length, Body body) {
    if constexpr (WholeVectors) {
      for (index_t column = 0; column < length; column += simd::lanes<V>)
        body(column, simd::whole{});
    } else {
      simd::for_each_vector<V>(length, body);
    }
  }
  template <class Sums, class AddTerms>
  ETCH_INLINE static void add_row(Sums& sums, index_t length, index_t width, AddTerms add_terms) {
    if constexpr (IsShort) return add_terms(0, length);
    sums.add_row(length, width, add_terms);
  }
  template <class Sums>
  ETCH_INLINE static auto total(const Sums& sums) {
    return IsShort ? sums.block() : sums.total();
  }
};

template <class V, class Form, class Modes, int Slots, int Rank, int Outer>
struct lengthwise_line {
  using value = V;
  template <class Count>
  using step = line_step<V, Modes, Slots, Count>;

  const loop_nest<Slots, Rank>& nest;
  addresses<Slots> start;

  template <class Body>
  ETCH_INLINE void each(Body body) const {
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      Form::template for_each_vector<V>(
          nest.extent[Rank - 1], [&](index_t column, auto count) ETCH_LAMBDA {
            body(step<decltype(count)>{at, nest.byte_stride[Rank - 1], column, count});
          });
    });
  }

  // Combines `term(step)` over the line with F. Every lane of the result holds the answer.
  template <class F, class Term>
  ETCH_INLINE V reduce(V identity, Term term) const {
    constexpr index_t lanes = simd::lanes<V>;
    const index_t* const strides = nest.byte_stride[Rank - 1];
    accumulators<F, V> sums(identity);
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      Form::add_row(sums, nest.extent[Rank - 1], lanes, [&](index_t done, index_t end) ETCH_LAMBDA {
        constexpr int parts = accumulators<F, V>::count;
        // A trip costs grouped floats as much as three additions, so they take twice as many.
        constexpr int in_trip = simd::has_quick_parts<V> || lanes == 1 ? parts : 2 * parts;
        const auto trips = static_cast<std::size_t>(end - done) / (in_trip * lanes);
        const index_t rest = done + static_cast<index_t>(trips) * in_trip * lanes;
        for (; done < rest; done += in_trip * lanes) {
          ETCH_UNROLL
          for (int each = 0; each < in_trip; ++each)
            sums.add(each % parts, term(step<simd::whole>{at, strides, done + each * lanes, {}}));
        }
        Form::template for_each_vector<V>(end - rest, [&](index_t column, auto count) ETCH_LAMBDA {
          const V terms = term(step<decltype(count)>{at, strides, rest + column, count});
          sums.add(0, simd::keep_first(terms, count, identity));
        });
      });
    });
    const V all = Form::total(sums);
    return V(simd::fold(all, [](auto a, auto b) ETCH_LAMBDA { return F::apply(a, b); }));
  }

  // Stores one value for the whole line.
  template <class T>
  ETCH_INLINE void finish(V result) const {
    *start.template as<T>(0) = simd::fold(result, [](auto a, auto /*b*/) ETCH_LAMBDA { return a; });
  }
};

template <class V, class Form, class Modes, int Slots, int Rank, int Outer, class Count>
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
    accumulators<F, V> sums(identity);
    nest.template for_each<Outer, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
      const auto term_at = [&](index_t position) ETCH_LAMBDA {
        return term(step_at(at.advanced(nest.byte_stride[Rank - 1], position)));
      };
      Form::add_row(sums, nest.extent[Rank - 1], 1, [&](index_t done, index_t end) ETCH_LAMBDA {
        constexpr int parts = accumulators<F, V>::count;
        for (; done + parts <= end; done += parts) {
          ETCH_UNROLL
          for (int part = 0; part < parts; ++part) sums.add(part, term_at(done + part));
        }
        for (; done < end; ++done) sums.add(0, term_at(done));
      });
    });
    return Form::total(sums);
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

// A pass may have a way of its own to cross a whole row of lines: see `reduction_pass`.
template <class Pass, class = void>
inline constexpr bool streams_rows = false;
template <class Pass>
inline constexpr bool streams_rows<Pass, std::enable_if_t<Pass::streams_rows>> = true;

// A pass says if it does little with each element, and so gains from grouped floats.
template <class Pass, class = void>
inline constexpr bool is_light = false;
template <class Pass>
inline constexpr bool is_light<Pass, std::enable_if_t<Pass::is_light>> = true;

// The loops of a pass, which all shapes share. The first Outer loops go from line to line.
template <class V, class Form, class Pass, class Modes, bool Lengthwise, int Outer, bool HasCaches>
struct line_kernel {
  Pass pass;

  template <int Slots, int Rank>
  ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                const addresses<Slots>& start) const {
    // Local copies, so that the compiler knows that stores cannot change them.
    const loop_nest<Slots, Rank> nest = loops;
    const Pass local = pass;
    nest.template for_each<0, Outer - (Lengthwise ? 0 : 1)>(
        addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
          if constexpr (Lengthwise) {
            local(lengthwise_line<V, Form, Modes, Slots, Rank, Outer>{nest, at});
          } else if constexpr (HasCaches && streams_rows<Pass> && !Modes::any_strided) {
            local.template stream<V, Modes, Outer>(nest, at);
          } else {
            Form::template for_each_vector<V>(
                nest.extent[Outer - 1], [&](index_t column, auto count) ETCH_LAMBDA {
                  local(crosswise_lines<V, Form, Modes, Slots, Rank, Outer, decltype(count)>{
                      nest, at, column, count});
                });
          }
        });
  }
};

// The slot with the most axes decides the order of the loops.
constexpr dims loop_order(const node_form& source) {
  int most = -1;
  dims order;
  for (int slot = 0; slot < source.slots; ++slot) {
    int moving = 0;
    for (const index_t stride : source.layouts[slot].strides) moving += stride != 0 ? 1 : 0;
    if (moving > most) order = rules::memory_order(source.layouts[slot]);
    most = moving > most ? moving : most;
  }
  return order;
}

// Many lines that are much shorter than a vector do better side by side, even from strided memory.
constexpr bool runs_lengthwise(const dims& extents, const dims& order, axis_set axes) {
  const bool crowded = element_count(rules::reduce(extents, ~axes)) <= 4 &&
                       element_count(rules::reduce(extents, axes)) >= 16;
  return order.rank == 0 || (contains(axes, order[order.rank - 1]) && !crowded);
}

// The number of elements along `axes`.
constexpr index_t count_along(const dims& extents, axis_set axes) {
  return element_count(rules::reduce(extents, ~axes));
}

// The vector in which a reduction of Program can go.
template <class Backend, class Program, class Modes,
          class Integers = integer_vector_for<Backend, Program>>
using line_vector =
    std::conditional_t<simd::is_int_vector<Integers> && !Modes::any_strided &&
                           !std::is_same_v<typename Program::value_type, bool> &&
                           Backend::integers::lanes::takes(fn::lane_work::general, 1),
                       Integers, simd::vector_of<Backend, typename Program::value_type>>;

// Passes along Axes of Source. Slot 0 is the destination, and Source's slots come next.
template <axis_set Axes, class Destination, class Source, class... Others>
struct lines {
  using shape_type = shape_of<Source>;
  using bound_type = binding<shape_type, Destination, Source, Others...>;

  static constexpr dims order = loop_order(form_of<Source>);
  static constexpr auto plan =
      plan_loops<bound_type::slots>(bound_type::layouts, shape_type::extents, order, Axes);
  static constexpr bool lengthwise = runs_lengthwise(shape_type::extents, order, Axes);

  template <class T, class Context, class Pass>
  ETCH_INLINE static void run(Context& context, const Pass& pass, const Destination& destination,
                              const Source& source, const Others&... others) {
    using backend = typename Context::backend;
    constexpr int along_vectors = (lengthwise ? plan.rank : plan.outer_rank) - 1;
    using modes = modes_along<plan, along_vectors>;
    using program = typename Source::program;
    constexpr index_t across = plan.extent(shape_type::extents, along_vectors);
    // A core with caches shares one kernel between all sizes, since it hides what they would spare.
    constexpr bool knows_sizes =
        !backend::has_caches && !bound_type::dynamic && backend::workers == 1;
    constexpr bool groups = is_light<Pass> && program::all_vectorised && program::cost <= 4 &&
                            !modes::any_strided && !spares_code &&
                            (bound_of(across) >= 32 || (knows_sizes && across % 4 == 0));
    using plain =
        std::conditional_t<groups, simd::row_vector_of<backend, T>, simd::vector_of<backend, T>>;
    using V = std::conditional_t<is_float<T> ||
                                     !simd::has_quick_parts<line_vector<backend, program, modes>>,
                                 plain, line_vector<backend, program, modes>>;
    using form = line_form<knows_sizes && count_along(shape_type::extents, Axes) <= cascade_block,
                           knows_sizes && across % simd::lanes<V> == 0>;
    const line_kernel<V, form, Pass, modes, lengthwise, plan.outer_rank, backend::has_caches>
        kernel{pass};
    run_kernel(context, kernel, lengthwise ? 1 : split_granule, destination, source, others...);
  }

  // Workers take multiples of `granule` lines.
  template <class Context, class Kernel>
  ETCH_INLINE static void run_kernel(Context& context, const Kernel& kernel,
                                     [[maybe_unused]] index_t granule,
                                     const Destination& destination, const Source& source,
                                     const Others&... others) {
    bound_type bound;
    bound.bind(context, destination, source, others...);
    const auto& nest = bound.template nest<plan>(extents_of(source));
    if constexpr (Context::backend::workers > 1) {
      // It goes over its elements more than once.
      run_split<plan.outer_rank>(context, nest, bound.start(), Source::program::cost + 4, granule,
                                 kernel);
    } else {
      kernel(nest, bound.start());
    }
  }
};

template <axis_set Axes, class Node>
ETCH_INLINE index_t line_length([[maybe_unused]] const Node& source) {
  if constexpr (Node::shape_type::is_static) {
    return std::integral_constant<index_t, count_along(Node::shape_type::extents, Axes)>::value;
  } else {
    return count_along(source.extents(), Axes);
  }
}

}  // namespace etch::ETCH_BUILD::detail
