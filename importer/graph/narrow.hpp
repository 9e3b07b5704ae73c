// Weight-only quantisation: weights stay at their 8, 4 or 2 bits, while activations are floats.
#pragma once

#include "graph/elementwise.hpp"

namespace etch::importer {

// Converts to float a constant that no integer layer can use, because it is quantised in blocks or
// has a scale that is not a positive float. Like `Dequantise`, it is constant-folded only after the
// rewrites have had a chance to fuse it into a layer.
struct DequantiseWeights final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return "dequantise_weights";
  }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.inputs[0]->quantisation && node.inputs[0]->constant
               ? Elementwise::fault(node)
               : "its input is not a quantised constant";
  }
};

// For each element of a quantised constant, the index of its scale and zero point.
Integers scale_indices(const Value& stored);
// The constant, dequantised to float.
Constant real_values(const Value& stored);

}  // namespace etch::importer
