// The whole numbers that an integer operation makes of its tensors' scales, in the order of the
// fields of the library's struct for it.
#pragma once

#include "etch/kernels/quantised/rescaling.hpp"
#include "graph/quantised.hpp"

namespace etch::importer {

inline Attribute term(std::string_view name, std::int64_t value) { return {name, value}; }
Attribute term(std::string_view name, const quantised::centring& by);
Attribute term(const quantised::rounding& result);

Attributes scaling_terms(scaling by);
Attributes averaging_terms(const Node& pool);
// Whether a QuantisedArithmetic is one of `quantised::wide`.
bool is_wide(const Node& arithmetic);
Attributes arithmetic_terms(const Node& arithmetic);

}  // namespace etch::importer
