#include "emit/interface.hpp"

#include "base/error.hpp"

namespace etch::importer {

Interface::Interface(const Graph& model, const Plan& memory, const Settings& chosen,
                     const EmitOptions& asked)
    : graph(model), plan(memory), settings(chosen), options(asked) {
  Identifiers members;
  if (graph.stream) {
    for (const char* name :
         {"steps", "chunk", "delay", "flush", "flush_calls", "run_steps", "index"})
      identifiers.fresh(name);
  }
  for (const auto& [type, name] : further_parameters()) {
    identifiers.fresh(name);
    members.fresh(name);
  }
  if (graph.weights_vary) identifiers.fresh("check_weights");
  for (const Port& port : graph.inputs) {
    const Tensor tensor{port.name, identifiers.fresh(port.name), port.value, true, port.scale,
                        &port};
    if (port.name == settings.by_rows && port.row_axis >= 0) {
      by_rows = tensor;
    } else {
      tensors.push_back(tensor);
    }
  }
  for (const Port& port : graph.outputs)
    tensors.push_back(
        {port.name, identifiers.fresh(port.name), port.value, false, port.scale, &port});
  for (const auto& symbol : graph.symbols) symbols[symbol.get()] = members.fresh(symbol->name);
}

bool Interface::has_sizes() const {
  return std::ranges::any_of(tensors,
                             [](const Tensor& tensor) { return !tensor.value->is_static(); });
}

std::string Interface::macro(std::string_view what) const {
  return upper_case(fmt::format("{}_{}", options.name, what));
}

std::string Interface::place_of(const Buffer& buffer, std::string_view arena) const {
  if (plan.regions.empty()) return fmt::format("{}, {}", arena, buffer.offset);
  const Region& region = plan.regions[buffer.region];
  return fmt::format("{}.{}, {}", arena, region.memory.name, buffer.offset - region.start);
}

std::vector<std::string> Interface::arena_ranges() const {
  std::vector<std::string> ranges;
  if (plan.regions.empty() && plan.arena_bytes > 0) ranges.emplace_back("{arena, arena_bytes}");
  for (const Region& region : plan.regions)
    ranges.push_back(fmt::format("{{arena.{}, {}}}", region.memory.name, region.bytes));
  return ranges;
}

Interface::Parameters Interface::further_parameters() const {
  Parameters all;
  if (graph.weights_vary) all.emplace_back("const void*", "weights");
  if (!settings.by_rows.empty()) all.emplace_back("etch_row_source", "source");
  if (settings.yields) all.emplace_back("etch_yield", "yield");
  return all;
}

Interface::Parameters Interface::parameters(bool with_steps) const {
  Parameters all{{arena_type(), "arena"}};
  if (has_state()) all.emplace_back("state&", "memory");
  if (has_sizes()) all.emplace_back("sizes&", "actual");
  if (with_steps) all.emplace_back("std::ptrdiff_t", "steps");
  std::ranges::copy(further_parameters(), std::back_inserter(all));
  for (const Tensor& tensor : tensors)
    all.emplace_back(tensor.element() + '*', tensor.identifier + "_data");
  if (has_workers()) all.emplace_back("etch::executor*", "workers");
  return all;
}

}  // namespace etch::importer
