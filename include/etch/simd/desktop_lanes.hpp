// The integer lanes of x86 and 64-bit Arm. Compilers find most of their instructions themselves.
#pragma once

#include "etch/simd/desktop_steps.hpp"
#include "etch/simd/int_vector.hpp"

#if defined(ETCH_HAS_DESKTOP_INTEGERS)

namespace etch::ETCH_BUILD::simd {

template <class Steps>
struct desktop_lanes : compiler_lanes<sizeof(typename Steps::vector)> {
  using vector = typename Steps::vector;
  using base = compiler_lanes<sizeof(vector)>;
  template <class L, class Like = L>
  using raw = typename base::template raw<L, Like>;
  using words = raw<std::int32_t>;
  static constexpr int word_lanes = sizeof(vector) / sizeof(std::int32_t);
  static constexpr bool adds_neighbours = true;

  // GCC widens bytes one at a time.
  template <class L, class From, class Count>
  ETCH_INLINE static raw<L> load(const From* from, Count count) {
    if constexpr (!std::is_same_v<From, std::int8_t> || sizeof(L) == 1) {
      return base::template load<L>(from, count);
    } else if constexpr (std::is_same_v<Count, whole>) {
      return raw<L>(sizeof(L) == 2 ? Steps::halves(from) : Steps::widen(from));
    } else {
      From padded[base::template lanes<L>] = {};
      __builtin_memcpy(padded, from, base::template used<L>(count));
      return load<L>(padded, whole{});
    }
  }

  template <class To, class Count>
  ETCH_INLINE static void store_saturated(To* to, words values, Count count) {
    const auto wanted = static_cast<int>(base::template used<std::int32_t>(count));
    if constexpr (sizeof(To) > 1) {
      const words raised = base::template max<std::int32_t>(values, words{} + INT16_MIN);
      base::template store<std::int32_t>(
          to, base::template min<std::int32_t>(raised, words{} + INT16_MAX), count);
    } else if constexpr (word_lanes == 16) {
      Steps::narrow(to, vector(values), wanted);
    } else {
      const auto packed = Steps::narrow(vector(values));
      if (wanted == word_lanes) return void(__builtin_memcpy(to, &packed, word_lanes));
      std::uint64_t each = 0;
      __builtin_memcpy(&each, &packed, word_lanes);
      for (int at = 0; at < wanted; ++at, each >>= 8U) to[at] = static_cast<std::int8_t>(each);
    }
  }
  ETCH_INLINE static words scale(words sums, words multipliers, std::int32_t zero) {
    return words(Steps::scale(vector(sums), vector(multipliers), zero));
  }
  // `scale` takes no negative multiplier, so the sign moves across.
  ETCH_INLINE static words high(words a, words b) {
    const words sign = b >> 31;
    return scale((a ^ sign) - sign, (b ^ sign) - sign, 0);
  }

  struct pair_sum {
    vector lanes{};

    ETCH_INLINE void add(raw<std::int16_t> a, raw<std::int16_t> b) {
#if defined(__SSE2__)
      lanes = Steps::add_pairs(lanes, vector(a), vector(b));
#else
      const auto x = int16x8_t(a);
      const auto y = int16x8_t(b);
      lanes = vmlal_high_s16(vmlal_s16(lanes, vget_low_s16(x), vget_low_s16(y)), x, y);
#endif
    }
  };
  ETCH_INLINE static vector add_neighbours(vector a, vector b) { return Steps::fold(a, b); }
  template <int Count>
  ETCH_INLINE static void store_lanes(std::int32_t* to, vector values, int first) {
    std::int32_t each[word_lanes];
    __builtin_memcpy(each, &values, sizeof values);
    __builtin_memcpy(to, each + first, Count * sizeof(std::int32_t));
  }
};

}  // namespace etch::ETCH_BUILD::simd
#endif
