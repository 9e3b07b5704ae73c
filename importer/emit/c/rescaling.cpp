#include "emit/c/rescaling.hpp"

#include "etch/kernels/quantised/pooling.hpp"

namespace etch::importer::c {

std::string Terms::operator[](std::string_view name) const {
  return out.term(node, prefix + std::string(name), attribute<std::int64_t>(all, name));
}

std::string Terms::wide(std::string_view name) const {
  return out.term(node, prefix + std::string(name), attribute<std::int64_t>(all, name),
                  DType::int64);
}

Terms Terms::group(std::string_view name) const {
  return {out, node, attribute<Attributes>(all, name), fmt::format("{}_", name)};
}

Stage stage_of(const Terms& terms) {
  Terms stage = terms.group("stage");
  Terms limits = stage.group("limits");
  stage.prefix = limits.prefix = "output_";
  const bool to_even = attribute<bool>(stage.all, "to_even");
  return {stage["zero"], limits["low"], limits["high"], stage["bits"],
          terms.out.model.has_weights_file()
              ? terms.out.term(terms.node, "to_even", to_even ? 1 : 0) + " != 0"
              : fmt::to_string(to_even)};
}

std::string requantised(const std::string& sum, const std::string& multiplier, const Stage& stage) {
  const std::string to_even =
      fmt::format("etch_to_even(etch_wide_product({}, {}), {})", sum, multiplier, stage.bits);
  const std::string upward = fmt::format("etch_high({}, {})", sum, multiplier);
  return fmt::format("(int8_t)etch_clamp({} + {}, {}, {})",
                     stage.to_even == "true" ? to_even
                     : stage.to_even == "false"
                         ? upward
                         : fmt::format("({} ? {} : {})", stage.to_even, to_even, upward),
                     stage.zero, stage.low, stage.high);
}

std::string rounded_steps(const std::string& steps, const std::string& bits,
                          const std::string& zero, DType type) {
  return fmt::format("(int{0}_t)etch_clamp(etch_to_even({1}, {2}) + {3}, INT{0}_MIN, INT{0}_MAX)",
                     8 * size_of(type), steps, bits, zero);
}

std::string rounded_steps(const std::string& steps, const Terms& terms) {
  const Terms result = terms.group("result");
  const std::string bits = result["bits"];
  return rounded_steps(steps, bits, result["zero"], terms.node.output()->type);
}

std::string centred(const std::string& stored, const Terms& by) {
  const std::string unit = by["unit"];
  return fmt::format("{} * {} + {}", stored, unit, by["offset"]);
}

std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Terms& terms) {
  const int fraction = kernels::int8::mean_fraction_bits(most);
  Stage stage = stage_of(terms);
  stage.bits += fmt::format(" + {}", fraction);
  const std::string mean = terms.out.let(
      "int32_t", fmt::format("{0} / {1} * {2} + {0} % {1} * {2} / {1}", sum, count, 1 << fraction),
      "mean");
  return requantised(mean, terms["multiplier"], stage);
}

}  // namespace etch::importer::c
