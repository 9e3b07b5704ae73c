// What differs between convolutions in C, once their constants are out of the library's packing.
#pragma once

#include <functional>

#include "emit/c/step_writer.hpp"

namespace etch::importer::c {

struct Filters {
  std::string sum_type = "float";
  Array weights = {};                 // by filter, channel and tap along each axis
  std::string padding = {};           // what the padding holds; empty if it adds nothing to a sum
  bool is_paired = false;             // two filters' weights share a byte
  std::optional<Array> offsets = {};  // to add to the weights of each filter
  std::function<std::string(const std::string& sum, const std::string& filter)> result =
      [](const std::string& sum, const std::string& /*filter*/) { return sum; };
};

Filters filters_of(StepWriter& out, const Node& node);

}  // namespace etch::importer::c
