// Requantisation in C: from an integer sum to a stored value. The multipliers, shifts and zero
// points are the ones that the C++ printer uses, so both give the same bits.
#pragma once

#include "emit/c/step_writer.hpp"
#include "graph/requantisation.hpp"

namespace etch::importer::c {

// A node's requantisation parameters, by name. Each is declared in the step when it is first used.
struct Requantisation {
  StepWriter& out;
  const Node& node;
  Attributes all;
  std::string prefix = {};

  std::string operator[](std::string_view name) const;
  // The same for a 64-bit one.
  [[nodiscard]] std::string wide(std::string_view name) const;
  [[nodiscard]] Requantisation group(std::string_view name) const;
};

// The output stage of an int8 layer: its zero point, its clamp, and how it shifts and rounds. Each
// is a C expression.
struct OutputStage {
  std::string zero;
  std::string low;
  std::string high;
  std::string bits;
  std::string to_even;  // "true", "false" or a condition
};
OutputStage output_stage_of(const Requantisation& parameters);

// sum * multiplier, shifted and rounded, plus the zero point, and clamped.
std::string requantised(const std::string& sum, const std::string& multiplier,
                        const OutputStage& stage, DType type = DType::int8);
// `steps` is a fixed-point number with `bits` fraction bits. This rounds it half to even, adds the
// zero point, and saturates it to `type`.
std::string rounded_steps(const std::string& steps, const std::string& bits,
                          const std::string& zero, DType type);
// The same to the node's type, with the parameters in the group "result".
std::string rounded_steps(const std::string& steps, const Requantisation& parameters);
// A stored value less its zero point, scaled up to fill 32 bits.
std::string centred(const std::string& stored, const Requantisation& by);
// The requantised mean of `count` values. `sum` is without their zero point, and `most` is the
// largest that `count` can be.
std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Requantisation& parameters);

}  // namespace etch::importer::c
