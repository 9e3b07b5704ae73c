// Generates the constants that describe each input and output in the model's headers.
#include "base/error.hpp"
#include "emit/emit.hpp"

namespace etch::importer {

namespace {

std::string description(const Interface::Tensor& tensor) {
  return fmt::format("{} {}: {}", tensor.is_input ? "Input" : "Output",
                     shortened(comment_text(tensor.name), 32),
                     shortened(comment_text(tensor.value->text()), 52));
}

std::string macro_definition(const std::string& name, const std::string& text) {
  const std::string line = fmt::format("#define {} {}\n", name, text);
  if (line.size() <= 101) return line;
  // Laid out with room for the backslashes.
  std::string lines = "#define " + name;
  const std::string body = lay_out(text, 4);
  for (const auto piece :
       std::views::split(std::string_view(body).substr(0, body.size() - 1), '\n'))
    lines += fmt::format(" \\\n{}", std::string_view(piece.begin() + 2, piece.end()));
  return lines + '\n';
}

std::string extents_of(const Value& value) {
  return fmt::format("{{{}}}", fmt::join(bounds_of(value.declared()), ", "));
}

// The class labels of a classifier's output, as string literals. Most outputs have none.
std::vector<std::string> labels_of(const Interface& model, const Interface::Tensor& tensor) {
  std::vector<std::string> literals;
  const auto found = model.graph.labels.find(tensor.name);
  if (tensor.is_input || found == model.graph.labels.end()) return literals;
  for (const std::string& name : found->second) literals.push_back(string_literal(name));
  return literals;
}

}  // namespace

std::string c_constants(const Interface& model, const Interface::Tensor& tensor) {
  const Value& value = *tensor.value;
  std::string text = fmt::format("\n/* {} */\n", description(tensor));
  const auto define = [&](std::string_view what, const auto& definition) {
    text += macro_definition(model.macro(fmt::format("{}_{}", tensor.identifier, what)),
                             fmt::to_string(definition));
  };
  define("name", string_literal(tensor.name));
  define("type", c_type(value.type));
  define("rank", value.rank());
  if (value.rank() > 0) define("shape", extents_of(value));
  define("elements", value.count().bound());
  define("bytes", value.bytes());
  if (const auto& port = tensor.scale; port && !model.has_weights_file()) {
    define("scale", literal(port->scale) + " /* real = scale * (stored - zero point) */");
    define("zero_point", fmt::format("({})", port->zero_point));
  }
  if (const auto labels = labels_of(model, tensor); !labels.empty()) {
    define("label_count", labels.size());
    define("labels", fmt::format("{{ \\\n  {} \\\n}}", fmt::join(labels, ", \\\n  ")));
  }
  if (const Port& port = *tensor.port; port.row_axis >= 0 && model.graph.stream) {
    define("time_axis", port.row_axis);
    if (!tensor.is_input)
      define("delay", fmt::format("{} /* steps of zeros before its first true one */", port.delay));
  } else if (port.row_axis >= 0) {
    define("rows", value.shape[port.row_axis]);
    define("row_bytes", fmt::format("{} /* pixel after pixel, each with all its channels */",
                                    value.bytes() / value.shape[port.row_axis].constant()));
    return text;
  }
  if (model.settings.io_in_arena) {
    const Buffer& buffer = model.plan.buffers[model.plan[&value].buffer];
    if (model.plan.regions.empty()) {
      define("offset", fmt::format("{} /* its place in the arena */", buffer.offset));
    } else {
      const Region& region = model.plan.regions[buffer.region];
      define("region", region.memory.name + " /* the member of the arenas that holds it */");
      define("offset", buffer.offset - region.start);
    }
  }
  return text;
}

std::string cpp_constants(const Interface& model, const Interface::Tensor& tensor) {
  const Value& value = *tensor.value;
  std::string quantisation;
  if (const auto& port = tensor.scale; port && !model.has_weights_file()) {
    quantisation = fmt::format(
        "  static constexpr float scale = {};  // real = scale * (stored - zero_point)\n"
        "  static constexpr std::int32_t zero_point = {};\n",
        literal(port->scale), port->zero_point);
  }
  std::string names;
  if (const auto labels = labels_of(model, tensor); !labels.empty()) {
    names = fmt::format("  static constexpr std::array<const char*, {}> labels{{\n      {}}};\n",
                        labels.size(), fmt::join(labels, ",\n      "));
  }
  if (const Port& port = *tensor.port;
      model.graph.stream && port.row_axis >= 0 && !tensor.is_input) {
    names += fmt::format(
        "  static constexpr std::ptrdiff_t delay = {};  // steps of zeros before the first true "
        "one\n"
        "  // The true steps that a whole stream gives.\n"
        "  static constexpr std::ptrdiff_t length(std::ptrdiff_t steps) {{\n    return "
        "etch::max_of({}, 0);\n  }}\n",
        port.delay, size_code(port.length, [](const Symbol&) { return "steps"; }));
  }
  return fmt::format(R"(// {0}
using {1}_t = {2};
struct {1}_info {{
  using element = {3};
  static constexpr const char* name = {4};
  static constexpr std::array<std::ptrdiff_t, {5}> shape{6};
  static constexpr std::size_t elements = {7};
{8}}};

)",
                     description(tensor), tensor.identifier,
                     view_type(tensor.element(), value, row_major_order::of(value.rank())),
                     cpp_type(value.type), string_literal(tensor.name), value.rank(),
                     extents_of(value), value.count().bound(), quantisation + names);
}

}  // namespace etch::importer
