// `compile --package`: arranges a generated model as a library for Arduino, Zephyr and the like.
#pragma once

#include "emit/emit.hpp"
#include "runner/toolchain.hpp"

namespace etch::importer {

struct Package {
  std::string_view name;
  // `sources` are the generated files and the headers that they include, in any language.
  Files (*arrange)(const Interface& model, Files sources, const ToolOptions& tools);
  // Whether the user's build system compiles the package. If so its weights are arrays, since not
  // all such systems support .incbin.
  bool is_source;
};

std::span<const Package> packages();
const Package& find_package(std::string_view name);

// `generated` is what `etch compile` would write.
Files make_package(const Package& package, const Interface& model, Files generated,
                   const ToolOptions& tools);

}  // namespace etch::importer
