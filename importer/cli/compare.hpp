// How far a tensor is from the expected one, under `etch verify`'s tolerances.
#pragma once

#include "cli/commands.hpp"

namespace etch::importer {

struct Comparison {
  bool passed = true;
  std::string problem;  // a difference of type or shape
  double largest_error = 0;
  Integers position;
  double got = 0;
  double expected = 0;
};

Comparison compare(const Constant& got, const Constant& expected, const Options& options);

}  // namespace etch::importer
