// `cast`, with vectorised paths between floats and the 8- and 16-bit types in memory.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/expr/computed.hpp"
#include "etch/expr/logic.hpp"
#include "etch/expr/map.hpp"

namespace etch::ETCH_BUILD::detail {

// cast<T>(round(steps) + zero) for a T of 8 or 16 bits, with one comparison for a value in range.
template <class T>
struct nearest_stored : fn::elementary {
  template <class>
  using result = T;

  ETCH_INLINE static T apply(float steps, float zero) {
    constexpr std::int32_t low = std::numeric_limits<T>::min();
    constexpr std::int32_t high = std::numeric_limits<T>::max();
    const std::uint32_t lowest = simd::rounding_offset_bits +
                                 static_cast<std::uint32_t>(low - truncated<std::int32_t>(zero));
    const std::uint32_t above =
        bit_cast<std::uint32_t>(as_written(as_written(steps) + simd::rounding_offset)) - lowest;
    if (__builtin_expect(above <= high - low, 1))
      return static_cast<T>(static_cast<std::int32_t>(above) + low);
    return static_cast<T>(simd::is_nan(steps) ? 0 : steps < 0 ? low : high);
  }
  template <class V, class Count>
  ETCH_INLINE static void store(T* to, Count count, V steps, V zero) {
    simd::narrowing<V>::store(to, steps, zero, count);
  }
};

template <class T, class... Operands>
struct narrowing_step<call<nearest_stored<T>, T, Operands...>> {
  using type = nearest_stored<T>;
};

// cast<T> of floats, for q7 and q15.
template <class T>
struct nearest_fixed_point : fn::elementary {
  template <class>
  using result = T;
  using rounding = nearest_stored<stored_as<T>>;
  static constexpr float steps = 1 << T::fraction_bits;

  ETCH_INLINE static T apply(float real) { return T::from_bits(rounding::apply(real * steps, 0)); }
  template <class V, class Count>
  ETCH_INLINE static void store(T* to, Count count, V real) {
    rounding::store(reinterpret_cast<stored_as<T>*>(to), count, real * V(steps), V(0.0F));
  }
};

template <class T, class Operand>
struct narrowing_step<call<nearest_fixed_point<T>, T, Operand>> {
  using type = nearest_fixed_point<T>;
};

// cast<float> of int8, int16 or fixed-point numbers in memory, which are read a vector at a time.
struct stored_as_float : fn::on_reals {
  template <class>
  using result = float;
};

// To the evaluator this is a load of floats: the conversion happens as part of the load.
template <class T>
struct call<stored_as_float, float, load<T>> : load<float> {
  static constexpr int cost = fn::cheap;
  static constexpr bool converts_floats = true;
};

template <class T, int Slot, class Modes>
struct cursor<call<stored_as_float, float, load<T>>, Slot, Modes> : cursor<load<T>, Slot, Modes> {
  using stored = cursor<load<T>, Slot, Modes>;
  using stored::stored;

  template <class Sum>
  [[nodiscard]] ETCH_INLINE float at(index_t column, Sum sum) const {
    return convert<float>(stored::at(column, sum));
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE V vector(index_t column, [[maybe_unused]] Count count,
                                     [[maybe_unused]] Sum sum) const {
    if constexpr (stored::mode == access::accumulator && std::is_pointer_v<Sum>) {
      return simd::widening<V>::load(sum + column, 1, count);
    } else if constexpr (stored::mode == access::accumulator || stored::mode == access::broadcast) {
      return V(at(column, sum));
    } else {
      const index_t step = stored::mode == access::contiguous ? 1 : this->stride;
      return simd::widening<V>::load(this->data + column * step, step, count);
    }
  }
  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto lanes(index_t column, Count count, Sum sum) const {
    return to_lanes(vector<V>(column, count, sum));
  }
};

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD {

template <class To, class Operand, detail::if_operands<Operand>>
ETCH_INLINE auto cast(Operand&& operand) {
  using From = dtype_of<Operand>;
  constexpr bool widens =
      is_fixed<From> || (is_integer<From> && std::is_signed_v<From> && sizeof(From) <= 2);
  if constexpr (std::is_same_v<To, From>) {
    return detail::as_node(static_cast<Operand&&>(operand));
  } else if constexpr (std::is_same_v<To, float> && widens &&
                       detail::is_in_memory<detail::node_of<Operand>>) {
    return detail::make_map<detail::stored_as_float>(static_cast<Operand&&>(operand));
  } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, bool> &&
                       !detail::is_in_memory<detail::node_of<Operand>>) {
    // A choice takes a comparison's result as it lies in a vector.
    return detail::make_map<fn::where>(static_cast<Operand&&>(operand), 1.0F, 0.0F);
  } else if constexpr (is_fixed<To> && sizeof(To) <= 2 && std::is_same_v<From, float>) {
    return detail::make_map<detail::nearest_fixed_point<To>>(static_cast<Operand&&>(operand));
  } else {
    return detail::make_map<fn::cast<To>>(static_cast<Operand&&>(operand));
  }
}

}  // namespace etch::ETCH_BUILD
