// What the importer has to know about a back end. Each back end states this in its own header,
// outside any #if, so that a compiler without its instructions can read it too.
#pragma once

#include "etch/core/config.hpp"

namespace etch::ETCH_BUILD::simd {

// How int8 weights are packed for a back end's GEMM microkernel; kernels/quantised/packing.hpp has
// the layout. *Depth* is the axis that a dot product sums over, often called K. A *packing* is a
// type that holds one of these as its `tile`.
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
  bool may_raise = false;

  [[nodiscard]] constexpr index_t place_of_depth(index_t k) const {
    return interleaves ? (k & ~index_t{3}) | (k & 1) << 1 | (k & 2) >> 1 : k;
  }
  // Where the weight at depth `k` of a panel's first filter is stored.
  [[nodiscard]] constexpr index_t offset_in_panel(index_t k) const {
    return place_of_depth(k) / run * run * panel + place_of_depth(k) % run;
  }
};

struct description {
  const char* name;   // of its header, and the start of the names of any others that it has
  const char* type;   // in etch::simd
  int float_panel;    // filters of packed floats that lie together
  index_t alignment;  // of the arena, and of large tensors in it
  bool has_caches;    // so kernels work in blocks that fit them, and larger code costs little
  byte_tile bytes;
  byte_tile bytes_for_one_row = bytes;  // for a layer with a single pixel
  // At best, how many int8 multiplications it gets through for each instruction.
  float byte_speed = 0.3F;
  // What its header defines if the compiler has its instructions. Firmware that lacks it is warned.
  const char* macro = nullptr;
  bool flushes_denormals = false;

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
