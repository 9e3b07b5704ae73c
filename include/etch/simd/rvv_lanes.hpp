// The integer lanes of RISC-V's vector extension, which Clang finds from its own vector types.
#pragma once

#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::simd {

template <int Bytes>
struct rvv_lanes : compiler_lanes<Bytes> {
  using base = compiler_lanes<Bytes>;
  template <class L, class Like = L>
  using raw = typename base::template raw<L, Like>;
  using words = raw<std::int32_t>;
  static constexpr bool has_quick_parts = true;
  static constexpr int unrolling = 2;

  template <class L, class From, class Count>
  ETCH_INLINE static raw<L> load(const From* from, Count count) {
    if constexpr (!std::is_same_v<Count, whole>) {
      From padded[base::template lanes<L>] = {};
      copy(padded, from, count);
      return base::template load<L>(padded, whole{});
    }
    return base::template load<L>(from, whole{});
  }
  template <class L, class To, class Count>
  ETCH_INLINE static void store(To* to, raw<L> values, Count count) {
    if constexpr (std::is_same_v<Count, whole>) {
      base::template store<L>(to, values, count);
    } else {
      To padded[base::template lanes<L>];
      base::template store<L>(padded, values, whole{});
      copy(to, padded, count);
    }
  }

  template <class To, class Count>
  ETCH_INLINE static void store_saturated(To* to, words values, Count count) {
    const words raised =
        __builtin_elementwise_max(values, words{} + std::numeric_limits<To>::min());
    store<std::int32_t>(
        to, __builtin_elementwise_min(raised, words{} + std::numeric_limits<To>::max()), count);
  }
  ETCH_INLINE static words scale(words sums, words multipliers, std::int32_t zero) {
    return base::high(sums, multipliers) + zero;
  }

  struct pair_sum {
    using wide = raw<std::int32_t, std::int16_t>;
    wide lanes{};

    ETCH_INLINE void add(raw<std::int16_t> a, raw<std::int16_t> b) {
      lanes += __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
    }
    // Stored from its vector, it would take two changes of the vector length.
    [[nodiscard]] ETCH_INLINE std::int32_t total() const {
      return opaque(__builtin_reduce_add(lanes));
    }
  };

 private:
  // Clang's vectors have no length of their own at run time, so part of one goes through memory.
  template <class T>
  ETCH_INLINE static void copy(T* to, const T* from, int count) {
    const std::size_t size = static_cast<std::size_t>(count) * sizeof(T);
    if (__builtin_constant_p(size)) return void(__builtin_memcpy(to, from, size));
    asm volatile("vsetvli zero, %2, e8, m4, ta, ma\n vle8.v v4, (%1)\n vse8.v v4, (%0)"
                 :
                 : "r"(to), "r"(from), "r"(size)
                 : "v4", "v5", "v6", "v7", "vl", "vtype", "memory");
  }
};

}  // namespace etch::ETCH_BUILD::simd
