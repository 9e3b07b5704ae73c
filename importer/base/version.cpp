// The only file that is compiled with the version number, so a new release rebuilds little.
#include "base/version.hpp"

namespace etch::importer {

std::string_view version() { return ETCH_VERSION; }

}  // namespace etch::importer
