// Reductions of a single row whose length is a constant, such as a dot product or the peak of a
// block. Setting up the loops of lines.hpp would take as long as the work.
#pragma once

#include "etch/expr/lines.hpp"

namespace etch::ETCH_BUILD::detail {

// Reads the terms of a sum. Where they are products of floats, it leaves the factors apart.
template <class F, class Program, class = void>
struct term_reader {
  template <class V, class Cursor, class Count>
  ETCH_INLINE static V next(const Cursor& from, index_t column, Count count) {
    return read<V>(from, column, count);
  }
};
template <class Step, class... Operands>
struct term_reader<
    fn::add, call<Step, float, Operands...>,
    std::enable_if_t<std::is_same_v<Step, fn::multiply> || std::is_same_v<Step, fn::square>>> {
  template <class V, class Cursor, class Count>
  ETCH_INLINE static factors<V> next(const Cursor& from, index_t column, Count count) {
    const V first = read<V>(get<0>(from.operands), column, count);
    if constexpr (sizeof...(Operands) == 2)
      return {first, read<V>(get<1>(from.operands), column, count)};
    return {first, first};
  }
};

template <class F, class V, class Program, class Modes, index_t Length, class... Addresses>
ETCH_NOINLINE auto reduce_row(Addresses... slots) {
  using T = typename Program::value_type;
  constexpr index_t lanes = simd::lanes<V>;
  constexpr int parts = accumulators<F, V>::count;
  // On grouped floats a minimum or maximum is several instructions a lane, which hide the loop's.
  constexpr bool is_long =
      simd::is_vector<V> && is_float<T> && !simd::has_quick_parts<V> && !std::is_same_v<F, fn::add>;
  constexpr index_t block =
      (spares_code || is_long ? parts : max_of(parts, simd::unrolling<V>)) * lanes;
  char* const addresses[] = {slots...};
  const cursor<Program, 1, Modes> source(addresses, nullptr);
  const V identity(identity_of<F, T>());
  accumulators<F, V> sums(identity);
  ETCH_NO_UNROLL
  for (index_t done = 0; done < Length / block * block; done += block) {
    ETCH_UNROLL
    for (int each = 0; each < block / lanes; ++each) {
      sums.add(each % parts, term_reader<F, Program>::template next<V>(source, done + each * lanes,
                                                                       simd::whole{}));
      keep_loads_here();
    }
  }
  T rest = identity_of<F, T>();
  simd::along_row<V, T>(Length % block, [&](auto kind, index_t column, auto count) ETCH_LAMBDA {
    const auto term = read<decltype(kind)>(source, Length / block * block + column, count);
    if constexpr (std::is_same_v<decltype(kind), V>) {
      sums.add(0, simd::keep_first(term, count, identity));
    } else {
      rest = F::apply(rest, term);
    }
  });
  const T most =
      simd::fold(sums.block(), [](auto a, auto b) ETCH_LAMBDA { return F::apply(a, b); });
  return simd::has_quick_parts<V> || Length % lanes == 0 ? most : F::apply(most, rest);
}

template <class Backend, axis_set Axes, class Destination, class Source>
struct whole_row {
  using all = lines<Axes, Destination, Source>;
  using program = typename Source::program;
  using modes = modes_along<all::plan, all::plan.rank - 1>;
  using V =
      std::conditional_t<program::all_vectorised && std::is_same_v<dtype_of<Source>, float>,
                         simd::row_vector_of<Backend, float>, line_vector<Backend, program, modes>>;
  static constexpr index_t length = shape_of<Source>::capacity;
  static constexpr bool applies =
      !all::bound_type::dynamic && shape_of<Destination>::capacity == 1 && all::plan.rank == 2 &&
      !modes::any_strided && length >= 4 * simd::lanes<V> &&
      length <= cascade_block * simd::lanes<V> && program::cost < fn::costly;

  template <class F, bool Mean, class Context>
  ETCH_INLINE static void reduce(Context& context, const Destination& destination,
                                 const Source& source) {
    using T = dtype_of<Source>;
    typename all::bound_type bound;
    bound.bind(context, destination, source);
    T result = bound.start().apply(
        [](auto... each) ETCH_LAMBDA { return reduce_row<F, V, program, modes, length>(each...); });
    if constexpr (Mean) result = fn::divide::apply(result, static_cast<T>(length));
    *bound.start().template as<T>(0) = result;
  }
};

}  // namespace etch::ETCH_BUILD::detail
