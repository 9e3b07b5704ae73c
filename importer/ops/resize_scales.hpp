// The scales of Resize and Upsample, which exporters often work out from shapes.
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

struct Scale {
  double fixed = 0;
  // If it varies at run time, it is the quotient of these, computed in float.
  std::optional<std::pair<Extent, Extent>> quotient = {};
};

// Refuses an input that is neither constant nor made of quotients of sizes.
std::vector<Scale> read_scales(const OnnxNode& node, int index);

// floor(length * scale), with the product in float, so that 10 * 0.7 is 7.
Extent scaled_length(OnnxNode& node, const Extent& length, const Scale& scale);

}  // namespace etch::importer
