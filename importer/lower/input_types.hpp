// Checks a node's input types against its operator's schema.
#pragma once

#include "load/source.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

// Returns the inputs. If an exporter used a type that the schema forbids but whose meaning is
// clear, such as int32 indices, that input is cast. Any other forbidden type is refused.
Values checked_inputs(Builder& builder, const source::Node& node, Values inputs);

}  // namespace etch::importer
