// Requantisation parameters ("terms"): the integer multipliers, shifts and zero points that an
// integer operation derives from its tensors' scales. Each list of attributes is in the order of
// the fields of the library's struct for that operation.
#pragma once

#include "etch/kernels/quantised/rescaling.hpp"
#include "graph/quantised.hpp"

namespace etch::importer {

inline Attribute term(std::string_view name, std::int64_t value) { return {name, value}; }
Attribute term(std::string_view name, const quantised::centring& by);
Attribute term(const quantised::rounding& result);

Attributes scaling_terms(scaling by);
Attributes averaging_terms(const Node& pool);
// Whether a QuantisedArithmetic node has a tensor wider than int8, and so uses `quantised::wide`.
bool is_wide(const Node& arithmetic);
Attributes arithmetic_terms(const Node& arithmetic);

}  // namespace etch::importer
