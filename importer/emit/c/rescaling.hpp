// From integer sums to stored values in C, by the terms of `graph/terms.hpp`.
#pragma once

#include "emit/c/step_writer.hpp"
#include "graph/terms.hpp"

namespace etch::importer::c {

std::int32_t number(const Attributes& terms, std::string_view name);
quantised::output_stage stage_of(const Attributes& terms);
quantised::rounding rounding_of(const Attributes& terms);

// Each gives the bits of its namesake in `etch/kernels/quantised/`.
std::string requantised(const std::string& sum, const std::string& multiplier,
                        const quantised::output_stage& stage);
std::string rounded_steps(const std::string& steps, const quantised::rounding& by, DType type);
std::string centred(const std::string& stored, const Attributes& terms, std::string_view name);
// The sum is of `count` values less their zero point, and no count passes `most`.
std::string average(const std::string& sum, const std::string& count, std::int64_t most,
                    const Attributes& terms);

}  // namespace etch::importer::c
