// Helium's integer lanes. Its loads widen, its stores narrow, and both can leave lanes out.
#pragma once

#include <arm_mve.h>

#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::simd {

namespace mve {

// Converts to whichever pointer an intrinsic takes. GCC 15 has `long` built in as the type of a
// 32-bit lane, even where the system makes int32_t an `int`, as Zephyr does.
template <class T>
struct address {
  T* start;

  template <class Lane>
  ETCH_INLINE operator Lane*() const {
    static_assert(sizeof(Lane) == sizeof(T));
    return reinterpret_cast<Lane*>(const_cast<std::remove_const_t<T>*>(start));
  }
};
template <class T>
address(T*) -> address<T>;

}  // namespace mve

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
#define ETCH_BY_WIDTH(name, intrinsic)                                                        \
  template <class L>                                                                          \
  ETCH_INLINE static raw<L> name(raw<L> a, raw<L> b) {                                        \
    if constexpr (sizeof(L) == 1) return raw<L>(intrinsic##_s8(int8x16_t(a), int8x16_t(b)));  \
    if constexpr (sizeof(L) == 2) return raw<L>(intrinsic##_s16(int16x8_t(a), int16x8_t(b))); \
    if constexpr (sizeof(L) == 4) return raw<L>(intrinsic##_s32(int32x4_t(a), int32x4_t(b))); \
  }
#define ETCH_LOAD(Memory, width, intrinsic, type)                               \
  if constexpr (std::is_same_v<From, Memory> && sizeof(L) == (width)) {         \
    if constexpr (std::is_same_v<Count, whole>) {                               \
      return raw<L>(intrinsic##_##type(mve::address{from}));                    \
    } else {                                                                    \
      return raw<L>(intrinsic##_z_##type(mve::address{from}, first<L>(count))); \
    }                                                                           \
  }
#define ETCH_STORE(Memory, Vector, width, intrinsic, type)                     \
  if constexpr (sizeof(To) == sizeof(Memory) && sizeof(L) == (width)) {        \
    if constexpr (std::is_same_v<Count, whole>) {                              \
      intrinsic##_##type(mve::address{to}, Vector(values));                    \
    } else {                                                                   \
      intrinsic##_p_##type(mve::address{to}, Vector(values), first<L>(count)); \
    }                                                                          \
  }
// NOLINTEND(cppcoreguidelines-macro-usage)

struct helium_lanes : compiler_lanes<16> {
  static constexpr bool has_quick_parts = true;
  static constexpr bool looks_up_bytes = true;
  static constexpr bool shifts_lanes = true;
  static constexpr bool has_quick_gather = true;
  static constexpr bool looks_up_by_halves = true;

  template <class L, class From, class Count>
  ETCH_INLINE static raw<L> load(const From* from, [[maybe_unused]] Count count) {
    return fenced([&]() ETCH_LAMBDA {
      ETCH_LOAD(std::int8_t, 1, vldrbq, s8)
      ETCH_LOAD(std::int8_t, 2, vldrbq, s16)
      ETCH_LOAD(std::int8_t, 4, vldrbq, s32)
      ETCH_LOAD(std::uint8_t, 1, vldrbq, u8)
      ETCH_LOAD(std::uint8_t, 2, vldrbq, u16)
      ETCH_LOAD(std::uint8_t, 4, vldrbq, u32)
      ETCH_LOAD(std::int16_t, 2, vldrhq, s16)
      ETCH_LOAD(std::int16_t, 4, vldrhq, s32)
      ETCH_LOAD(std::uint16_t, 2, vldrhq, u16)
      ETCH_LOAD(std::uint16_t, 4, vldrhq, u32)
      ETCH_LOAD(std::int32_t, 4, vldrwq, s32)
      ETCH_LOAD(std::uint32_t, 4, vldrwq, u32)
    });
  }
  template <class L, class To, class Count>
  ETCH_INLINE static void store(To* to, raw<L> values, [[maybe_unused]] Count count) {
    fenced([&]() ETCH_LAMBDA {
      ETCH_STORE(std::int8_t, int8x16_t, 1, vstrbq, s8)
      ETCH_STORE(std::int8_t, int16x8_t, 2, vstrbq, s16)
      ETCH_STORE(std::int8_t, int32x4_t, 4, vstrbq, s32)
      ETCH_STORE(std::int16_t, int16x8_t, 2, vstrhq, s16)
      ETCH_STORE(std::int16_t, int32x4_t, 4, vstrhq, s32)
      ETCH_STORE(std::int32_t, int32x4_t, 4, vstrwq, s32)
    });
  }

  ETCH_BY_WIDTH(add_saturated, vqaddq)
  ETCH_BY_WIDTH(subtract_saturated, vqsubq)
  ETCH_BY_WIDTH(multiply_fixed, vqrdmulhq)

  // Each narrowing leaves its results in the low part of their lanes, which is all that is stored.
  template <class To, class Count>
  ETCH_INLINE static void store_saturated(To* to, words values, Count count) {
    auto held = int32x4_t(values);
    if constexpr (sizeof(To) == 1) {
      asm("vqmovnb.s32 %q0, %q0\n\tvqmovnb.s16 %q0, %q0" : "+w"(held));
    } else {
      asm("vqmovnb.s32 %q0, %q0" : "+w"(held));
    }
    store<std::int32_t>(to, words(held), count);
  }
  ETCH_INLINE static words high(words a, words b) {
    return words(vrmulhq_s32(int32x4_t(a), int32x4_t(b)));
  }
  ETCH_INLINE static words scale(words sums, words multipliers, std::int32_t zero) {
    return words(vaddq_n_s32(int32x4_t(high(sums, multipliers)), zero));
  }
  // Compilers have the instruction overwrite the factor, of which they then need a copy each time.
  ETCH_INLINE static words affine(words a, std::int32_t factor, std::int32_t offset) {
    auto result = int32x4_t(a);
    asm("vmlas.s32 %q0, %q1, %2" : "+w"(result) : "w"(vdupq_n_s32(factor)), "r"(offset));
    return words(result);
  }
  // A value with an even quotient is lowered by one, so that a half no longer rounds up. The
  // multiplier then does the shift, while the other pipeline goes on.
  ETCH_INLINE static words shift_to_even(words value, int bits, std::int32_t zero) {
    // By a scalar, the shift would work in place and need a copy.
    const auto quotient = words(vshlq_s32(int32x4_t(value), opaque(vdupq_n_s32(-bits))));
    return scale(value - (~quotient & 1), words{} + (1 << (32 - bits)), zero);
  }

  // Addresses wrap, so an index may be negative.
  template <class T>
  ETCH_INLINE static words gather(const T* table, words index) {
    const auto offsets = int32x4_t(index);
    int32x4_t found;
    if constexpr (sizeof(T) == 1) {
      asm("vldrb.s32 %q0, [%1, %q2]" : "=&w"(found) : "r"(table), "w"(offsets) : "memory");
    } else if constexpr (sizeof(T) == 2) {
      asm("vldrh.s32 %q0, [%1, %q2, uxtw #1]" : "=&w"(found) : "r"(table), "w"(offsets) : "memory");
    } else {
      asm("vldrw.u32 %q0, [%1, %q2, uxtw #2]" : "=&w"(found) : "r"(table), "w"(offsets) : "memory");
    }
    return words(found);
  }
  // The entries of a table of 256 bytes.
  ETCH_INLINE static raw<std::uint8_t> look_up(const void* table, raw<std::uint8_t> index) {
    uint8x16_t found;
    asm("vldrb.u8 %q0, [%1, %q2]" : "=&w"(found) : "r"(table), "w"(uint8x16_t(index)) : "memory");
    return raw<std::uint8_t>(found);
  }

  // The same for a table of up to 65536 bytes.
  ETCH_INLINE static raw<std::uint16_t> look_up(const void* table, raw<std::uint16_t> index) {
    uint16x8_t found;
    asm("vldrb.u16 %q0, [%1, %q2]" : "=&w"(found) : "r"(table), "w"(uint16x8_t(index)) : "memory");
    return raw<std::uint16_t>(found);
  }

  ETCH_INLINE static std::int32_t largest_byte(raw<std::int8_t> values) {
    return vmaxvq_s8(INT8_MIN, int8x16_t(values));
  }

  template <int Distance>
  ETCH_INLINE static words shift_saturated(words values) {
    return words(vqshlq_n_s32(int32x4_t(values), Distance));
  }
  // The upper half of each lane is that of `values`, rounded and saturated. The lower is that of
  // `rest`.
  ETCH_INLINE static words round_to_upper_half(words values, words rest) {
    return words(vqrshrntq_n_s32(int16x8_t(rest), int32x4_t(values), 16));
  }
  // For any vector of four lanes. Moves them up by one: `carried` goes in, and the last comes out
  // in it.
  template <class V, class T>
  ETCH_INLINE static V shift_in(V values, T& carried) {
    auto word = bit_cast<std::uint32_t>(carried);
    auto all = int32x4_t(values.raw);
    asm("vshlc %q0, %1, #32" : "+w"(all), "+r"(word));
    carried = bit_cast<T>(word);
    return V(decltype(values.raw)(all));
  }
  // Lanes from `begin` up to `end` are `inside`, and the others `outside`. Either may be out of
  // range.
  template <class V>
  ETCH_INLINE static V between(index_t begin, index_t end, V inside, V outside) {
    const auto below = [](index_t lane)
                           ETCH_LAMBDA { return (1U << 4 * min_of(max_of(lane, 0), 4)) - 1; };
    const auto which = static_cast<mve_pred16_t>(below(end) & ~below(begin));
    return V(
        decltype(inside.raw)(vpselq_s32(int32x4_t(inside.raw), int32x4_t(outside.raw), which)));
  }

  struct pair_sum {
    std::int32_t sum = 0;

    // Volatile, because compilers otherwise hoist the loads and then spill them.
    ETCH_INLINE void add(raw<std::int16_t> a, raw<std::int16_t> b) {
      asm volatile("vmlava.s16 %0, %q1, %q2"
                   : "+Te"(sum)
                   : "w"(int16x8_t(a)), "w"(int16x8_t(b))
                   : "memory");
    }
    [[nodiscard]] ETCH_INLINE std::int32_t total() const { return sum; }
  };

 private:
  template <class L>
  ETCH_INLINE static mve_pred16_t first(int count) {
    const auto wanted = static_cast<std::uint32_t>(count);
    return sizeof(L) == 1 ? vctp8q(wanted) : sizeof(L) == 2 ? vctp16q(wanted) : vctp32q(wanted);
  }
};
#undef ETCH_BY_WIDTH
#undef ETCH_LOAD
#undef ETCH_STORE

using helium_int32s = int_vector<std::int32_t, helium_lanes>;

template <>
class long_sum<helium_lanes> {
 public:
  ETCH_INLINE void add(helium_int32s terms) { sum_ = vaddlvaq_s32(sum_, int32x4_t(terms.raw)); }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const { return sum_; }

 private:
  std::int64_t sum_ = 0;
};

template <>
class long_dot<helium_lanes> {
 public:
  using raw = helium_lanes::raw<std::int16_t>;

  ETCH_INLINE explicit long_dot(std::uint32_t start) : sum_(start) {}
  ETCH_INLINE void add(raw a, raw b) { sum_ = vmlaldavaq_s16(sum_, int16x8_t(a), int16x8_t(b)); }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const { return sum_; }

 private:
  std::int64_t sum_;
};

}  // namespace etch::ETCH_BUILD::simd
