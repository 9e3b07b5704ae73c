// What the importer has to know about a back end. Each back end states this in its own header,
// outside any #if, so that a compiler without its instructions can read it too.
#pragma once

#include <cstdint>
#include <type_traits>

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::simd {

// How int8 weights are packed for a back end's GEMM microkernel; quantised/filter_bank.hpp has
// the layout. *Depth* is the axis that a dot product sums over, often called K. A *packing* is a
// type that holds one of these as its `tile`, and its microkernel's `cost`.
struct byte_tile {
  const char* packing;  // the name of that type
  index_t panel;        // filters that lie together
  index_t run;          // bytes of one filter that lie together
  index_t depth_step;   // depth is padded to a multiple of this
  index_t rows;         // pixels that are gathered for one call of the product
  index_t lanes;        // channels of a depthwise layer that lie together
  index_t slack;  // how far a vector may reach past the last byte in use of a piece of scratch
  bool widens;    // whether the product first copies its rows as int16
  // Whether each four weights along the depth are stored in the order 0, 2, 1, 3, which is the
  // order in which Arm's SXTB16 unpacks a word of inputs.
  bool interleaves = false;
  // Whether each filter has a second bias, for a microkernel that adds 128 to its inputs to make
  // them unsigned, as x86's VNNI needs.
  bool has_unsigned_biases = false;
  // Whether each 16 bits hold 256 times a weight of an odd filter plus one of the even filter
  // before it. arm_dsp_paired.hpp says why, and which layers can be stored so.
  bool pairs_filters = false;

  [[nodiscard]] constexpr index_t place_of_depth(index_t k) const {
    return interleaves ? (k & ~index_t{3}) | (k & 1) << 1 | (k & 2) >> 1 : k;
  }
  // Where the weight of a panel's `filter` at depth `k` is stored.
  [[nodiscard]] constexpr index_t offset_in_panel(index_t filter, index_t k) const {
    const index_t place = place_of_depth(k);
    if (pairs_filters) return place / 2 * 2 * panel + filter / 2 * 4 + place % 2 * 2 + filter % 2;
    return place / run * run * panel + filter * run + place % run;
  }
  [[nodiscard]] ETCH_INLINE constexpr std::int32_t weight_in(const std::int8_t* of_panel,
                                                             index_t filter, index_t k) const {
    const std::int8_t* const stored = of_panel + offset_in_panel(filter, k);
    return *stored + (pairs_filters && filter % 2 != 0 && stored[-1] < 0 ? 1 : 0);
  }
};

// Roughly what a microkernel takes. The importer chooses between those of a back end by this.
struct microkernel_cost {
  float per_product;       // cycles, when its tile is full
  float per_result = 0;    // cycles
  index_t code_bytes = 0;  // that each layer adds
};

struct microkernel {
  byte_tile tile;
  microkernel_cost cost;
};

struct microkernel_list {
  const microkernel* first;
  const microkernel* past;

  [[nodiscard]] constexpr const microkernel* begin() const { return first; }
  [[nodiscard]] constexpr const microkernel* end() const { return past; }
};

// A back end's int8 microkernels, each named by its packing. The dispatch, the importer's choice,
// the kernel tests and the benchmarks all read this. The first one can hold any layer.
template <class... Packings>
struct microkernel_table {
  static constexpr microkernel entries[] = {{Packings::tile, Packings::cost}...};
  static constexpr microkernel_list list{entries, entries + sizeof...(Packings)};

  template <class Packing>
  static constexpr bool has = (std::is_same_v<Packing, Packings> || ...);
  template <class Visit>
  static void for_each(Visit visit) {
    (visit(Packings{}), ...);
  }
};

struct description {
  const char* name;   // of its header, and the start of the names of any others that it has
  const char* type;   // in etch::simd
  int float_panel;    // filters of packed floats that lie together
  index_t alignment;  // of the arena, and of large tensors in it
  bool has_caches;    // so kernels work in blocks that fit them, and larger code costs little
  microkernel_list microkernels;
  // What its header defines if the compiler has its instructions. Firmware that lacks it is warned.
  const char* macro = nullptr;
  bool flushes_denormals = false;
  bool has_integer_winograd = false;
  // At best, how many int8 multiplications it gets through in a cycle.
  float byte_speed = 1 / microkernels.first->cost.per_product;

  bool uses_xsimd = false;  // which then goes into the generated folder
  // RAM is plentiful, so by default it is spent on speed, and layers are not chained to save it.
  bool has_ample_ram = false;
  // Flash is plentiful, so weight-only quantised layers store their weights as floats, which
  // multiply faster.
  bool widens_weights = false;
  bool uses_winograd = false;
  bool uses_planar_convolution = false;
  // A depthwise layer of one tap is faster as element-wise work, which fuses with its neighbours.
  bool scales_channels_elementwise = false;
  bool transforms_frames_together = false;  // a short-time FFT takes a frame in each lane
};

}  // namespace etch::ETCH_BUILD::simd
