// From integer sums to stored values in C, by the requantisation parameters of `graph/terms.hpp`.
#pragma once

#include "emit/c/step_writer.hpp"
#include "graph/terms.hpp"

namespace etch::importer::c {

// A node's parameters. Each becomes a named constant of the step once it is asked for.
struct Terms {
  StepWriter& out;
  const Node& node;
  Attributes all;
  std::string prefix = {};

  std::string operator[](std::string_view name) const;
  [[nodiscard]] std::string wide(std::string_view name) const;
  [[nodiscard]] Terms group(std::string_view name) const;
};

// The parameters of the end of an int8 layer, as names or expressions.
struct Stage {
  std::string zero;
  std::string low;
  std::string high;
  std::string bits;
  std::string to_even;  // "true", "false" or a condition
};
Stage stage_of(const Terms& terms);

// Each gives the bits of its namesake in `etch/kernels/quantised/`.
std::string requantised(const std::string& sum, const std::string& multiplier, const Stage& stage);
std::string rounded_steps(const std::string& steps, const std::string& bits,
                          const std::string& zero, DType type);
// To the node's type, by the group "result".
std::string rounded_steps(const std::string& steps, const Terms& terms);
std::string centred(const std::string& stored, const Terms& by);
// The sum is of `count` values less their zero point, and no count passes `most`.
std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Terms& terms);

}  // namespace etch::importer::c
