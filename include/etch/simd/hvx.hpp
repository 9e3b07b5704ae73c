// Hexagon's HVX with 128-byte vectors, from V62. It serves integers; floats stay on the scalar
// core.
#pragma once

#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::simd {

struct hvx_packing {
  static constexpr byte_tile tile{"hvx_packing", 64, 4, 4, 8, 64, 128, false};
  static constexpr microkernel_cost cost{1 / 30.0F};
};
using hvx_microkernels = microkernel_table<hvx_packing>;
inline constexpr description hvx_description{
    "hvx", "hvx", 4, 64, false, hvx_microkernels::list, "ETCH_HAS_HVX"};

}  // namespace etch::ETCH_BUILD::simd

#if defined(__HVX__) && __HVX_LENGTH__ == 128 && __HVX_ARCH__ >= 62
#define ETCH_HAS_HVX 1  // NOLINT(cppcoreguidelines-macro-usage)

#include "etch/simd/hvx_lanes.hpp"

namespace etch::ETCH_BUILD::simd {

// 64 lanes for each of Pairs. Widening instructions deal lanes out and narrowing ones shuffle them
// back, so each pair is held as its even lanes and then its odd lanes.
template <int Pairs>
struct hvx_int32s {
  using W = hvx_int32s;
  using vector = hexagon::vector;
  static constexpr int lanes = 64 * Pairs;

  vector part[2 * Pairs];

  template <class Each>
  ETCH_INLINE static W from(Each each) {
    W result;
    ETCH_UNROLL
    for (int at = 0; at < 2 * Pairs; ++at) result.part[at] = each(at);
    return result;
  }
  template <class Each>
  ETCH_INLINE static W from_pairs(Each each) {
    return from([&](int at) ETCH_LAMBDA {
      return at % 2 == 0 ? hexagon::low(each(at / 2)) : hexagon::high(each(at / 2));
    });
  }

  ETCH_INLINE static W splat(std::int32_t value) {
    return from([&](int /*at*/) ETCH_LAMBDA { return Q6_V_vsplat_R(value); });
  }
  ETCH_INLINE static W load(const std::int32_t* values) {
    return from_pairs([&](int at) ETCH_LAMBDA {
      return Q6_W_vdeal_VVR(hexagon::load(values + 64 * at + 32), hexagon::load(values + 64 * at),
                            -4);
    });
  }
  ETCH_INLINE void store(std::int32_t* to) const {
    ETCH_UNROLL
    for (int at = 0; at < Pairs; ++at) {
      const hexagon::pair ordered = Q6_W_vshuff_VVR(part[2 * at + 1], part[2 * at], -4);
      hexagon::store(to + 64 * at, hexagon::low(ordered));
      hexagon::store(to + 64 * at + 32, hexagon::high(ordered));
    }
  }

  // A load takes a whole vector, even where the lanes need half of one.
  static constexpr int loaded_bytes = hexagon::vector_bytes;
  ETCH_INLINE static W widen(const std::int8_t* bytes) {
    const hexagon::pair halves = Q6_Wh_vunpack_Vb(hexagon::load(bytes));
    return from_pairs([&](int at) ETCH_LAMBDA {
      return Q6_Ww_vsxt_Vh(at == 0 ? hexagon::low(halves) : hexagon::high(halves));
    });
  }
  ETCH_INLINE void narrow(std::int8_t* to, int count) const {
    const vector first = Q6_Vh_vsat_VwVw(part[1], part[0]);
    const vector last = Q6_Vh_vsat_VwVw(part[2 * Pairs - 1], part[2 * Pairs - 2]);
    hexagon::store_first(to, Q6_Vb_vpack_VhVh_sat(last, first), count);
  }

  ETCH_INLINE friend W operator+(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vadd_VwVw(a.part[at], b.part[at]); });
  }
  ETCH_INLINE friend W operator*(W a, W b) {
    return from([&](int at) ETCH_LAMBDA {
      return Q6_Vw_vmpyieacc_VwVwVuh(Q6_Vw_vmpyieo_VhVh(a.part[at], b.part[at]), a.part[at],
                                     b.part[at]);
    });
  }
  ETCH_INLINE static W max(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vmax_VwVw(a.part[at], b.part[at]); });
  }
  ETCH_INLINE static W min(W a, W b) {
    return from([&](int at) ETCH_LAMBDA { return Q6_Vw_vmin_VwVw(a.part[at], b.part[at]); });
  }

  ETCH_INLINE static W scale(W sums, W multipliers, std::int32_t zero) {
    using words = hvx_lanes::words;
    return from([&](int at) ETCH_LAMBDA {
      return vector(hvx_lanes::scale(words(sums.part[at]), words(multipliers.part[at]), zero));
    });
  }
};

// hvx_rows.hpp defines it.
template <index_t Depth, int Parts>
struct hvx_short_row_tile;

struct hvx_integers : portable_integers {
  using microkernels = hvx_microkernels;
  using packing = hvx_packing;

  using lanes = hvx_lanes;
  using vector = int_vector<std::int32_t, lanes>;
  template <int Bits, index_t Depth, int Parts>
  using row_tile =
      std::conditional_t<Bits == 8 && 32 % Depth == 0, hvx_short_row_tile<Depth, Parts>,
                         vector_row_tile<lanes, 16, Bits, Depth, Parts>>;

  using int32s = hvx_int32s<1>;
  using long_int32s = hvx_int32s<2>;

  using factor = hexagon::vector;
  ETCH_INLINE static factor factor_at(const std::int8_t* bytes) {
    return hexagon::low(Q6_Wh_vunpack_Vb(hexagon::load(bytes)));
  }
  ETCH_INLINE static int32s multiply_add(int32s sums, const std::int8_t* inputs, factor weights) {
    const hexagon::pair total = Q6_Ww_vmpyacc_WwVhVh(Q6_W_vcombine_VV(sums.part[1], sums.part[0]),
                                                     factor_at(inputs), weights);
    return {{hexagon::low(total), hexagon::high(total)}};
  }

  static constexpr index_t chunk = hexagon::vector_bytes;
  ETCH_INLINE static void move(std::int8_t* to, const std::int8_t* from) {
    hexagon::store(to, hexagon::load(from));
  }

  // Up to eight rows by 64 filters. `vrmpy` sums four depths for each of 32 filters.
  template <class Product>
  ETCH_NOINLINE static void multiply(const Product& job) {
    constexpr index_t rows = Product::max_rows;
    constexpr index_t depth = Product::padded_depth;
    constexpr int halves = Product::filters > 32 ? 2 : 1;
    // With inputs from a general register, `vrmpy` is three times as fast, but takes the weights as
    // unsigned. They are then raised by 128, and each sum starts at what makes up for that.
    constexpr bool raises = rows > 1 && depth * ceil_div(Product::filters, 32) >= 28;
    // A single row may be the caller's own tensor, at any address.
    const std::int8_t* const patches =
        rows == 1 ? job.patches
                  : static_cast<const std::int8_t*>(__builtin_assume_aligned(job.patches, 4));
    hexagon::vector starts[rows] = {};
    if constexpr (raises) lowest_times_sums<depth, Product::patch_stride>(starts, patches);
    const std::int8_t* weights = job.weights;
    for (index_t column = 0; column < Product::filters; column += int32s::lanes) {
      hexagon::vector sums[rows][2] = {};
      ETCH_UNROLL
      for (index_t row = 0; row < rows; ++row) sums[row][0] = sums[row][halves - 1] = starts[row];
      for (index_t k = 0; k < depth; k += 4, weights += 4 * int32s::lanes) {
        ETCH_UNROLL
        for (int half = 0; half < halves; ++half) {
          const hexagon::vector own = hexagon::load(weights + half * chunk);
          ETCH_UNROLL
          for (index_t row = 0; row < rows; ++row) {
            std::int32_t four = 0;
            __builtin_memcpy(&four, patches + row * Product::patch_stride + k, sizeof four);
            hexagon::vector& sum = sums[row][half];
            sum = raises ? Q6_Vw_vrmpyacc_VwVubRb(sum, Q6_V_vxor_VV(own, lowest_bytes()), four)
                         : Q6_Vw_vrmpyacc_VwVbVb(sum, Q6_V_vsplat_R(four), own);
          }
        }
      }
      if constexpr (is_narrow<Product>) return write_narrow(job, sums);
      int32s bias = job.template bias<int32s>(column);
      auto write = job.template writer<int32s>(column);
      ETCH_UNROLL
      for (index_t row = 0; row < rows; ++row) {
        const hexagon::pair dealt = Q6_W_vdeal_VVR(sums[row][1], sums[row][0], -4);
        write(row, bias + int32s{{hexagon::low(dealt), hexagon::high(dealt)}});
      }
    }
  }

 private:
  // Whether four rows of the result fit in one vector, and lie end to end.
  template <class Product, class Result = decltype(Product::output)>
  static constexpr bool is_narrow =
      Result::is_plain && Product::max_rows > 1 && Product::filters <= 32 &&
      Result::column_stride == 1 && Result::row_stride == Product::filters;

  template <class Product, index_t Rows>
  ETCH_INLINE static void write_narrow(const Product& job, const hexagon::vector (&sums)[Rows][2]) {
    using hexagon::vector;
    constexpr int filters = Product::filters;
    const auto result = job.output;
    const index_t rows = job.rows();
    const std::int32_t zero = result.zero();
    const vector bias = hexagon::load(result.parameters);
    const vector multipliers = hexagon::load(result.parameters + result.parameter_stride);
    const auto two_rows = [&](index_t row) ETCH_LAMBDA {
      const int32s both{{sums[min_of(row, Rows - 1)][0], sums[min_of(row + 1, Rows - 1)][0]}};
      const int32s scaled =
          int32s::scale(both + int32s{{bias, bias}}, {{multipliers, multipliers}}, zero);
      return Q6_Vh_vpack_VwVw_sat(scaled.part[1], scaled.part[0]);
    };
    ETCH_UNROLL
    for (index_t first = 0; first < Rows; first += 4) {
      if (first >= rows) return;
      const vector spaced = Q6_Vb_vpack_VhVh_sat(two_rows(first + 2), two_rows(first));
      vector bytes = spaced;
      ETCH_UNROLL
      for (int row = 1; row < (filters < 32 ? 4 : 1); ++row) {
        bytes = Q6_V_vmux_QVV(Q6_Q_vsetq_R(row * filters), bytes,
                              Q6_V_vror_VR(spaced, row * (32 - filters)));
      }
      hexagon::store_first(result.output + first * filters, bytes,
                           static_cast<int>(min_of(rows - first, 4)) * filters);
    }
  }

  ETCH_INLINE static hexagon::vector lowest_bytes() { return Q6_Vb_vsplat_R(lowest_byte); }

  // -128 times the sum of each row's Count bytes, in every lane. Rows take turns, to fill packets.
  template <index_t Count, index_t Stride, index_t Rows>
  ETCH_INLINE static void lowest_times_sums(hexagon::vector (&sums)[Rows],
                                            const std::int8_t* bytes) {
    const auto add = [&](index_t at, hexagon::vector factors) ETCH_LAMBDA {
      ETCH_UNROLL
      for (index_t row = 0; row < Rows; ++row) {
        sums[row] =
            Q6_Vw_vrmpyacc_VwVbVb(sums[row], hexagon::load(bytes + row * Stride + at), factors);
      }
    };
    constexpr index_t last = (Count - 1) / chunk * chunk;
    for (index_t at = 0; at < last; at += chunk) add(at, lowest_bytes());
    add(last, Q6_V_vand_QV(Q6_Q_vsetq2_R(Count - last), lowest_bytes()));
    ETCH_UNROLL
    for (int distance = 4; distance < chunk; distance *= 2) {
      ETCH_UNROLL
      for (hexagon::vector& sum : sums) sum = Q6_Vw_vadd_VwVw(sum, Q6_V_vror_VR(sum, distance));
    }
  }
};

struct hvx : portable {
  static constexpr const char* name = "hvx";
  using integers = hvx_integers;
};

}  // namespace etch::ETCH_BUILD::simd

#else

namespace etch::ETCH_BUILD::simd {
struct hvx : portable {};
}  // namespace etch::ETCH_BUILD::simd

#endif
