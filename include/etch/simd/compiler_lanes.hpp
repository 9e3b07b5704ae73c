// The integer vector instructions beneath `int_vector`, written with the vector extensions of GCC
// and Clang. A back end inherits these, and replaces those for which its core has a better way.
//
// L is the type of a lane, a plain integer of 8, 16 or 32 bits. Memory may hold a narrower type,
// which a load extends and a store truncates. A `count` is `whole`, or from 1 up to the number of
// lanes.
#pragma once

#include <limits>

#include "etch/simd/lanes.hpp"

namespace etch::ETCH_BUILD::simd {

// What an element-wise function asks of a back end's integer lanes. Each includes those before it.
enum class lane_work {
  additive,        // sums, minima, maxima and logic on bits, all of one width
  multiplicative,  // products
  general,         // comparisons, shifts and changes of width
  scalar,          // it has no vector form
};

template <int Bytes>
using signed_integer = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t,
                       std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

template <class L, int Count>
struct compiler_vector {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops a dependent size from an alias
  typedef L type __attribute__((vector_size(Count * sizeof(L))));
};

// For a core with no vectors.
struct no_lanes {
  static constexpr bool takes(lane_work /*work*/, int /*width*/) { return false; }
  static constexpr bool looks_up_bytes = false;
  static constexpr bool shifts_lanes = false;
  static constexpr bool has_quick_gather = false;
  static constexpr bool permutes = false;
  static constexpr bool has_quick_parts = false;
  static constexpr int bytes = 4;
};

template <int Bytes>
struct compiler_lanes {
  static constexpr int bytes = Bytes;
  static constexpr bool has_quick_parts = false;
  static constexpr int unrolling = 4;
  // Whether it has `rotated`, `add_neighbours` and `look_up`, and Helium's `shift_in` and its kin.
  static constexpr bool rotates = false;
  static constexpr bool adds_neighbours = false;
  static constexpr bool looks_up_bytes = false;
  static constexpr bool shifts_lanes = false;
  // Whether `gather` is an instruction. Otherwise scalar code does better on its own.
  static constexpr bool has_quick_gather = false;
  static constexpr bool looks_up_by_halves = false;  // `look_up` also takes indices of 16 bits
  // Whether it has `permute` and `permute_bytes`, which pick any lanes of a vector, and
  // `store_bytes_where`.
  static constexpr bool permutes = false;

  // Whether such work on lanes of `width` bytes is faster here than in general registers.
  static constexpr bool takes(lane_work work, int /*width*/) { return work != lane_work::scalar; }

  template <class L>
  static constexpr int lanes = Bytes / static_cast<int>(sizeof(L));
  template <class L, class Like = L>
  using raw = typename compiler_vector<L, Bytes / sizeof(Like)>::type;

  template <class L>
  ETCH_INLINE static raw<L> splat(L value) {
    return raw<L>{} + value;
  }
  template <class L, class From, class Count>
  ETCH_INLINE static raw<L> load(const From* from, Count count) {
    raw<From, L> values{};
    __builtin_memcpy(&values, from, used<L>(count) * sizeof(From));
    return __builtin_convertvector(values, raw<L>);
  }
  template <class L, class To, class Count>
  ETCH_INLINE static void store(To* to, raw<L> values, Count count) {
    const auto cut = __builtin_convertvector(values, raw<To, L>);
    __builtin_memcpy(to, &cut, used<L>(count) * sizeof(To));
  }

  template <class L>
  ETCH_INLINE static raw<L> add(raw<L> a, raw<L> b) {
    return raw<L>(wrapping<L>(a) + wrapping<L>(b));
  }
  template <class L>
  ETCH_INLINE static raw<L> subtract(raw<L> a, raw<L> b) {
    return raw<L>(wrapping<L>(a) - wrapping<L>(b));
  }
  template <class L>
  ETCH_INLINE static raw<L> multiply(raw<L> a, raw<L> b) {
    return raw<L>(wrapping<L>(a) * wrapping<L>(b));
  }
  template <class L>
  ETCH_INLINE static raw<L> min(raw<L> a, raw<L> b) {
    return a < b ? a : b;
  }
  template <class L>
  ETCH_INLINE static raw<L> max(raw<L> a, raw<L> b) {
    return a < b ? b : a;
  }

  // These three are the arithmetic of q7, q15 and q31.
  template <class L>
  ETCH_INLINE static raw<L> add_saturated(raw<L> a, raw<L> b) {
#if defined(__clang__) && __clang_major__ >= 15
    return __builtin_elementwise_add_sat(a, b);
#else
    const raw<L> sum = add<L>(a, b);
    return ((a ^ sum) & (b ^ sum)) < 0 ? limit_beyond<L>(a) : sum;
#endif
  }
  template <class L>
  ETCH_INLINE static raw<L> subtract_saturated(raw<L> a, raw<L> b) {
#if defined(__clang__) && __clang_major__ >= 15
    return __builtin_elementwise_sub_sat(a, b);
#else
    const raw<L> difference = subtract<L>(a, b);
    return ((a ^ b) & (a ^ difference)) < 0 ? limit_beyond<L>(a) : difference;
#endif
  }
  template <class L>
  ETCH_INLINE static raw<L> multiply_fixed(raw<L> a, raw<L> b) {
    // Only -1 * -1 overflows, and nothing else gives the lowest value.
    const raw<L> product = rounded_product<L, 8 * sizeof(L) - 1>(a, b);
    return product ^ raw<L>(product == std::numeric_limits<L>::min());
  }

  ETCH_INLINE static std::int32_t largest_byte(raw<std::int8_t> values) {
    std::int8_t largest = values[0];
    for (int at = 1; at < Bytes; ++at) largest = values[at] > largest ? values[at] : largest;
    return largest;
  }

  // The rest is on lanes of 32 bits, for requantisation.
  using words = raw<std::int32_t>;

  ETCH_INLINE static words high(words a, words b) {
    return rounded_product<std::int32_t, 32>(a, b);
  }
  ETCH_INLINE static words affine(words a, std::int32_t factor, std::int32_t offset) {
    return add<std::int32_t>(multiply<std::int32_t>(a, splat(factor)), splat(offset));
  }
  ETCH_INLINE static words shift_to_even(words value, int bits, std::int32_t zero) {
    return ((value + ((1 << (bits - 1)) - 1) + ((value >> bits) & 1)) >> bits) + zero;
  }
  template <class T>
  ETCH_INLINE static words gather(const T* table, words index) {
    std::int32_t found[lanes<std::int32_t>];
    __builtin_memcpy(found, &index, sizeof index);
    for (std::int32_t& each : found) each = table[each];
    __builtin_memcpy(&index, found, sizeof index);
    return index;
  }

 protected:
  template <class L>
  static constexpr std::size_t used(whole /*all*/) {
    return lanes<L>;
  }
  template <class L>
  static constexpr std::size_t used(int count) {
    return static_cast<std::size_t>(count < lanes<L> ? count : lanes<L>);
  }

 private:
  template <class L>
  ETCH_INLINE static auto wrapping(raw<L> a) {
    return raw<std::make_unsigned_t<L>>(a);
  }
  template <class L>
  ETCH_INLINE static raw<L> limit_beyond(raw<L> a) {
    return (a >> (8 * sizeof(L) - 1)) ^ std::numeric_limits<L>::max();
  }
  template <class L, int Shift>
  ETCH_INLINE static raw<L> rounded_product(raw<L> a, raw<L> b) {
    using twice = signed_integer<2 * sizeof(L)>;
    using wide = raw<twice, L>;
    const wide exact = __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
    return __builtin_convertvector((exact + twice{twice{1} << (Shift - 1)}) >> Shift, raw<L>);
  }
};

}  // namespace etch::ETCH_BUILD::simd
