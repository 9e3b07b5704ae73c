// Chooses identifiers for a model's tensors and sizes, and lists its functions' parameters.
#include "emit/interface.hpp"

#include <algorithm>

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
  if (has_weights_file()) identifiers.fresh("check_weights");
  identifiers.fresh("call_stack");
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

const Interface::Tensor& Interface::tensor_of(const Value* port) const {
  return *std::ranges::find(tensors, port, &Tensor::value);
}

Interface::Parameters Interface::further_parameters() const {
  Parameters all;
  if (has_weights_file()) all.emplace_back("const void*", "weights");
  if (!settings.by_rows.empty()) all.emplace_back("etch_row_source", "source");
  if (settings.yields) all.emplace_back("etch_yield", "yield");
  return all;
}

Interface::Parameters Interface::parameters(Counts counts) const {
  const bool is_c = settings.language == Language::c;
  const std::string count = is_c ? "ptrdiff_t" : "std::ptrdiff_t";
  Parameters all{{arena_type(), "arena"}};
  if (has_state()) all.emplace_back(is_c ? options.name + "_state*" : "state&", "memory");
  if (has_sizes()) all.emplace_back(is_c ? options.name + "_sizes*" : "sizes&", "actual");
  if (graph.stream && counts != Counts::none) all.emplace_back(count, "steps");
  if (settings.max_chunk > 0 && counts == Counts::all) all.emplace_back(count, "chunks");
  std::ranges::copy(further_parameters(), std::back_inserter(all));
  for (const Tensor& tensor : tensors) {
    const DType type = tensor.value->type;
    all.emplace_back(
        fmt::format("{}{}*", tensor.is_input ? "const " : "", is_c ? c_type(type) : cpp_type(type)),
        tensor.identifier + "_data");
  }
  if (has_workers()) all.emplace_back("etch::executor*", "workers");
  return all;
}

std::string Interface::parameter_list(Counts counts) const {
  std::vector<std::string> list;
  for (const auto& [type, name] : parameters(counts)) list.push_back(type + ' ' + name);
  return comma_separated(list);
}

std::string Interface::signature(std::string_view function, Counts counts) const {
  if (settings.language == Language::c)
    return fmt::format("etch_result {}_{}({})", options.name, function, parameter_list(counts));
  return fmt::format("etch::result {}({})", function, parameter_list(counts));
}

}  // namespace etch::importer
