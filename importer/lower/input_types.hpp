// Holds a node's inputs to the element types that its operator's schema allows.
#pragma once

#include "load/source.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

// The inputs, converted where an exporter gave one a type that is not allowed but can mean only one
// thing. Refuses any other type that is not allowed.
Values checked_inputs(Builder& builder, const source::Node& node, Values inputs);

}  // namespace etch::importer
