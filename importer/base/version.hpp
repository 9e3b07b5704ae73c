// The release of etch.
#pragma once

#include <string_view>

namespace etch::importer {

std::string_view version();

}  // namespace etch::importer
