#include "base/target.hpp"

#include "base/error.hpp"

namespace etch::importer {

std::span<const Target> targets() {
  static constexpr Target all[] = {
      {"host", "host", "native", 16, 64, true},
      {"portable", "host", "portable", 4, 16, false},
      {"cortex-m4", "cortex-m4", "portable", 4, 16, false},
      {"aarch64", "aarch64", "native", 16, 64, true},
  };
  return all;
}

const Target& find_target(std::string_view name) {
  for (const Target& target : targets()) {
    if (target.name == name) return target;
  }
  throw UsageError(fmt::format("there is no target called {}", name));
}

}  // namespace etch::importer
