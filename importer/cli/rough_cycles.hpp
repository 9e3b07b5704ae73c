// A guess at a model's cycles from its layers' sizes, for when there is no compiler to ask.
#pragma once

#include "cli/layers.hpp"

namespace etch::importer {

// None for a core that `etch bench` has no timings for either.
std::optional<std::int64_t> rough_cycles(const LayerSummary& layer, std::string_view target);
// Their sum, to two significant digits.
std::optional<std::int64_t> rough_cycles(std::span<const LayerSummary> layers,
                                         std::string_view target);

}  // namespace etch::importer
