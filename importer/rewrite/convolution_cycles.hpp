// What a float convolution costs a desktop core by each direct product, to within a factor that
// does not change the choice between them.
#pragma once

#include "graph/layers.hpp"

namespace etch::importer {

// Layouts are chosen later, but an input is planar, and element-wise work follows its operands.
bool lies_planar(const Value* value, int depth = 8);
// The Store that puts `value` in a model's output after any element-wise work, or null.
Node* planar_store(const Value* value);

struct ConvolutionCycles {
  double along_filters;
  double planar;  // infinite where it cannot serve

  // The node is a Conv whose filters have a static shape.
  explicit ConvolutionCycles(const Node& node);

  [[nodiscard]] bool favours_planar() const { return planar < 0.85 * along_filters; }
};

}  // namespace etch::importer
