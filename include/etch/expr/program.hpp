// Programs, which are expressions without their shapes: trees of functions over numbered slots of
// memory. A `cursor` evaluates one along a row, in scalars or vectors. Layers that differ only in
// their sizes have the same program, and so share its machine code.
#pragma once

#include <utility>

#include "etch/core/dims.hpp"
#include "etch/expr/function.hpp"
#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::detail {

// A tuple that costs the compiler little.
template <int Index, class T>
struct pack_item {
  T value;
};
template <class Indices, class... T>
struct indexed_pack;
template <int... Index, class... T>
struct indexed_pack<std::integer_sequence<int, Index...>, T...> : pack_item<Index, T>... {
  template <class F>
  ETCH_INLINE decltype(auto) apply(F&& f) const {
    return f(static_cast<const pack_item<Index, T>&>(*this).value...);
  }
};
template <class... T>
using pack = indexed_pack<std::make_integer_sequence<int, sizeof...(T)>, T...>;

template <int Index, class T>
ETCH_INLINE const T& get(const pack_item<Index, T>& from) {
  return from.value;
}

// The sum of the first `count` of `values`.
template <class... Values>
constexpr int sum_of_first(int count, Values... values) {
  int sum = 0;
  ((sum += count-- > 0 ? values : 0), ...);
  return sum;
}

// What it takes to hold T in integer lanes.
template <class T>
inline constexpr fn::lane_work work_to_hold =
    std::is_same_v<T, bool>                            ? fn::lane_work::general
    : (is_integer<T> || is_fixed<T>) && sizeof(T) <= 4 ? fn::lane_work::additive
                                                       : fn::lane_work::scalar;

template <class Value, class... Values>
constexpr Value greatest(Value first, Values... rest) {
  ((first = rest > first ? rest : first), ...);
  return first;
}

// A program is a tree of `load` and `call`. `vectorised` says whether this step takes vectors of
// floats, and `all_vectorised` whether every step below it does too. `converts_floats` means that
// some operand is converted as it is loaded or stored. `integer_work` and `width` are what the
// whole tree needs of integer lanes.
template <class T>
struct load {
  using value_type = T;
  static constexpr int slots = 1;
  static constexpr int cost = 0;
  static constexpr bool vectorised = std::is_same_v<real_of<simd::lane_type<T>>, float>;
  static constexpr bool converts_floats = simd::is_widened_in_lanes<T> || is_complex<T>;
  // A plain copy of halves keeps every bit, and so stays out of vectors of floats.
  static constexpr bool gains_from_vectors = std::is_same_v<T, float>;
  static constexpr bool all_vectorised = vectorised;
  static constexpr fn::lane_work integer_work = work_to_hold<T>;
  static constexpr int width = sizeof(T);
};

template <class F, class Result, class... Operands>
struct call {
  using value_type = Result;
  static constexpr int slots = (Operands::slots + ...);
  static constexpr int cost = (Operands::cost + ... + F::cost);
  static constexpr bool vectorised =
      F::template vectorised<simd::lane_type<typename Operands::value_type>...>;
  static constexpr bool converts_floats =
      load<Result>::converts_floats || (Operands::converts_floats || ...);
  static constexpr bool all_vectorised = vectorised && (Operands::all_vectorised && ...);
  // A mixed tree is otherwise left to a scalar loop, which compilers vectorise well themselves.
  static constexpr bool gains_from_vectors =
      all_vectorised || (vectorised && F::cost >= fn::costly) ||
      ((Operands::gains_from_vectors && Operands::cost >= fn::costly) || ...);
  static constexpr fn::lane_work integer_work =
      greatest(F::template integer_work<typename Operands::value_type...>, work_to_hold<Result>,
               Operands::integer_work...);
  static constexpr int width = greatest(int{sizeof(Result)}, Operands::width...);
};

// The vector of integers in which Backend can work a whole program, or void.
template <class Backend, class Program, class Lanes = typename Backend::integers::lanes>
using integer_vector_for =
    std::conditional_t<Lanes::takes(Program::integer_work, Program::width),
                       simd::int_vector<typename Program::value_type, Lanes, Program::width>, void>;

// How the innermost loop reaches a slot.
enum class access : unsigned char {
  broadcast,
  contiguous,
  contiguous_or_broadcast,  // a bounded extent, which may prove to be a stretched 1
  strided,
  accumulator,  // not memory: the value that a convolution or a product has just summed
};

template <access... Modes>
struct accesses {
  static constexpr access of[sizeof...(Modes)] = {Modes...};
  static constexpr bool any_strided = ((Modes == access::strided) || ...);
};

template <int Slots>
struct all_broadcast {
  static constexpr access of[Slots] = {};
};

struct no_accumulator {};

template <class T, class V>
struct lane_array {
  T value[simd::lanes<V>];
};

template <class V>
ETCH_INLINE lane_array<float, V> to_lanes(V vector) {
  lane_array<float, V> result;
  simd::store(result.value, vector);
  return result;
}

template <class V>
ETCH_INLINE lane_array<complex<float>, V> to_lanes(complex<V> parts) {
  lane_array<complex<float>, V> result;
  simd::interleaving<V>::store(result.value, parts);
  return result;
}

template <class V, class T>
ETCH_INLINE auto to_vector(const lane_array<T, V>& lanes) {
  if constexpr (std::is_same_v<T, float>) {
    return simd::load<V>(lanes.value);
  } else if constexpr (is_complex<T>) {
    return simd::interleaving<V>::load(lanes.value);
  } else if constexpr (simd::is_widened_in_lanes<T>) {
    return V::from_halves(lanes.value);
  } else {
    float flags[simd::lanes<V>];
    for (int lane = 0; lane < simd::lanes<V>; ++lane) flags[lane] = lanes.value[lane] ? 1.0F : 0.0F;
    return simd::load<V>(flags) != V(0.0F);
  }
}

// Evaluates a program along one row. `at` gives a scalar, and `vector` a vector or a mask. `lanes`
// gives an array, which carries a type with no vector form through a statement that runs in vectors
// of floats.
template <class Program, int First, class Modes>
struct cursor;

template <class T, int Slot, class Modes>
struct cursor<load<T>, Slot, Modes> {
  static constexpr access mode = Modes::of[Slot];

  const T* data;
  index_t stride;
  T held{};

  ETCH_INLINE cursor(char* const* addresses, const index_t* byte_strides)
      : data(static_cast<const T*>(static_cast<const void*>(addresses[Slot]))),
        stride(mode == access::strided || mode == access::contiguous_or_broadcast
                   ? byte_strides[Slot] / index_t{sizeof(T)}
                   : 1) {
    if constexpr (mode == access::broadcast) held = *data;
  }

  template <class Sum>
  [[nodiscard]] ETCH_INLINE T at([[maybe_unused]] index_t column, [[maybe_unused]] Sum sum) const {
    if constexpr (mode == access::accumulator && std::is_pointer_v<Sum>) {
      return sum[column];  // sums that no vector of floats can hold
    } else if constexpr (mode == access::accumulator) {
      return sum;
    } else if constexpr (mode == access::broadcast) {
      return held;
    } else {
      return data[mode == access::contiguous ? column : column * stride];
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE auto vector([[maybe_unused]] index_t column,
                                        [[maybe_unused]] Count count,
                                        [[maybe_unused]] Sum sum) const {
    if constexpr (simd::is_int_vector<V>) {
      using own = typename V::template with<T>;
      if constexpr (mode == access::broadcast) return own(held);
      if (mode == access::contiguous_or_broadcast && stride == 0) return own(*data);
      return own::load(data + column, count);
    } else if constexpr (is_complex<T> && mode == access::contiguous &&
                         std::is_same_v<Count, simd::whole>) {
      return simd::interleaving<V>::load(data + column);
    } else if constexpr (is_complex<T> && mode == access::broadcast) {
      return complex<V>{V(held.re), V(held.im)};
    } else if constexpr (simd::is_widened_in_lanes<T> && mode == access::contiguous) {
      return simd::load_halves<V>(data + column, count);
    } else if constexpr (simd::is_widened_in_lanes<T> && mode == access::broadcast) {
      return V::from_half(held);
    } else if constexpr (!std::is_same_v<T, float>) {
      return to_vector(lanes<V>(column, count, sum));
    } else if constexpr (mode == access::accumulator) {
      return sum;
    } else if constexpr (mode == access::broadcast) {
      return V(held);
    } else if constexpr (mode == access::contiguous) {
      return simd::load<V>(data + column, count);
    } else if constexpr (mode == access::contiguous_or_broadcast) {
      return stride != 0 ? simd::load<V>(data + column, count) : V(*data);
    } else {
      if (simd::has_shuffle<V> && std::is_same_v<Count, simd::whole> && stride == 2) {
        return simd::load_every_other<V>(data + column * 2,
                                         std::make_integer_sequence<int, simd::lanes<V>>{});
      }
      return simd::gather<V>(data + column * stride, stride, count);
    }
  }

  template <class V, class Count, class Sum>
  [[nodiscard]] ETCH_INLINE lane_array<T, V> lanes(index_t column, Count count, Sum sum) const {
    if constexpr (std::is_same_v<T, float>) {
      return to_lanes(vector<V>(column, count, sum));
    } else {
      lane_array<T, V> result{};
      for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
        result.value[lane] = at(column + lane, sum);
      }
      return result;
    }
  }
};

// Reads a V, which may be a scalar, from a cursor.
template <class V, class Cursor, class Count>
ETCH_INLINE V read(const Cursor& from, index_t column, [[maybe_unused]] Count count) {
  if constexpr (simd::is_vector<V>) {
    return from.template vector<V>(column, count, no_accumulator{});
  } else {
    return from.at(column, no_accumulator{});
  }
}

// The last function of a program, if its `store` takes vectors of floats to integers in memory.
template <class Program>
struct narrowing_step {
  using type = void;
};

// Writes a program along one row. Slot 0 is the destination, and the program's slots follow.
template <class Program, class Modes>
struct row_writer {
  using T = typename Program::value_type;
  static constexpr bool contiguous = Modes::of[0] != access::strided;

  T* data;
  index_t stride;
  cursor<Program, 1, Modes> source;

  ETCH_INLINE row_writer(char* const* addresses, const index_t* byte_strides)
      : data(static_cast<T*>(static_cast<void*>(addresses[0]))),
        stride(contiguous ? 1 : byte_strides[0] / index_t{sizeof(T)}),
        source(addresses, byte_strides) {}

  template <class V, class Count, class Sum>
  ETCH_INLINE void write(index_t column, [[maybe_unused]] Count count, Sum sum) const {
    if constexpr (!simd::is_vector<V>) {
      data[column * stride] = source.at(column, sum);
    } else if constexpr (simd::is_int_vector<V>) {
      source.template vector<V>(column, count, sum).store(data + column, count);
    } else if constexpr (std::is_same_v<T, complex<float>> && contiguous &&
                         std::is_same_v<Count, simd::whole>) {
      simd::interleaving<V>::store(data + column, source.template vector<V>(column, count, sum));
    } else if constexpr (std::is_same_v<T, float>) {
      const V value = source.template vector<V>(column, count, sum);
      if constexpr (contiguous) {
        simd::store(data + column, value, count);
      } else {
        simd::scatter(data + column * stride, stride, value, count);
      }
    } else if constexpr (contiguous && !std::is_void_v<typename narrowing_step<Program>::type>) {
      source.operands.apply([&](const auto&... each) ETCH_LAMBDA {
        narrowing_step<Program>::type::store(data + column, count,
                                             each.template vector<V>(column, count, sum)...);
      });
    } else {
      const auto values = source.template lanes<V>(column, count, sum);
      if constexpr (contiguous && simd::is_widened_in_lanes<T> &&
                    std::is_same_v<Count, simd::whole>) {
        __builtin_memcpy(data + column, values.value, sizeof values.value);
        return;
      }
      for (int lane = 0; lane < simd::lane_count<V>(count); ++lane) {
        data[(column + lane) * stride] = values.value[lane];
      }
    }
  }

  // The interface that kernels see: finishes and stores the sums for `count` columns.
  template <class V, class Count = simd::whole>
  ETCH_INLINE void put(index_t column, V sum, Count count = {}) const {
    if constexpr (simd::is_vector<V> && std::is_same_v<simd::element_of<V>, double>) {
      double sums[simd::lanes<V>];
      sum.store(sums);
      ETCH_INDEPENDENT_ITERATIONS
      for (int lane = 0; lane < simd::lane_count<V>(count); ++lane)
        write<double>(column + lane, simd::whole{}, sums[lane]);
    } else {
      write<V>(column, count, sum);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
