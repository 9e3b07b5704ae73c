// The table of package kinds.
#include "package/package.hpp"

#include <algorithm>

#include "package/parts.hpp"

namespace etch::importer {

std::span<const Package> packages() {
  static constexpr Package all[] = {
      {"library", as_library, false},     {"arduino", as_arduino_library, true},
      {"zephyr", as_zephyr_module, true}, {"esp-idf", as_esp_idf_component, true},
      {"cmsis", as_cmsis_pack, true},
  };
  return all;
}

const Package& find_package(std::string_view name) {
  const auto found = std::ranges::find(packages(), name, &Package::name);
  if (found == packages().end())
    throw UsageError(fmt::format("there is no package called {}", name));
  return *found;
}

Files make_package(const Package& package, const Interface& model, Files generated,
                   const ToolOptions& tools) {
  if (package.is_source && model.settings.target.backend->uses_xsimd) {
    throw UsageError(fmt::format(
        "--package {} is for microcontrollers, and --target is {}: name the core, or use --target "
        "portable",
        package.name, model.settings.target.name));
  }
  std::erase_if(generated, [](const auto& file) { return file.first.ends_with(".cmake"); });
  return package.arrange(model, std::move(generated), tools);
}

}  // namespace etch::importer
