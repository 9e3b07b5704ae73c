#include "emit/c/rescaling.hpp"

#include "etch/kernels/quantised/pooling.hpp"

namespace etch::importer::c {

std::int32_t number(const Attributes& terms, std::string_view name) {
  return static_cast<std::int32_t>(attribute<std::int64_t>(terms, name));
}

quantised::output_stage stage_of(const Attributes& terms) {
  const auto& stage = attribute<Attributes>(terms, "stage");
  const auto& limits = attribute<Attributes>(stage, "limits");
  return {number(stage, "zero"),
          {number(limits, "low"), number(limits, "high")},
          number(stage, "bits"),
          attribute<bool>(stage, "to_even")};
}

quantised::rounding rounding_of(const Attributes& terms) {
  const auto& result = attribute<Attributes>(terms, "result");
  return {number(result, "bits"), number(result, "zero")};
}

std::string requantised(const std::string& sum, const std::string& multiplier,
                        const quantised::output_stage& stage) {
  const std::string scaled = stage.to_even ? fmt::format("etch_to_even((int64_t)({}) * {}, {})",
                                                         sum, multiplier, stage.bits)
                                           : fmt::format("etch_high({}, {})", sum, multiplier);
  return fmt::format("(int8_t)etch_clamp({} + {}, {}, {})", scaled, stage.zero, stage.limits.low,
                     stage.limits.high);
}

std::string rounded_steps(const std::string& steps, const quantised::rounding& by, DType type) {
  return fmt::format("(int{0}_t)etch_clamp(etch_to_even({1}, {2}) + {3}, INT{0}_MIN, INT{0}_MAX)",
                     8 * size_of(type), steps, by.bits, by.zero);
}

std::string centred(const std::string& stored, const Attributes& terms, std::string_view name) {
  const auto& by = attribute<Attributes>(terms, name);
  return fmt::format("(int32_t){} * {} + {}", stored, number(by, "unit"), number(by, "offset"));
}

std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Attributes& terms) {
  const int fraction = kernels::int8::mean_fraction_bits(most);
  quantised::output_stage stage = stage_of(terms);
  stage.bits += fraction;
  return requantised(
      fmt::format("{0} / {1} * {2} + {0} % {1} * {2} / {1}", sum, count, 1 << fraction),
      std::to_string(number(terms, "multiplier")), stage);
}

}  // namespace etch::importer::c
