// Describes weights that have been packed: rearranged at import time into a kernel's own order.
#pragma once

#include <variant>

#include "base/constant.hpp"
#include "etch/kernels/narrow/layout.hpp"
#include "etch/kernels/planar/plan.hpp"
#include "etch/kernels/quantised/packing.hpp"
#include "etch/kernels/winograd/weights.hpp"

namespace etch::importer {

// A packed constant is a flat array. This records its logical shape and its format.
struct Packing {
  struct Panels {
    int width;
  };
  // Filters for int16 inputs, which also go with requantisation parameters.
  struct ForInt16 {
    std::int64_t groups;
    std::int64_t weight_bytes;
  };
  // Floats without their zeros.
  struct Sparse {
    std::int64_t nonzeros;
  };
  Integers shape;
  // Weights in a `filter_bank` go with a second constant, of requantisation parameters.
  std::variant<Panels, kernels::winograd_sizes, kernels::int8::filter_bank,
               kernels::narrow::matrix_layout, ForInt16, Sparse>
      layout;

  [[nodiscard]] std::string text() const;
};

// The layout of `weights`, if they are packed in a Layout.
template <class Layout, class Weights>
const Layout* packed_as(const Weights* weights) {
  return weights->packing != nullptr ? std::get_if<Layout>(&weights->packing->layout) : nullptr;
}

template <class Weights>
bool is_packed_planar(const Weights* weights) {
  const auto* panels = packed_as<Packing::Panels>(weights);
  return panels != nullptr && panels->width == planar_panel;
}

}  // namespace etch::importer
