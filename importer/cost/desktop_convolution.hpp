// What a float convolution costs on a desktop with each algorithm. The figures serve only to choose
// between the algorithms, so only their ratios matter. They depend on caches, which emulators lack,
// so they come from timing single layers (`./dev sweep`) and not from `./dev fit`.
#pragma once

#include "etch/kernels/winograd/weights.hpp"
#include "graph/layers.hpp"

namespace etch::importer {

inline constexpr double multiplications_per_cycle = 16;

// Weights that are too large for the caches add the time to read them from memory.
double gemm_cycles(double rows, double depth, index_t filters, double weight_bytes);
double winograd_cycles(const kernels::winograd_sizes& sizes, index_t tiles);

// The two direct algorithms: one has neighbouring filters in a vector's lanes, and the planar one
// has neighbouring pixels. These figures assume 16 lanes, and the functions above assume 8.
struct ConvolutionCycles {
  double along_filters;
  double planar;  // infinite if that algorithm cannot run the layer

  // The node is a Conv whose filters have a static shape.
  explicit ConvolutionCycles(const Node& node);

  [[nodiscard]] bool favours_planar() const { return planar < 0.85 * along_filters; }
};

}  // namespace etch::importer
