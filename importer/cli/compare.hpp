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

// `step` is what one of `--steps` stands for in this tensor, or 0 if nothing.
Comparison compare(const Constant& got, const Constant& expected, double step,
                   const Options& options);

// The mean magnitude. Masks such as -1e9 are left out, since they would excuse any error: they are
// the values from 1e4 up that are a thousand times the smallest tenth.
double typical_magnitude(const std::vector<double>& values);

}  // namespace etch::importer
