// Hand-written statements with products of tiny matrices, as in a Kalman filter. They are inlined
// and unrolled whole, so that the compiler can keep the parts in registers. Each step reads all of
// its operands before it writes, and so needs no test for aliasing.
#pragma once

#include "etch/expr/index_maps.hpp"
#include "etch/expr/map.hpp"

namespace etch::ETCH_BUILD::detail {

// The longest axis of such a matrix. A core with no cache has too little flash for that.
inline constexpr index_t most_unrolled = 8;
inline constexpr index_t most_unrolled_in_flash = 4;

// The vector for a row. Rows are stored and loaded in the same pieces, so that store-to-load
// forwarding works.
template <class Backend, class T, index_t Columns>
using row_vector =
    std::conditional_t<Columns == 1, T,
                       simd::fitted<simd::vector_of<Backend, T>, (Columns % 8 == 0 ? 8 : 4)>>;

template <class V, index_t Rows, index_t Columns>
struct register_matrix {
  static constexpr int lanes = simd::lanes<V>;
  V rows[Rows][ceil_div(Columns, lanes)];

  // Calls `body(vector, count)` for the vectors of a row.
  template <class Body>
  ETCH_INLINE static void each_vector(Body body) {
    if constexpr (Columns >= lanes) {
      ETCH_UNROLL
      for (int vector = 0; vector < Columns / lanes; ++vector) body(vector, simd::whole{});
    }
    if constexpr (Columns % lanes != 0) body(int{Columns / lanes}, int{Columns % lanes});
  }

  // Parts of vectors move as single numbers, which the compiler can follow from a store to a load.
  template <class T, class Count>
  ETCH_INLINE static V load(const T* from, index_t stride, Count count) {
    if (stride == 1) return simd::load<V>(from, count);
    T values[lanes];
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane)
      values[lane] = from[min_of(lane, simd::lane_count<V>(count) - 1) * stride];
    return lanes == 4 ? simd::load<V>(values, lanes) : simd::load<V>(values);
  }

  template <class T>
  ETCH_INLINE void store(T* to, index_t row_stride, index_t column_stride) const {
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      each_vector([&](int vector, auto count) ETCH_LAMBDA {
        T* const first = to + row * row_stride + vector * lanes * column_stride;
        const int used = simd::lane_count<V>(count);
        if (column_stride == 1 && used == lanes) {
          return simd::store(first, rows[row][vector]);
        }
        T values[lanes];
        simd::store(values, rows[row][vector]);
        ETCH_UNROLL
        for (int lane = 0; lane < used; ++lane) first[lane * column_stride] = values[lane];
      });
    }
  }
};

// Whether a tree of nodes can be unrolled, and whether that is worthwhile.
struct unrolling {
  bool possible = false;
  bool has_product = false;
  index_t longest = 0;  // of all the axes
};

template <class Node>
constexpr unrolling unrolling_over(std::initializer_list<unrolling> operands,
                                   bool product = false) {
  unrolling all{!Node::dynamic && rank_of<Node> <= 2 && shape_of<Node>::capacity > 0 &&
                    std::is_floating_point_v<dtype_of<Node>> && Node::program::cost < fn::costly,
                product, 0};
  for (const index_t extent : shape_of<Node>::extents) all.longest = max_of(all.longest, extent);
  for (const unrolling& each : operands) {
    all = {all.possible && each.possible, all.has_product || each.has_product,
           max_of(all.longest, each.longest)};
  }
  return all;
}

template <class Node>
inline constexpr unrolling unrolling_of{};
template <class Storage>
inline constexpr unrolling unrolling_of<stored<Storage>> = unrolling_over<stored<Storage>>({});
template <class T>
inline constexpr unrolling unrolling_of<scalar<T>> = unrolling_over<scalar<T>>({});
template <class Source, class Map>
inline constexpr unrolling unrolling_of<remapped<Source, Map>> =
    unrolling_over<remapped<Source, Map>>({unrolling_of<Source>});
template <class F, class Result, class Indices, class... Operands>
inline constexpr unrolling unrolling_of<map<F, Result, Indices, Operands...>> =
    unrolling_over<map<F, Result, Indices, Operands...>>({unrolling_of<Operands>...});
template <class Operator, class... Operands>
inline constexpr unrolling unrolling_of<computed<Operator, Operands...>> =
    unrolling_over<computed<Operator, Operands...>>(
        {{Operator::unrolls}, unrolling_of<Operands>...}, true);
template <class Source, class Order>
inline constexpr unrolling unrolling_of<computed<copy_operator<Source, Order>, Source>> =
    unrolling_of<Source>;

template <class Backend>
struct unrolled_context : context<Backend> {};

template <class Destination, class Source>
inline constexpr bool unrolls_directly = false;
template <class Destination, class Operator, class... Operands>
inline constexpr bool unrolls_directly<Destination, computed<Operator, Operands...>> =
    fills<Destination, computed<Operator, Operands...>>;

// One loop over rows and one along them. A single column counts as a row.
template <class Bound, class Shape>
struct unrolled_loops {
  static constexpr int along = Shape::rank == 2 && Shape::extents[1] > 1 ? 1 : 0;
  static constexpr auto plan = plan_loops<Bound::slots>(
      Bound::layouts, Shape::extents, row_major_order::of(Shape::rank), only(along));
};

// Nested operators find this overload through their context.
template <class Backend, class Destination, class Source>
ETCH_INLINE void evaluate(unrolled_context<Backend>& state, const Destination& destination,
                          const Source& source) {
  if constexpr (!unrolls_directly<Destination, Source>) {
    using T = dtype_of<Source>;
    using program = typename Source::program;
    using bound_type = binding<shape_of<Destination>, Destination, Source>;
    using loops = unrolled_loops<bound_type, shape_of<Destination>>;
    constexpr auto nest = bound_type::template static_nest<loops::plan>;
    using V =
        std::conditional_t<program::all_vectorised, row_vector<Backend, T, nest.extent[1]>, T>;
    bound_type bound;
    bound.bind(state, destination, source);
    register_matrix<V, nest.extent[0], nest.extent[1]> values;
    ETCH_UNROLL
    for (int row = 0; row < nest.extent[0]; ++row) {
      const cursor<program, 1, modes_along<loops::plan, 1>> reader(
          bound.start().advanced(nest.byte_stride[0], row).of, nest.byte_stride[1]);
      values.each_vector([&](int vector, auto count) ETCH_LAMBDA {
        values.rows[row][vector] = read<V>(reader, vector * simd::lanes<V>, count);
      });
    }
    constexpr index_t bytes = sizeof(T);
    values.store(bound.start().template as<T>(0), nest.byte_stride[0][0] / bytes,
                 nest.byte_stride[1][0] / bytes);
  } else if constexpr (Source::operator_type::unrolls) {
    source.operands.apply([&](const auto&... each) ETCH_LAMBDA {
      Source::operator_type::compute_unrolled(state, destination, each...);
    });
  } else {
    source.compute(state, destination);
  }
}

template <class Backend>
struct unrolled_assignment {
  template <class Destination, class Source>
  static constexpr bool takes = [] {
    using source = std::remove_const_t<Source>;
    constexpr unrolling all = unrolling_over<source>(
        {unrolling_of<std::remove_const_t<Destination>>, unrolling_of<source>});
    return all.possible && all.has_product && source::scratch(1) <= stack_scratch_limit &&
           all.longest <= (Backend::has_caches ? most_unrolled : most_unrolled_in_flash);
  }();

  template <class Destination, class Source>
  ETCH_INLINE void operator()(const Destination& destination, const Source& source) const {
    constexpr index_t bytes = Source::scratch(1);
    alignas(double) unsigned char memory[static_cast<std::size_t>(bytes)];
    unrolled_context<Backend> state{{memory, bytes}};
    evaluate(state, destination, source);
  }
};

}  // namespace etch::ETCH_BUILD::detail
