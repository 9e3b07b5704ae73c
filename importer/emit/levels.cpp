// Generates the entry point that dispatches to the best of a model's x86-64 builds.
#include "emit/levels.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "emit/lay_out.hpp"
#include "emit/spelling.hpp"
#include "graph/custom.hpp"

namespace etch::importer {

bool has_levels(const Interface& model) {
  return model.settings.target.has_levels && model.settings.target.backend->uses_xsimd &&
         model.settings.language == Language::cpp &&
         std::ranges::none_of(model.graph.nodes,
                              [](const Node& node) { return node.as<Custom>() != nullptr; });
}

std::string emit_choice_of_level(const Interface& model, const std::string& others) {
  if (!has_levels(model)) return others;
  std::vector<std::string> arguments;
  for (const auto& [type, name] : model.parameters(Interface::Counts::all))
    arguments.push_back(name);
  return fmt::format(
      "\n#if defined(ETCH_LEVEL)  // a copy for a newer CPU\n"
      "extern decltype(&run_layers) const ETCH_LEVEL = run_layers;\n#else\n{}{}#endif\n",
      lay_out(fmt::format("{}({}) {{\n  ETCH_RUN_BEST(run_layers, {});\n}}",
                          model.graph.stream ? "static etch::result advance" : "etch::result run",
                          model.parameter_list(Interface::Counts::all), comma_separated(arguments)),
              0),
      others);
}

std::string outside_copies(const Interface& model, const std::string& text) {
  return has_levels(model) ? fmt::format("#if !defined(ETCH_LEVEL)\n{}#endif\n", text) : text;
}

}  // namespace etch::importer
