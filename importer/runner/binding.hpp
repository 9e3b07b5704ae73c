// The header through which the harness calls a model.
#pragma once

#include "emit/interface.hpp"

namespace etch::importer {

std::string binding_of(const Interface& model);

}  // namespace etch::importer
