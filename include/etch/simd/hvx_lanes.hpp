// HVX's integer lanes, and its loads and stores at any address.
#pragma once

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

#include "etch/simd/permuted_rows.hpp"

namespace etch::ETCH_BUILD::simd {

namespace hexagon {

using vector = HVX_Vector;
using pair = HVX_VectorPair;
// The SDK's HVX_UVector still promises an alignment of 4.
using unaligned __attribute__((aligned(1), may_alias)) = HVX_Vector;
inline constexpr int vector_bytes = 128;

// Clang turns a run of unaligned accesses into aligned ones, the last of which may lie wholly past
// the buffer. Hiding the address keeps it from seeing the run.
ETCH_INLINE vector load(const void* from) { return *static_cast<const unaligned*>(opaque(from)); }
ETCH_INLINE void store(void* to, vector value) { *static_cast<unaligned*>(opaque(to)) = value; }

ETCH_INLINE vector low(pair both) { return Q6_V_lo_W(both); }
ETCH_INLINE vector high(pair both) { return Q6_V_hi_W(both); }

// Masked stores are aligned, so the bytes are rotated into place and may take two.
ETCH_INLINE void store_first(std::int8_t* to, vector value, int count) {
  if (count == vector_bytes) return store(to, value);
  const auto address = bit_cast<std::uintptr_t>(to);
  const auto offset = static_cast<int>(address % vector_bytes);
  auto* const line = bit_cast<vector*>(address - address % vector_bytes);
  const vector rotated = Q6_V_vlalign_VVR(value, value, offset);
  const HVX_VectorPred before = Q6_Q_vsetq_R(offset);
  const HVX_VectorPred within = Q6_Q_vsetq2_R(offset + count);
  if (offset + count <= vector_bytes) {
    Q6_vmem_QRIV(Q6_Q_and_QQn(within, before), line, rotated);
  } else {
    Q6_vmem_QnRIV(before, line, rotated);
    Q6_vmem_QRIV(within, line + 1, rotated);
  }
}

// The first `count` bytes, and then anything. It reads only the aligned lines that hold those.
ETCH_INLINE vector load_first(const void* from, int count) {
  if (__builtin_constant_p(count) && count == vector_bytes) return load(from);
  using line __attribute__((may_alias)) = HVX_Vector;
  // Clang takes it that a whole vector cannot be read from a smaller object, and would drop the
  // stores to one. So this hides the address, and also says that it reads the memory.
  asm("" : "+r"(from) : "m"(*static_cast<const char*>(from)));
  const auto address = bit_cast<std::uintptr_t>(from);
  const auto line_of = [](std::uintptr_t byte) ETCH_LAMBDA {
    return *bit_cast<const line*>(byte - byte % vector_bytes);
  };
  return Q6_V_valign_VVR(line_of(address + static_cast<unsigned>(count) - 1), line_of(address),
                         address);
}

}  // namespace hexagon

struct hvx_lanes : compiler_lanes<hexagon::vector_bytes> {
  using vector = hexagon::vector;
  static constexpr bool has_quick_parts = true;
  static constexpr int unrolling = 2;
  static constexpr bool rotates = true;
  static constexpr bool adds_neighbours = true;
  static constexpr bool looks_up_bytes = true;
  static constexpr bool permutes = true;

  template <class L, class From, class Count>
  ETCH_INLINE static raw<L> load(const From* from, Count count) {
    const auto wanted = static_cast<int>(used<L>(count) * sizeof(From));
    vector values = hexagon::load_first(from, wanted);
    if constexpr (!std::is_same_v<Count, whole>)
      values = Q6_V_vand_QV(Q6_Q_vsetq2_R(wanted), values);
    constexpr bool is_signed = std::is_signed_v<From>;
    if constexpr (sizeof(From) == 1 && sizeof(L) > 1)
      values = hexagon::low(is_signed ? Q6_Wh_vunpack_Vb(values) : Q6_Wuh_vunpack_Vub(values));
    if constexpr (sizeof(From) < 4 && sizeof(L) == 4)
      values = hexagon::low(is_signed ? Q6_Ww_vunpack_Vh(values) : Q6_Wuw_vunpack_Vuh(values));
    return raw<L>(values);
  }
  template <class L, class To, class Count>
  ETCH_INLINE static void store(To* to, raw<L> values, Count count) {
    auto cut = vector(values);
    if constexpr (sizeof(L) == 4 && sizeof(To) < 4) cut = Q6_Vh_vpacke_VwVw(cut, cut);
    if constexpr (sizeof(L) > 1 && sizeof(To) == 1) cut = Q6_Vb_vpacke_VhVh(cut, cut);
    put(to, cut, used<L>(count));
  }

  template <class L>
  ETCH_INLINE static raw<L> add_saturated(raw<L> a, raw<L> b) {
    if constexpr (sizeof(L) == 1) return raw<L>(Q6_Vb_vadd_VbVb_sat(vector(a), vector(b)));
    if constexpr (sizeof(L) == 2) return raw<L>(Q6_Vh_vadd_VhVh_sat(vector(a), vector(b)));
    if constexpr (sizeof(L) == 4) return raw<L>(Q6_Vw_vadd_VwVw_sat(vector(a), vector(b)));
  }
  template <class L>
  ETCH_INLINE static raw<L> subtract_saturated(raw<L> a, raw<L> b) {
    if constexpr (sizeof(L) == 1) return raw<L>(Q6_Vb_vsub_VbVb_sat(vector(a), vector(b)));
    if constexpr (sizeof(L) == 2) return raw<L>(Q6_Vh_vsub_VhVh_sat(vector(a), vector(b)));
    if constexpr (sizeof(L) == 4) return raw<L>(Q6_Vw_vsub_VwVw_sat(vector(a), vector(b)));
  }
  // Clang 19 would let a later shift see the whole product, as if it did not wrap.
  template <class L>
  ETCH_INLINE static raw<L> multiply(raw<L> a, raw<L> b) {
    raw<L> product = compiler_lanes::multiply<L>(a, b);
    asm("" : "+v"(product));
    return product;
  }
  template <class L>
  ETCH_INLINE static raw<L> multiply_fixed(raw<L> a, raw<L> b) {
    const auto x = vector(a);
    const auto y = vector(b);
    if constexpr (sizeof(L) == 1) {
      const hexagon::pair products = Q6_Wh_vmpy_VbVb(x, y);
      return raw<L>(Q6_Vb_vasr_VhVhR_rnd_sat(hexagon::high(products), hexagon::low(products), 7));
    } else if constexpr (sizeof(L) == 2) {
      return raw<L>(Q6_Vh_vmpy_VhVh_s1_rnd_sat(x, y));
    } else {
      return raw<L>(Q6_Vw_vmpyoacc_VwVwVh_s1_rnd_sat_shift(Q6_Vw_vmpye_VwVuh(x, y), x, y));
    }
  }

  template <class To, class Count>
  ETCH_INLINE static void store_saturated(To* to, words values, Count count) {
    vector held = Q6_Vh_vpack_VwVw_sat(vector(values), vector(values));
    if constexpr (sizeof(To) == 1) held = Q6_Vb_vpack_VhVh_sat(held, held);
    put(to, held, used<std::int32_t>(count));
  }
  ETCH_INLINE static words high(words a, words b) { return scale(a, b, 0); }
  // The product is truncated to halves; averaging it with twice the zero point rounds it.
  ETCH_INLINE static words scale(words sums, words multipliers, std::int32_t zero) {
    const vector low = Q6_Vw_vmpye_VwVuh(vector(sums), vector(multipliers));
    const vector halves =
        Q6_Vw_vmpyoacc_VwVwVh_s1_sat_shift(low, vector(sums), vector(multipliers));
    return words(Q6_Vw_vavg_VwVw_rnd(halves, Q6_V_vsplat_R(2 * zero)));
  }

  using byte_vector = raw<std::uint8_t>;

  ETCH_INLINE static byte_vector look_up(const void* table, byte_vector index) {
    const auto* const halves = static_cast<const hexagon::unaligned*>(table);
    return byte_vector(pick(pick(Q6_V_vzero(), halves[0], index, 0), halves[1], index, 1));
  }
  ETCH_INLINE static byte_vector permute_bytes(byte_vector values, byte_vector index) {
    return byte_vector(pick(Q6_V_vzero(), vector(values), index, 0));
  }
  ETCH_INLINE static words permute(words values, words index) {
    return words(permute_bytes(byte_vector(values), byte_vector(index * 0x04040404 + 0x03020100)));
  }
  // Stores the bytes for which `wanted` is not 0. All of those are among the first `count`.
  ETCH_INLINE static void store_bytes_where(void* to, byte_vector values, byte_vector wanted,
                                            int count) {
    // As in `store_first`, the bytes are rotated into place and may take two aligned stores.
    const auto address = bit_cast<std::uintptr_t>(to);
    const auto offset = static_cast<int>(address % bytes);
    auto* const line = bit_cast<vector*>(address - address % bytes);
    const vector placed = Q6_V_vlalign_VVR(vector(values), vector(values), offset);
    const auto where = [&](vector upper, vector lower) ETCH_LAMBDA {
      return Q6_Q_vand_VR(Q6_V_vlalign_VVR(upper, lower, offset), -1);
    };
    Q6_vmem_QRIV(where(vector(wanted), Q6_V_vzero()), line, placed);
    if (offset + count > bytes) Q6_vmem_QRIV(where(Q6_V_vzero(), vector(wanted)), line + 1, placed);
  }

  template <class Raw>
  ETCH_INLINE static Raw rotated(Raw values, int distance) {
    return Raw(Q6_V_vror_VR(vector(values), distance));
  }

  ETCH_INLINE static std::int32_t largest_byte(raw<std::int8_t> values) {
    ETCH_UNROLL
    for (int distance = bytes / 2; distance > 0; distance /= 2)
      values = max<std::int8_t>(values, rotated(values, distance));
    return values[0];
  }

  struct pair_sum {
    vector lanes = Q6_V_vzero();

    ETCH_INLINE void add(raw<std::int16_t> a, raw<std::int16_t> b) {
      lanes = Q6_Vw_vdmpyacc_VwVhVh_sat(lanes, vector(a), vector(b));
    }
  };
  // The sums of adjacent lanes, of two vectors laid end to end.
  ETCH_INLINE static vector add_neighbours(vector a, vector b) {
    const hexagon::pair dealt = Q6_W_vdeal_VVR(b, a, -4);
    return Q6_Vw_vadd_VwVw(hexagon::low(dealt), hexagon::high(dealt));
  }
  template <int Count>
  ETCH_INLINE static void store_lanes(std::int32_t* to, vector values, int first) {
    put(to, first == 0 ? values : rotated(values, 4 * first), Count);
  }

 private:
  // Adds to `found` the entries that lie in one half of a table of 256. Each instruction finds the
  // indices in one eighth of the table. It wants the two halves of `entries` taken in turns.
  ETCH_INLINE static vector pick(vector found, vector entries, byte_vector index, int half) {
    const vector shuffled = Q6_Vb_vshuff_Vb(entries);
    ETCH_UNROLL
    for (int eighth = 4 * half; eighth < 4 * half + 4; ++eighth)
      found = Q6_Vb_vlut32or_VbVbVbR(found, vector(index), shuffled, eighth);
    return found;
  }
  template <class To>
  ETCH_INLINE static void put(To* to, vector values, std::size_t count) {
    hexagon::store_first(reinterpret_cast<std::int8_t*>(to), values,
                         static_cast<int>(count * sizeof(To)));
  }
};

}  // namespace etch::ETCH_BUILD::simd
