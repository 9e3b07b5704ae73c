// Lowers custom operators: nodes that --custom maps to functions of the user's.
#pragma once

#include "lower/walker.hpp"

namespace etch::importer {

// With its domain in front, unless that is the default one.
std::string qualified_op(const source::Node& node);

// `known` holds the outputs of etch's own lowering, if it has one, and supplies their types.
Values lower_custom(Walker& walker, const Scope& scope, const source::Node& node,
                    const Values& inputs, const Values& known);

// Advice for the error about an unknown operator: the option to pass, and the function to write.
std::string how_to_supply(const source::Node& node, const Values& inputs);

}  // namespace etch::importer
