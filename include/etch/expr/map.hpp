// `map`, the node that applies a function element by element, and how that is evaluated along a
// row.
#pragma once

#include "etch/expr/operand_rules.hpp"

namespace etch::ETCH_BUILD::detail {

// The `cursor` of a call: see program.hpp.
template <class Program, int First, class Modes, class Indices>
struct call_cursor;

template <class F, class Result, class... Operands, int First, class Modes, int... Index>
struct call_cursor<call<F, Result, Operands...>, First, Modes,
                   std::integer_sequence<int, Index...>> {
  static constexpr bool vectorised = call<F, Result, Operands...>::vectorised;
  template <int Position>
  static constexpr int first = First + sum_of_first(Position, Operands::slots...);

  pack<cursor<Operands, first<Index>, Modes>...> operands;

  ETCH_INLINE call_cursor(char* const* addresses, const index_t* byte_strides)
      : operands{{cursor<Operands, first<Index>, Modes>(addresses, byte_strides)}...} {}

  template <class Sum>
  [[nodiscard]] ETCH_INLINE Result at(index_t column, Sum sum) const {
    return fn::invoke<F, Result>(get<Index>(operands).at(column, sum)...);
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector(index_t column, Count count, Sum sum) const {
    if constexpr (vectorised && simd::is_widened_in_lanes<Result>) {
      return V::nearest_half(
          F::apply(get<Index>(operands).template vector<V>(column, count, sum)...));
    } else if constexpr (vectorised || simd::is_int_vector<V>) {
      return F::apply(get<Index>(operands).template vector<V>(column, count, sum)...);
    } else {
      return to_vector(lanes<V>(column, count, sum));
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<Result, V> lanes(index_t column, Count count,
                                                        Sum sum) const {
    if constexpr (vectorised && std::is_same_v<real_of<Result>, float>) {
      return to_lanes(vector<V>(column, count, sum));
    } else if constexpr (vectorised && simd::is_widened_in_lanes<Result>) {
      lane_array<Result, V> result;
      F::apply(get<Index>(operands).template vector<V>(column, count, sum)...)
          .to_halves(result.value);
      return result;
    } else {
      return each_lane<V>(get<Index>(operands).template lanes<V>(column, count, sum)...);
    }
  }

 private:
  template <class V, class... Arrays>
  ETCH_INLINE static lane_array<Result, V> each_lane(const Arrays&... arrays) {
    lane_array<Result, V> result;
    for (int lane = 0; lane < simd::lanes<V>; ++lane) {
      result.value[lane] = fn::invoke<F, Result>(arrays.value[lane]...);
    }
    return result;
  }
};

template <class F, class Result, class... Operands, int First, class Modes>
struct cursor<call<F, Result, Operands...>, First, Modes>
    : call_cursor<call<F, Result, Operands...>, First, Modes,
                  std::make_integer_sequence<int, sizeof...(Operands)>> {
  using cursor::call_cursor::call_cursor;
};

struct producer_place {
  int operand = no_slot;
  int slot = no_slot;
};

// Finds the operand whose operator can apply this node as its epilogue. That needs a result that is
// not broadcast.
constexpr producer_place find_producer(node_forms operands, const dims& result) {
  producer_place place{0, 0};
  for (const node_form& each : operands) {
    if (each.producer != no_slot && each.extents->rank == result.rank &&
        rules::unit_axes(*each.extents) == rules::unit_axes(result)) {
      return {place.operand, place.slot + each.producer};
    }
    place = {place.operand + 1, place.slot + each.slots};
  }
  return {};
}

// The run-time check of broadcasting. The result of an operator with an epilogue must not be
// broadcast, even where a bounded extent turns out to be 1.
ETCH_NOINLINE constexpr status check_broadcast(std::initializer_list<dims> operands,
                                               const dims& declared, int producing_operand) {
  const rules::outcome all = broadcast_all(operands);
  return require(
      all.ok && fits(all.extents, declared) &&
      (producing_operand == no_slot || operands.begin()[producing_operand] == all.extents));
}

template <class F, class Result, class Indices, class... Operands>
struct map;

template <class F, class Result, int... Index, class... Operands>
struct map<F, Result, std::integer_sequence<int, Index...>, Operands...>
    : node<map<F, Result, std::integer_sequence<int, Index...>, Operands...>> {
  using value_type = Result;
  using shape_type = shape_from<broadcast_extents<typename Operands::shape_type...>>;
  using program = call<F, Result, typename Operands::program...>;
  static constexpr bool dynamic = (Operands::dynamic || ...);
  static constexpr index_t scratch(int workers) { return (Operands::scratch(workers) + ...); }

  static constexpr slot_layouts<program::slots> layouts = stretched_slots<program::slots>(
      {form_of<Operands>...}, shape_type::extents,
      dynamic ? contested_axes({form_of<Operands>...}, shape_type::rank) : 0);
  static constexpr producer_place place =
      find_producer({form_of<Operands>...}, shape_type::extents);
  static constexpr int producer = place.slot;

  pack<Operands...> operands;

  ETCH_INLINE explicit map(const Operands&... sources) : operands{{sources}...} {}

  [[nodiscard]] ETCH_INLINE const auto& producing_node() const {
    return get<place.operand>(operands).producing_node();
  }

  [[nodiscard]] dims extents() const {
    return broadcast_all({extents_of(operands.pack_item<Index, Operands>::value)...}).extents;
  }
  [[nodiscard]] ETCH_INLINE status check() const {
    const status outcome = first_fault_of{}(operands.pack_item<Index, Operands>::value...);
    if (outcome != status::ok) return outcome;
    if constexpr ((!Operands::shape_type::is_static || ...) && sizeof...(Operands) > 1) {
      return check_broadcast({extents_of(operands.pack_item<Index, Operands>::value)...},
                             shape_type::extents, place.operand);
    }
    return outcome;
  }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return (operands.pack_item<Index, Operands>::value.reads(range) || ...);
  }

  // Skip matters only as being `no_slot` or not: the producer's place is known.
  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& context, Slot* slots) const {
    ((operands.pack_item<Index, Operands>::value.template bind<(
          Skip != no_slot && Index == place.operand ? Operands::producer : no_slot)>(context,
                                                                                     slots),
      slots = pad_strides<Operands::program::slots, shape_type::rank - Operands::shape_type::rank>(
          slots)),
     ...);
  }
};

// The element type of the first operand that has one; of the first literal if none does.
template <class First, class... Rest>
constexpr auto leading_element() {
  if constexpr (First::literal && !(Rest::literal && ...)) {
    return leading_element<Rest...>();
  } else {
    return typename First::value_type{};
  }
}

// The element type in which F works on these operands, or `ill_formed`.
template <class F, class First, class... Rest>
constexpr auto common_element() {
  if constexpr (any_ill_formed<First, Rest...>) {
    return static_cast<ill_formed*>(nullptr);
  } else if constexpr (F::conditions == 0) {
    using T = decltype(leading_element<First, Rest...>());
    constexpr bool sound = typed_operands_agree<F, T, First, Rest...>();
    return static_cast<std::conditional_t<sound, T, ill_formed>*>(nullptr);
  } else if constexpr (typed_operands_agree<fn::on_bools, typename First::value_type, First>()) {
    return common_element<fn::on_anything, Rest...>();
  } else {
    return static_cast<ill_formed*>(nullptr);
  }
}

template <class T, class Operand>
ETCH_INLINE constexpr bool is_held_by([[maybe_unused]] const Operand& operand) {
  if constexpr (is_integer<Operand>) {
    const auto held = static_cast<T>(operand);
    return static_cast<Operand>(held) == operand && (held > 0) == (operand > 0);
  } else {
    return true;
  }
}

// Makes the node, for operands whose element types have been checked.
template <class F, class Result, class... Nodes>
ETCH_INLINE auto map_nodes(const Nodes&... nodes) {
  if constexpr (broadcast_of<shape_of<Nodes>...>.ok) {
    return map<F, Result, std::make_integer_sequence<int, sizeof...(Nodes)>, Nodes...>(nodes...);
  } else {
    cannot_broadcast<shape_of<Nodes>...>();
    return ill_formed{};
  }
}

template <class F, class... Operands>
ETCH_INLINE auto make_map(Operands&&... operands) {
  using T = std::remove_pointer_t<decltype(common_element<F, typed_as<Operands>...>())>;
  if constexpr (std::is_same_v<T, ill_formed>) {
    return ill_formed{};
  } else {
    if constexpr (F::needs_exact_literals && is_integer<T>) {
      if (!(is_held_by<T>(operands) && ...)) fault(status::invalid_value);
    }
    return map_nodes<F, typename F::template result<T>>(
        typed_node<T>(static_cast<Operands&&>(operands))...);
  }
}

}  // namespace etch::ETCH_BUILD::detail
