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

// `step` is the size of one quantisation step, which --steps multiplies; 0 if there is none.
Comparison compare(const Constant& got, const Constant& expected, double step,
                   const Options& options);

// The mean magnitude, without mask values such as -1e9, which would excuse any error. A value
// counts as a mask if it is at least 1e4, and 1000 times the 10th percentile.
double typical_magnitude(const std::vector<double>& values);

}  // namespace etch::importer
