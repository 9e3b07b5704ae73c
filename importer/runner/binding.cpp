#include "runner/binding.hpp"

#include "base/error.hpp"
#include "graph/statements.hpp"

namespace etch::importer {

namespace {

// Delivers the rows of an image that is whole in memory.
std::string row_server(const Interface::Tensor& image) {
  const Integers shape = image.value->static_shape();
  const int axis = image.port->row_axis;
  const std::int64_t planes = axis == 2 ? shape[1] : 1;
  return fmt::format(R"(inline int serve_row(void* image, std::ptrdiff_t row, void* pixels) {{
  constexpr std::ptrdiff_t planes = {1}, height = {2}, width = {3};
  const auto* from = static_cast<const {0}*>(image) + row * width;
  auto* to = static_cast<{0}*>(pixels);
  if (planes == 1) __builtin_memcpy(to, from, width * sizeof *to);
  for (std::ptrdiff_t x = 0; planes > 1 && x < width; ++x)
    for (std::ptrdiff_t plane = 0; plane < planes; ++plane) *to++ = from[plane * height * width + x];
  return 0;
}}
)",
                     cpp_type(image.value->type), planes, shape[axis],
                     checked_count(shape) / planes / shape[axis]);
}

// For tests. The watchdog has to be fed after each layer that multiplies and is sure to run.
std::int64_t least_yields(const Interface& model) {
  std::int64_t layers = 0;
  int depth = 0;
  for (const Step& step : model.plan.steps) {
    const Node& leader = step.leader();
    if (const auto* control = leader.as<Control>()) depth += control->depth_change();
    if (depth == 0 && leader.operation->multiply_accumulates(leader) > 0) ++layers;
  }
  return model.settings.yields ? layers : 0;
}

}  // namespace

std::string binding_of(const Interface& model) {
  const std::string& name = model.options.name;
  const bool is_c = model.settings.language == Language::c;
  std::string storage;
  std::string table;
  std::string before;
  std::string after;
  std::vector<std::string> parts;
  for (const Region& region : model.plan.regions)
    parts.push_back(fmt::format("arena + {}", region.start));
  std::vector<std::string> arguments{parts.empty() ? "arena"
                                                   : fmt::format("{{{}}}", comma_separated(parts))};
  if (model.has_state()) {
    storage += fmt::format("inline {}_state memory;\n", name);
    arguments.emplace_back(is_c ? "&memory" : "memory");
  }
  if (model.has_sizes()) {
    before = fmt::format("  {}::sizes actual{{}};\n", name);
    arguments.emplace_back("actual");
  }
  int given = 0;
  for (const auto& symbol : model.graph.given_sizes) {
    before += fmt::format("  actual.{} = static_cast<std::ptrdiff_t>(given[{}]);\n",
                          model.symbols.at(symbol.get()), given++);
  }
  if (const auto& stream = model.graph.stream)
    arguments.push_back(
        fmt::format("{} - static_cast<std::ptrdiff_t>(missing_steps)", stream->chunk));
  if (model.has_weights_file()) {
    storage += "extern \"C\" const unsigned char etch_weights[];\n";
    arguments.emplace_back("etch_weights");
  }
  std::vector<Interface::Tensor> tensors = model.tensors;
  if (const auto& image = model.by_rows) {
    const auto index = image->port - model.graph.inputs.data();
    tensors.insert(tensors.begin() + index, *image);
    storage += row_server(*image);
    arguments.push_back(fmt::format("{{serve_row, address({})}}", index));
  }
  if (model.settings.yields)
    arguments.emplace_back(
        "{[](void*) { return ++yields == cancels_at && cancels_at != 0 ? 1 : 0; }, nullptr}");
  int extents = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Interface::Tensor& tensor = tensors[index];
    const Value& value = *tensor.value;
    const bool is_served = model.by_rows && tensor.port == model.by_rows->port;
    std::string address = fmt::format("tensor{}", index);
    if (model.settings.io_in_arena && !is_served) {
      address = fmt::format("arena + {}", model.plan.buffers[model.plan[&value].buffer].offset);
    } else {
      storage += fmt::format("alignas(64) inline unsigned char {}[{}];\n", address,
                             std::max<std::int64_t>(value.bytes(), 1));
    }
    table += fmt::format("{{{}, {}}}, ", address, value.bytes());
    if (is_served) continue;
    arguments.push_back(fmt::format("etch::at<{}>(address({}), 0)",
                                    is_c ? c_type(value.type) : cpp_type(value.type), index));
    for (int axis = 0; !tensor.is_input && !value.is_static() && axis < value.rank(); ++axis) {
      after +=
          fmt::format("  extents[{}] = actual.{}_shape[{}];\n", extents++, tensor.identifier, axis);
    }
  }
  if (model.has_workers()) {
    storage += "inline etch::openmp_executor workers;\n";
    arguments.emplace_back("&workers");
  }
  return fmt::format(R"(#include "{0}.{16}"
#include <etch/model.hpp>
{1}void etch_probe(int step);
namespace binding {{
constexpr int given_count = {2}, extent_count = {3}, step_count = {4}, input_count = {5}, tensor_count = {6};
constexpr bool reuses_inputs = {13};
constexpr unsigned least_yields = {18};
inline unsigned yields, cancels_at;  // so far in this call, and the one that stops it, or 0
alignas(64) inline unsigned char arena[{7}];
{8}constexpr struct {{ unsigned char* data; std::size_t bytes; }} tensors[] = {{{9}{{}}}};
inline std::int64_t missing_steps;  // of a stream, in a call that flushes it
inline void reset() {{ {14} }}
template <class Address>
etch::result call([[maybe_unused]] const std::int64_t* given, [[maybe_unused]] std::int64_t* extents, [[maybe_unused]] Address address) {{
{10}  const auto outcome = ::{0}{17}{15}({11});
{12}  return {{static_cast<etch::status>(outcome.code), outcome.where}};
}}
}}
)",
                     name, model.has_workers() ? "#include \"etch/interop/openmp.hpp\"\n" : "",
                     given, extents, model.plan.steps.size(), model.graph.inputs.size(),
                     tensors.size(), std::max<std::int64_t>(model.plan.arena_bytes, 1), storage,
                     table, before, comma_separated(arguments), after, model.settings.reuse_inputs,
                     model.has_state() ? fmt::format("::{}_reset(&memory);", name) : "",
                     model.graph.stream ? "flush" : "run", is_c ? "h" : "hpp",
                     is_c ? "_" : "::", least_yields(model));
}

}  // namespace etch::importer
