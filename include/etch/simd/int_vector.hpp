// The one family of integer vectors. T is an integer of up to 32 bits, q7, q15, q31 or bool, and
// has the arithmetic of that type. Lanes is a back end's `compiler_lanes`.
//
// All the values of a statement have lanes of one Width, that of its widest type, so that they have
// equally many. A narrower type is held there sign- or zero-extended, and true is all ones.
#pragma once

#include "etch/simd/compiler_lanes.hpp"

namespace etch::ETCH_BUILD::simd {

template <class T, class Lanes, int Width = sizeof(T)>
struct int_vector {
  using V = int_vector;
  using element = T;
  using instructions = Lanes;
  template <class Other>
  using with = int_vector<Other, Lanes, Width>;
  using mask = with<bool>;

  static constexpr bool is_mask = std::is_same_v<T, bool>;
  static constexpr bool fills_lane = sizeof(T) == Width && !is_mask;
  using stored = etch::detail::stored_as<T>;
  using lane =
      std::conditional_t<fills_lane && std::is_unsigned_v<stored>,
                         std::make_unsigned_t<signed_integer<Width>>, signed_integer<Width>>;
  using raw_type = typename Lanes::template raw<lane>;

  static constexpr int lanes = Lanes::bytes / Width;
  static constexpr bool has_quick_parts = Lanes::has_quick_parts;
  static constexpr int unrolling = Lanes::unrolling;

  raw_type raw;

  int_vector() = default;
  ETCH_INLINE int_vector(raw_type value) : raw(value) {}
  ETCH_INLINE explicit int_vector(T value) : raw(all(etch::detail::bits_of(value))) {
    if constexpr (is_mask) raw = -raw;
  }
  ETCH_INLINE static V splat(T value) { return V(value); }

  // Memory holds T, or a narrower integer. Lanes past `count` are zero, and their memory is not
  // used.
  template <class From, class Count = whole>
  ETCH_INLINE static V load(const From* from, Count count = {}) {
    const raw_type values = Lanes::template load<lane>(as_plain(from), count);
    if constexpr (is_mask) return -values;
    return values;
  }
  template <class To, class Count = whole>
  ETCH_INLINE void store(To* to, Count count = {}) const {
    if constexpr (is_mask) {
      Lanes::template store<lane>(as_plain(to), raw & 1, count);
    } else {
      Lanes::template store<lane>(as_plain(to), raw, count);
    }
  }

  ETCH_INLINE friend V operator+(V a, V b) {
    if constexpr (is_fixed<T> && fills_lane) {
      return Lanes::template add_saturated<lane>(a.raw, b.raw);
    } else {
      return in_range(Lanes::template add<lane>(a.raw, b.raw));
    }
  }
  ETCH_INLINE friend V operator-(V a, V b) {
    if constexpr (is_fixed<T> && fills_lane) {
      return Lanes::template subtract_saturated<lane>(a.raw, b.raw);
    } else {
      return in_range(Lanes::template subtract<lane>(a.raw, b.raw));
    }
  }
  ETCH_INLINE friend V operator*(V a, V b) {
    if constexpr (!is_fixed<T>) {
      return in_range(Lanes::template multiply<lane>(a.raw, b.raw));
    } else if constexpr (fills_lane) {
      return Lanes::template multiply_fixed<lane>(a.raw, b.raw);
    } else {
      return in_range((a.raw * b.raw + all(1 << (T::fraction_bits - 1))) >> T::fraction_bits);
    }
  }
  ETCH_INLINE friend V operator-(V a) { return V(T{}) - a; }
  ETCH_INLINE static V fma(V a, V b, V c) { return a * b + c; }

  ETCH_INLINE friend V operator&(V a, V b) { return a.raw & b.raw; }
  ETCH_INLINE friend V operator|(V a, V b) { return a.raw | b.raw; }
  ETCH_INLINE friend V operator^(V a, V b) { return a.raw ^ b.raw; }
  ETCH_INLINE friend V operator&&(V a, V b) { return a & b; }
  ETCH_INLINE friend V operator||(V a, V b) { return a | b; }
  ETCH_INLINE friend V operator!(V a) { return ~a.raw; }

  // A distance has to be less than the width of T.
  ETCH_INLINE friend V operator>>(V a, int distance) {
    return a.raw >> static_cast<lane>(distance);
  }
  ETCH_INLINE friend V operator>>(V a, V distance) { return a.raw >> distance.raw; }
  ETCH_INLINE friend V operator<<(V a, V distance) {
    using bits = typename Lanes::template raw<std::make_unsigned_t<lane>>;
    return in_range(raw_type(bits(a.raw) << bits(distance.raw)));
  }

  ETCH_INLINE friend mask operator==(V a, V b) { return typename mask::raw_type(a.raw == b.raw); }
  ETCH_INLINE friend mask operator!=(V a, V b) { return typename mask::raw_type(a.raw != b.raw); }
  ETCH_INLINE friend mask operator<(V a, V b) { return typename mask::raw_type(a.raw < b.raw); }
  ETCH_INLINE friend mask operator<=(V a, V b) { return typename mask::raw_type(a.raw <= b.raw); }
  ETCH_INLINE friend mask operator>(V a, V b) { return b < a; }
  ETCH_INLINE friend mask operator>=(V a, V b) { return b <= a; }
  template <class Mask>
  ETCH_INLINE static V select(Mask which, V yes, V no) {
    return which.raw != 0 ? yes.raw : no.raw;
  }

  ETCH_INLINE static V at_least(V a, V b) { return Lanes::template max<lane>(a.raw, b.raw); }
  ETCH_INLINE static V at_most(V a, V b) { return Lanes::template min<lane>(a.raw, b.raw); }
  ETCH_INLINE static V abs(V a) { return std::is_unsigned_v<stored> ? a : at_least(a, -a); }

  // As `etch::convert`, between two integer types or two fixed-point ones.
  template <class To>
  [[nodiscard]] ETCH_INLINE with<To> to() const {
    using result = with<To>;
    if constexpr (std::is_same_v<To, bool>) {
      return *this != V(T{});
    } else if constexpr (is_mask) {
      return typename result::raw_type(raw & 1);
    } else if constexpr (!is_fixed<To> || sizeof(To) == sizeof(T)) {
      return result::in_range(typename result::raw_type(raw));
    } else if constexpr (sizeof(To) > sizeof(T)) {
      return raw * all(1 << (To::fraction_bits - T::fraction_bits));
    } else {
      return result::in_range(((raw >> (T::fraction_bits - To::fraction_bits - 1)) + 1) >> 1);
    }
  }

  // A lane's value as T would hold it: saturated in fixed point, and otherwise wrapped.
  ETCH_INLINE static V in_range(raw_type values) {
    using limits = std::numeric_limits<stored>;
    if constexpr (fills_lane) {
      return values;
    } else if constexpr (is_fixed<T>) {
      return at_most(at_least(values, all(limits::min())), all(limits::max()));
    } else if constexpr (std::is_unsigned_v<T>) {
      return values & all(limits::max());
    } else {
      constexpr int spare = 8 * (Width - static_cast<int>(sizeof(T)));
      using bits = typename Lanes::template raw<std::make_unsigned_t<lane>>;
      return raw_type(bits(values) << spare) >> spare;
    }
  }

  ETCH_INLINE static V keep_first(V value, int count, V filler) {
    using index = std::make_unsigned_t<lane>;
    static constexpr auto positions = counted<index>(std::make_integer_sequence<int, lanes>{});
    return select(with<index>::load(positions.of) < with<index>(static_cast<index>(count)), value,
                  filler);
  }

  template <class Combine>
  ETCH_INLINE static T fold(V value, Combine combine) {
    T each[lanes];
    if constexpr (Lanes::rotates) {
      ETCH_UNROLL
      for (int bytes = Lanes::bytes / 2; bytes >= Width; bytes /= 2)
        value = combine(value, V(Lanes::rotated(value.raw, bytes)));
    }
    value.store(each);
    T result = each[0];
    for (int at = 1; !Lanes::rotates && at < lanes; ++at) result = combine(result, each[at]);
    return result;
  }

  // The rest is for int32, and has the meanings that `int32_array` gives it.
  static constexpr int loaded_bytes = lanes;
  ETCH_INLINE static V widen(const std::int8_t* bytes) { return load(bytes); }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    if (count == lanes) return store_saturated(to);
    store_saturated(to, count);
  }
  template <class To, class Count = whole>
  ETCH_INLINE void store_saturated(To* to, Count count = {}) const {
    Lanes::store_saturated(to, raw, count);
  }
  template <class Entry>
  ETCH_INLINE static V gather(const Entry* table, V index) {
    return Lanes::gather(table, index.raw);
  }
  ETCH_INLINE static V max(V a, V b) { return at_least(a, b); }
  ETCH_INLINE static V min(V a, V b) { return at_most(a, b); }
  ETCH_INLINE static V high(V a, V b) { return Lanes::high(a.raw, b.raw); }
  ETCH_INLINE static V affine(V a, std::int32_t factor, std::int32_t offset) {
    return Lanes::affine(a.raw, factor, offset);
  }
  ETCH_INLINE static V add_high(V sum, V a, V b) { return sum + high(a, b); }
  ETCH_INLINE static V shift_to_even(V value, int bits, std::int32_t zero) {
    return Lanes::shift_to_even(value.raw, bits, zero);
  }
  ETCH_INLINE static V scale(V sums, V multipliers, std::int32_t zero) {
    return Lanes::scale(sums.raw, multipliers.raw, zero);
  }

 private:
  template <class Number>
  ETCH_INLINE static raw_type all(Number value) {
    return Lanes::template splat<lane>(static_cast<lane>(value));
  }

  // The same memory as the fixed-width integers that the instructions know.
  template <class Element>
  ETCH_INLINE static auto* as_plain(Element* elements) {
    using given = etch::detail::stored_as<std::remove_const_t<Element>>;
    using whole_number = signed_integer<sizeof(given)>;
    using plain = std::conditional_t<std::is_signed_v<given>, whole_number,
                                     std::make_unsigned_t<whole_number>>;
    return reinterpret_cast<std::conditional_t<std::is_const_v<Element>, const plain, plain>*>(
        elements);
  }

  template <class Index>
  struct numbers {
    Index of[lanes];
  };
  template <class Index, int... Lane>
  static constexpr numbers<Index> counted(std::integer_sequence<int, Lane...> /*all*/) {
    return {{Index{Lane}...}};
  }
};

template <class V>
inline constexpr bool is_int_vector = false;
template <class T, class Lanes, int Width>
inline constexpr bool is_int_vector<int_vector<T, Lanes, Width>> = true;

// The exact sum of vectors of int32, as two words for each lane.
template <class Lanes>
class long_sum {
 public:
  using W = int_vector<std::int32_t, Lanes>;

  ETCH_INLINE void add(W terms) {
    const bits low = low_ + terms.template to<std::uint32_t>();
    high_ = high_ + (terms >> 31) + (low < low_).template to<std::int32_t>();
    low_ = low;
  }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const {
    const auto sum = [](auto part) ETCH_LAMBDA {
      return std::int64_t{fold(part, [](auto a, auto b) ETCH_LAMBDA { return a + b; })};
    };
    return sum(high_) * 0x100000000 + sum(low_ >> 16) * 0x10000 + sum(low_ & bits(0xFFFFU));
  }

 private:
  using bits = int_vector<std::uint32_t, Lanes>;
  bits low_{bits(0U)};
  W high_{W(0)};
};

// long_dot.hpp defines it, and a back end may specialise it.
template <class Lanes>
class long_dot;

}  // namespace etch::ETCH_BUILD::simd
