// `map`: a function of the user's, applied element by element inside an expression's one loop.
#pragma once

#include "etch/expr/map.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// Programs have no state, so the function is an operand, whose slot holds its address.
template <class F>
struct closure_program : load<const F*> {};

template <class F>
struct closure : node<closure<F>> {
  using value_type = const F*;
  using shape_type = shape<>;
  using program = closure_program<F>;
  static constexpr slot_layouts<1> layouts = single_slot<char>({{}, 0, true});
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  F function;

  ETCH_INLINE explicit closure(const F& given) : function(given) {}

  [[nodiscard]] static constexpr dims extents() { return {}; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(static_cast<const void*>(&function));
  }
};

struct user_call : fn::on_anything {
  template <class... T>
  static constexpr bool vectorised = false;
};

template <class F, class Result, int First, class Modes, class Indices, class... Operands>
struct user_cursor;

template <class F, class Result, int First, class Modes, int... Index, class... Operands>
struct user_cursor<F, Result, First, Modes, std::integer_sequence<int, Index...>, Operands...> {
  template <int Position>
  using operand_at =
      std::integral_constant<int, First + 1 + sum_of_first(Position, Operands::slots...)>;

  const F* function;
  pack<cursor<Operands, operand_at<Index>::value, Modes>...> operands;

  ETCH_INLINE user_cursor(char* const* addresses, const index_t* byte_strides)
      : function(static_cast<const F*>(static_cast<const void*>(addresses[First]))),
        operands{{cursor<Operands, operand_at<Index>::value, Modes>(addresses, byte_strides)}...} {}

  template <class Sum>
  [[nodiscard]] ETCH_INLINE Result at(index_t column, Sum sum) const {
    return invoke(get<Index>(operands).at(column, sum)...);
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector(index_t column, Count count, Sum sum) const {
    return to_vector(lanes<V>(column, count, sum));
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> lanes(index_t column, Count count,
                                                        Sum sum) const {
    return each_lane<V>(count, get<Index>(operands).template lanes<V>(column, count, sum)...);
  }

 private:
  template <class... T>
  [[nodiscard]] ETCH_INLINE Result invoke(T... values) const {
    return (*function)(static_cast<computed_as<T>>(values)...);
  }

  // The lanes that only fill a vector may be outside the function's domain.
  template <class V, class Count, class... Arrays>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> each_lane(Count count,
                                                            const Arrays&... arrays) const {
    lane_array<Result, V> result{};
    for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
      result.value[lane] = invoke(arrays.value[lane]...);
    }
    return result;
  }
};

template <class F, class Result, class... Operands, int First, class Modes>
struct cursor<call<user_call, Result, closure_program<F>, Operands...>, First, Modes>
    : user_cursor<F, Result, First, Modes, std::make_integer_sequence<int, sizeof...(Operands)>,
                  Operands...> {
  using cursor::user_cursor::user_cursor;
};

template <class F, class... Nodes>
ETCH_INLINE auto map_nodes(const F& function, const Nodes&... nodes) {
  if constexpr (any_ill_formed<Nodes...>) {
    return ill_formed{};
  } else if constexpr (!broadcast_of<shape_of<Nodes>...>.ok) {
    cannot_broadcast<shape_of<Nodes>...>();
    return ill_formed{};
  } else if constexpr (!std::is_invocable_v<const F&, computed_as<dtype_of<Nodes>>...>) {
    static_assert(
        never<F>,
        "etch: map needs a function that takes one element of each operand, and is not mutable");
    return ill_formed{};
  } else {
    using Result = std::decay_t<std::invoke_result_t<const F&, computed_as<dtype_of<Nodes>>...>>;
    static_assert(is_element<Result>, "etch: the function of a map has to return an element");
    return map<user_call, Result, std::make_integer_sequence<int, 1 + sizeof...(Nodes)>, closure<F>,
               Nodes...>(closure<F>(function), nodes...);
  }
}

}  // namespace detail

// `function(a, b, ...)` of the operands' elements, which broadcast and may differ in type. The
// expression keeps a copy of the function, and may call it any number of times, in any order.
template <class F, class... Operands, detail::if_operands<Operands...> = 0>
ETCH_INLINE auto map(F function, Operands&&... operands) {
  return detail::map_nodes(
      function, detail::typed_node<std::decay_t<Operands>>(static_cast<Operands&&>(operands))...);
}

}  // namespace etch::ETCH_BUILD
