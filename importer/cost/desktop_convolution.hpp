// What a float convolution costs a desktop core by each algorithm, to within a factor that does not
// change the choice between them. Caches decide these figures, so they come from timing single
// layers (`./dev sweep`), and not from the emulators that rates.inc is fitted on.
#pragma once

#include "etch/kernels/winograd/weights.hpp"
#include "graph/layers.hpp"

namespace etch::importer {

inline constexpr double multiplications_per_cycle = 16;

// A product of `rows` rows with weights that may be too large for the caches.
double gemm_cycles(double rows, double depth, index_t filters, double weight_bytes);
double winograd_cycles(const kernels::winograd_sizes& sizes, index_t tiles);

// By each direct algorithm, with vectors twice as wide as those above.
struct ConvolutionCycles {
  double along_filters;
  double planar;  // infinite where it cannot serve

  // The node is a Conv whose filters have a static shape.
  explicit ConvolutionCycles(const Node& node);

  [[nodiscard]] bool favours_planar() const { return planar < 0.85 * along_filters; }
};

}  // namespace etch::importer
