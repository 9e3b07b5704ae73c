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
  std::vector<std::string> parts;
  if (plan.regions.empty()) parts.push_back(fmt::format("arena, {}", plan.arena_bytes));
  for (const Region& region : plan.regions)
    parts.push_back(fmt::format("arena.{}, {}", region.memory.name, region.bytes));
  return parts;
}

Interface::Ranges Interface::ranges(
    std::string_view state, const std::function<std::string(const Tensor&)>& bytes_of) const {
  Ranges given{arena_ranges(), 0};
  if (has_state()) given.all.emplace(given.all.begin(), state);
  // Tensors with places in the arena are copied to and from those, so they may lie in it.
  given.written = settings.io_in_arena ? static_cast<std::size_t>(has_state())
                                       : given.all.size() + graph.outputs.size();
  for (const bool inputs : {false, true}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.is_input == inputs)
        given.all.push_back(fmt::format("{}_data, {}", tensor.identifier, bytes_of(tensor)));
    }
  }
  return given;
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
