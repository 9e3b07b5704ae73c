// Guards against rewrites that change rounding where it matters. A layer with weights such as 1 or
// 0.25 gives exact results on whole numbers, and a Floor or an Equal after it may rely on that.
// Rewrites that reassociate a layer's arithmetic check here first.
#pragma once

#include <unordered_set>

#include "graph/graph.hpp"

namespace etch::importer {

// Whether every weight is a whole number or has at most 4 significant bits, unlike trained weights.
bool have_few_bits(const Constant& weights);

// The values in which a tiny error could change a result by a whole step: those that reach a
// discontinuous function (a rounding, a Cast to an integer or an Equal) without passing a layer of
// trained weights, whose own rounding errors would be as large.
std::unordered_set<const Value*> rounding_sensitive_values(const Graph& graph);

}  // namespace etch::importer
