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
  static constexpr bool looks_up_bytes = true;
  static constexpr bool has_quick_gather = true;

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

  // Clang's vectors have no gather, so these two pass through memory to the instruction. Its
  // offsets are unsigned, and are widened to a whole address so that an index may be negative.
  template <class T>
  ETCH_INLINE static words gather(const T* table, words index) {
    using address = signed_integer<sizeof table>;
    auto offsets = __builtin_convertvector(index, raw<address, std::int32_t>) * address{sizeof(T)};
    raw<T, std::int32_t> found;
    asm("vsetivli zero, %4, e%5, m%6, ta, ma\n vle%7.v v8, (%1)\n vluxei%7.v v4, (%2), v8\n"
        "vse%5.v v4, (%3)"
        : "=m"(found)
        : "r"(&offsets), "r"(table), "r"(&found), "n"(Bytes / 4), "n"(8 * sizeof(T)),
          "n"(sizeof(T)), "n"(8 * sizeof table)
        : "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "vl",
          "vtype", "memory");
    return __builtin_convertvector(found, words);
  }
  ETCH_INLINE static raw<std::uint8_t> look_up(const void* table, raw<std::uint8_t> index) {
    asm("vsetvli zero, %3, e8, m4, ta, ma\n vle8.v v4, (%1)\n vluxei8.v v4, (%2), v4\n"
        "vse8.v v4, (%1)"
        : "+m"(index)
        : "r"(&index), "r"(table), "r"(std::size_t{Bytes})
        : "v4", "v5", "v6", "v7", "vl", "vtype", "memory");
    return index;
  }

  ETCH_INLINE static std::int32_t largest_byte(raw<std::int8_t> values) {
    return __builtin_reduce_max(values);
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
