// A convolution's weights and output stage in C. This is all that differs between float, int8 and
// int16 convolutions, so one set of loops serves them all.
#pragma once

#include <functional>

#include "emit/c/step_writer.hpp"

namespace etch::importer::c {

struct Filters {
  std::string sum_type = "float";
  Array weights = {};                 // by filter, channel and tap along each axis
  std::string padding = {};           // what the padding holds; empty if it adds nothing to a sum
  bool is_paired = false;             // two filters' weights share a byte
  std::optional<Array> offsets = {};  // added to each filter's weights, to undo their zero point
  // From a finished sum to an element of the output: the bias and the requantisation.
  std::function<std::string(const std::string& sum, const std::string& filter)> result =
      [](const std::string& sum, const std::string& /*filter*/) { return sum; };
};

Filters filters_of(StepWriter& out, const Node& node);

}  // namespace etch::importer::c
