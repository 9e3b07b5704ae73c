#include "emit/stream_functions.hpp"

#include "base/error.hpp"
#include "emit/lay_out.hpp"

namespace etch::importer {
namespace {

using Tensor = Interface::Tensor;

std::string signature(const Interface& model, std::string_view name, bool with_steps) {
  std::vector<std::string> parameters;
  for (const auto& [type, parameter] : model.parameters(with_steps))
    parameters.push_back(type + ' ' + parameter);
  return fmt::format("etch::result {}({})", name, comma_separated(parameters));
}

std::string place_of(const Interface& model, const Tensor& tensor) {
  return fmt::format("etch::at<{}>({})", cpp_type(tensor.value->type),
                     model.place_of(model.plan.buffers[model.plan[tensor.value].buffer]));
}

// With `in_arena`, tensors that have a time axis are taken from their places there.
std::string whole_chunk(const Interface& model, bool in_arena) {
  std::vector<std::string> arguments;
  for (const auto& [type, name] : model.parameters(true)) {
    arguments.push_back(name == "steps" ? "chunk" : name);
    for (const Tensor& tensor : model.tensors) {
      if (in_arena && tensor.port->row_axis >= 0 && name == tensor.identifier + "_data")
        arguments.back() = place_of(model, tensor);
    }
  }
  return fmt::format("flush({})", comma_separated(arguments));
}

std::string run_steps(const Interface& model) {
  const std::int64_t chunk = model.graph.stream->chunk;
  std::string checks =
      fail_if(
          fmt::format("steps < 0 || steps > {} || steps % chunk != 0", model.settings.max_chunk),
          status::size_past_bound,
          fmt::format("steps must be a multiple of {} up to {}", chunk, model.settings.max_chunk)) +
      '\n';
  std::string takes;
  std::string gives;
  const auto lines_of = [](const Tensor& tensor) {
    std::int64_t lines = 1;
    for (int axis = 0; axis < tensor.port->row_axis; ++axis)
      lines *= tensor.value->shape[axis].constant();
    return lines;
  };
  const auto range_of = [](const Tensor& tensor) {
    return fmt::format(
        "{{{}_data, {}{}}}", tensor.identifier, tensor.value->bytes(),
        tensor.port->row_axis >= 0 ? " * static_cast<std::size_t>(steps / chunk)" : "");
  };
  for (const Tensor& tensor : model.tensors) {
    // Each chunk of output may replace its own chunk of input, and nothing else.
    checks += fail_if(fmt::format("etch::any_overlap({{{}, {{{}}}}}, 1)", range_of(tensor),
                                  fmt::join(model.arena_ranges(), "}, {")),
                      status::invalid_value, "a tensor overlaps the arena") +
              '\n';
    for (const Tensor& input : model.tensors) {
      if (tensor.is_input || !input.is_input) continue;
      const bool agree = input.port->row_axis >= 0 && tensor.port->row_axis >= 0 &&
                         lines_of(input) == lines_of(tensor) &&
                         input.value->bytes() == tensor.value->bytes();
      checks += fail_if(fmt::format(
                            "{}etch::any_overlap({{{}, {}}}, 1)",
                            agree ? fmt::format("static_cast<const void*>({}_data) != {}_data && ",
                                                input.identifier, tensor.identifier)
                                  : "",
                            range_of(tensor), range_of(input)),
                        status::invalid_value, "an output overlaps an input") +
                '\n';
    }
    if (tensor.port->row_axis < 0) continue;
    const std::string cut = fmt::format("{{{}, {}, steps / chunk, index}}", lines_of(tensor),
                                        tensor.value->count().constant() / lines_of(tensor));
    if (tensor.is_input)
      takes += fmt::format("  etch::take_chunk({}, {}_data, {});\n", place_of(model, tensor),
                           tensor.identifier, cut);
    if (!tensor.is_input)
      gives += fmt::format("  etch::give_chunk({}_data, {}, {});\n", tensor.identifier,
                           place_of(model, tensor), cut);
  }
  return lay_out(signature(model, "run_steps", true) + " {", 0) +
         lay_out(fmt::format("{}for (std::ptrdiff_t index = 0; index < steps / chunk; ++index) "
                             "{{\n{}  const etch::result outcome = {};\n  if (!outcome.ok()) "
                             "return outcome;\n{}}}\nreturn {{}};",
                             checks, takes, whole_chunk(model, true), gives),
                 2) +
         "}\n";
}

}  // namespace

std::string emit_stream_functions(const Interface& model) {
  if (!model.graph.stream) return {};
  const std::string run =
      lay_out(fmt::format("\n{} {{\n  return {};\n}}", signature(model, "run", false),
                          whole_chunk(model, false)),
              0);
  return model.settings.max_chunk > 0 ? run + '\n' + run_steps(model) : run;
}

}  // namespace etch::importer
