#include "base/version.hpp"

namespace etch::importer {

std::string_view version() { return ETCH_VERSION; }

}  // namespace etch::importer
