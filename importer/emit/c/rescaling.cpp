// The C expressions that requantise integer sums.
#include "emit/c/rescaling.hpp"

#include "etch/kernels/quantised/pooling.hpp"

namespace etch::importer::c {

std::string Requantisation::operator[](std::string_view name) const {
  return out.parameter(node, prefix + std::string(name), attribute<std::int64_t>(all, name));
}

std::string Requantisation::wide(std::string_view name) const {
  return out.parameter(node, prefix + std::string(name), attribute<std::int64_t>(all, name),
                       DType::int64);
}

Requantisation Requantisation::group(std::string_view name) const {
  return {out, node, attribute<Attributes>(all, name), fmt::format("{}_", name)};
}

OutputStage output_stage_of(const Requantisation& parameters) {
  Requantisation stage = parameters.group("stage");
  Requantisation limits = stage.group("limits");
  stage.prefix = limits.prefix = "output_";
  const bool to_even = attribute<bool>(stage.all, "to_even");
  return {stage["zero"], limits["low"], limits["high"], stage["bits"],
          parameters.out.model.has_weights_file()
              ? parameters.out.parameter(parameters.node, "to_even", to_even ? 1 : 0) + " != 0"
              : fmt::to_string(to_even)};
}

std::string requantised(const std::string& sum, const std::string& multiplier,
                        const OutputStage& stage, DType type) {
  const std::string to_even =
      fmt::format("etch_shift_to_even(etch_wide_product({}, {}), {})", sum, multiplier, stage.bits);
  const std::string upward = fmt::format("etch_multiply_high({}, {})", sum, multiplier);
  return fmt::format("(int{}_t)etch_clamp({} + {}, {}, {})", 8 * size_of(type),
                     stage.to_even == "true" ? to_even
                     : stage.to_even == "false"
                         ? upward
                         : fmt::format("({} ? {} : {})", stage.to_even, to_even, upward),
                     stage.zero, stage.low, stage.high);
}

std::string rounded_steps(const std::string& steps, const std::string& bits,
                          const std::string& zero, DType type) {
  return fmt::format(
      "(int{0}_t)etch_clamp(etch_shift_to_even({1}, {2}) + {3}, INT{0}_MIN, INT{0}_MAX)",
      8 * size_of(type), steps, bits, zero);
}

std::string rounded_steps(const std::string& steps, const Requantisation& parameters) {
  const Requantisation result = parameters.group("result");
  const std::string bits = result["bits"];
  return rounded_steps(steps, bits, result["zero"], parameters.node.output()->type);
}

std::string centred(const std::string& stored, const Requantisation& by) {
  const std::string unit = by["unit"];
  return fmt::format("{} * {} + {}", stored, unit, by["offset"]);
}

std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Requantisation& parameters) {
  const DType type = parameters.node.output()->type;
  const int fraction = kernels::int8::mean_fraction_bits(most, static_cast<int>(size_of(type)));
  OutputStage stage = output_stage_of(parameters);
  stage.bits += fmt::format(" + {}", fraction);
  const std::string mean = parameters.out.let(
      "int32_t", fmt::format("{0} / {1} * {2} + {0} % {1} * {2} / {1}", sum, count, 1 << fraction),
      "mean");
  return requantised(mean, parameters["multiplier"], stage, type);
}

}  // namespace etch::importer::c
