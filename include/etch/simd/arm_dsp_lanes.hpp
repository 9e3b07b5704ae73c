// The integer lanes of the Arm DSP extension, where an instruction works on the bytes or the halves
// of a word. A vector is two words: their loads lie together, and all but the first take one cycle.
#pragma once

#include "etch/simd/int_vector.hpp"
#include "etch/simd/thumb.hpp"

namespace etch::ETCH_BUILD::simd {

struct word_pair {
  std::uint32_t first, second;

  ETCH_INLINE friend word_pair operator&(word_pair a, word_pair b) {
    return {a.first & b.first, a.second & b.second};
  }
  ETCH_INLINE friend word_pair operator|(word_pair a, word_pair b) {
    return {a.first | b.first, a.second | b.second};
  }
  ETCH_INLINE friend word_pair operator^(word_pair a, word_pair b) {
    return {a.first ^ b.first, a.second ^ b.second};
  }
};

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
// An operation on each word, by one of three sequences, for lanes of 8, 16 and 32 bits.
#define ETCH_BY_WIDTH(name, bytes, halves, word)                                        \
  template <class L>                                                                    \
  ETCH_INLINE static word_pair name(word_pair a, word_pair b) {                         \
    const auto each = [](std::uint32_t x, std::uint32_t y) ETCH_LAMBDA {                \
      std::uint32_t result;                                                             \
      if constexpr (sizeof(L) == 1) asm(bytes : "=r"(result) : "r"(x), "r"(y) : "cc");  \
      if constexpr (sizeof(L) == 2) asm(halves : "=r"(result) : "r"(x), "r"(y) : "cc"); \
      if constexpr (sizeof(L) == 4) asm(word : "=r"(result) : "r"(x), "r"(y) : "cc");   \
      return result;                                                                    \
    };                                                                                  \
    return {each(a.first, b.first), each(a.second, b.second)};                          \
  }
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

struct arm_dsp_lanes : no_lanes {
  static constexpr int bytes = 8;
  static constexpr bool has_quick_parts = false;
  static constexpr int unrolling = 4;
  static constexpr bool rotates = false;

  static constexpr bool takes(lane_work work, int width) {
    return (dsp::loads_unaligned || width == 4) &&
           work <= (width == 1 ? lane_work::additive : lane_work::multiplicative);
  }

  template <class L>
  using raw = word_pair;

  template <class L>
  ETCH_INLINE static word_pair splat(L value) {
    using bits = std::make_unsigned_t<L>;
    const std::uint32_t word =
        static_cast<bits>(value) * (UINT32_MAX / std::numeric_limits<bits>::max());
    return {word, word};
  }
  // The assembly keeps the loads together, and from becoming an `ldrd`, which needs alignment.
  template <class L, class From>
  ETCH_INLINE static word_pair load(const From* from, whole /*count*/) {
    static_assert(sizeof(From) == sizeof(L));
    const auto* const words = reinterpret_cast<const any_word*>(from);
    std::uint32_t first;
    std::uint32_t second;
    asm volatile("ldr %0, %2\n ldr %1, %3"
                 : "=&r"(first), "=r"(second)
                 : "m"(words[0]), "m"(words[1]));
    return {first, second};
  }
  template <class L, class To>
  ETCH_INLINE static void store(To* to, word_pair values, whole /*count*/) {
    auto* const words = reinterpret_cast<any_word*>(to);
    asm volatile("str %2, %0\n str %3, %1"
                 : "=m"(words[0]), "=m"(words[1])
                 : "r"(values.first), "r"(values.second));
  }
  // Parts are quick only if the count is a constant.
  template <class L, class From>
  ETCH_INLINE static word_pair load(const From* from, int count) {
    word_pair values{};
    __builtin_memcpy(&values, from, static_cast<std::size_t>(count) * sizeof(From) % bytes);
    return values;
  }
  template <class L, class To>
  ETCH_INLINE static void store(To* to, word_pair values, int count) {
    __builtin_memcpy(to, &values, static_cast<std::size_t>(count) * sizeof(To) % bytes);
  }

  ETCH_BY_WIDTH(add, "sadd8 %0, %1, %2", "sadd16 %0, %1, %2", "add %0, %1, %2")
  ETCH_BY_WIDTH(subtract, "ssub8 %0, %1, %2", "ssub16 %0, %1, %2", "sub %0, %1, %2")
  ETCH_BY_WIDTH(add_saturated, "qadd8 %0, %1, %2", "qadd16 %0, %1, %2", "qadd %0, %1, %2")
  ETCH_BY_WIDTH(subtract_saturated, "qsub8 %0, %1, %2", "qsub16 %0, %1, %2", "qsub %0, %1, %2")

  template <class L>
  ETCH_INLINE static word_pair min(word_pair a, word_pair b) {
    return {choose<L>(a.first, b.first, b.first, a.first),
            choose<L>(a.second, b.second, b.second, a.second)};
  }
  template <class L>
  ETCH_INLINE static word_pair max(word_pair a, word_pair b) {
    return {choose<L>(a.first, b.first, a.first, b.first),
            choose<L>(a.second, b.second, a.second, b.second)};
  }

  ETCH_INLINE static std::int32_t largest_byte(word_pair values) {
    const auto larger = [](std::uint32_t a, std::uint32_t b)
                            ETCH_LAMBDA { return choose<std::int8_t>(a, b, a, b); };
    const std::uint32_t four = larger(values.first, values.second);
    const std::uint32_t two = larger(four, four << 16U);
    return static_cast<std::int32_t>(larger(two, two << 8U)) >> 24;
  }

  template <class L>
  ETCH_INLINE static word_pair multiply(word_pair a, word_pair b) {
    const auto each = [](std::uint32_t x, std::uint32_t y) ETCH_LAMBDA {
      if constexpr (sizeof(L) == 4) return x * y;
      std::uint32_t top;
      asm("smultt %1, %0, %2\n smulbb %0, %0, %2\n pkhbt %0, %0, %1, lsl #16"
          : "+r"(x), "=&r"(top)
          : "r"(y));
      return x;
    };
    return {each(a.first, b.first), each(a.second, b.second)};
  }
  template <class L>
  ETCH_INLINE static word_pair multiply_fixed(word_pair a, word_pair b) {
    const auto each = [](std::uint32_t x, std::uint32_t y) ETCH_LAMBDA {
      std::uint32_t top;
      if constexpr (sizeof(L) == 4) {
        asm("smull %0, %1, %0, %2\n lsrs %0, %0, #31\n adc %0, %0, #0\n qdadd %0, %0, %1"
            : "+r"(x), "=&r"(top)
            : "r"(y)
            : "cc");
      } else {
        asm("smlatt %1, %0, %2, %3\n smlabb %0, %0, %2, %3\n ssat %1, #16, %1, asr #15\n"
            "ssat %0, #16, %0, asr #15\n pkhbt %0, %0, %1, lsl #16"
            : "+r"(x), "=&r"(top)
            : "r"(y), "r"(0x4000));
      }
      return x;
    };
    return {each(a.first, b.first), each(a.second, b.second)};
  }

 private:
  using any_word __attribute__((may_alias, aligned(1))) = std::uint32_t;

  // In each lane, a >= b ? yes : no.
  template <class L>
  ETCH_INLINE static std::uint32_t choose(std::uint32_t a, std::uint32_t b, std::uint32_t yes,
                                          std::uint32_t no) {
    if constexpr (sizeof(L) == 4) return static_cast<L>(a) >= static_cast<L>(b) ? yes : no;
    std::uint32_t result;
    asm(".if %c5 == 7\n ssub8 %0, %1, %2\n .elseif %c5 == 8\n usub8 %0, %1, %2\n"
        ".elseif %c5 == 15\n ssub16 %0, %1, %2\n .else\n usub16 %0, %1, %2\n .endif\n sel %0, %3, "
        "%4"
        : "=&r"(result)
        : "r"(a), "r"(b), "r"(yes), "r"(no), "n"(std::numeric_limits<L>::digits)
        : "cc");
    return result;
  }
};
#undef ETCH_BY_WIDTH

template <>
class long_dot<arm_dsp_lanes> {
 public:
  ETCH_INLINE explicit long_dot(std::uint32_t start) : low_(start) {}
  ETCH_INLINE void add(word_pair a, word_pair b) {
    asm volatile("smlald %0, %1, %2, %3\n smlald %0, %1, %4, %5"
                 : "+&r"(low_), "+&r"(high_)
                 : "r"(a.first), "r"(b.first), "r"(a.second), "r"(b.second));
  }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const {
    return static_cast<std::int64_t>(std::uint64_t{high_} << 32U | low_);
  }

 private:
  std::uint32_t low_;
  std::uint32_t high_ = 0;
};

}  // namespace etch::ETCH_BUILD::simd
