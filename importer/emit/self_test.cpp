// Generates NAME_self_test as a table of steps, which harness/self_test.h interprets.
#include "emit/self_test.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "emit/lay_out.hpp"

namespace etch::importer {

namespace {

// The steps that harness/self_test.h follows, and the bytes that they refer to.
class Script {
 public:
  void add(std::string_view action, std::size_t tensor = 0, std::span<const std::byte> bytes = {},
           std::span<const std::byte> highest = {}, std::int64_t width = 1) {
    steps +=
        fmt::format("  {{probe_{}, {}, {}, {}, {}, {}}},\n", action, width, tensor, bytes.size(),
                    place_of(bytes), place_of(highest.empty() ? bytes : highest));
  }

  std::string steps;
  std::string known;

 private:
  // Equal bytes are stored once.
  std::size_t place_of(std::span<const std::byte> bytes) {
    const std::string key(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    const auto [place, is_new] = places_.try_emplace(key, size_);
    for (std::size_t index = 0; is_new && index < bytes.size(); ++index)
      known +=
          fmt::format("{}{},", size_++ % 24 == 0 ? "\n  " : "", static_cast<int>(bytes[index]));
    return place->second;
  }

  std::map<std::string, std::size_t> places_;
  std::size_t size_ = 0;
};

std::string_view check_for(DType type) {
  if (is_storage_type(type)) return "check_unsigned";
  if (is_floating(type)) return "check_floats";
  return name_of(type).starts_with("int") ? "check_signed" : "check_unsigned";
}

}  // namespace

Addition self_test_for(const Interface& model, const std::vector<KnownCall>& calls) {
  const Graph& graph = model.graph;
  Script script;
  for (const KnownCall& call : calls) {
    if (call.starts_afresh) script.add("restart");
    const Integers arguments = call_arguments(model, call.inputs, call.missing_steps);
    script.add("begin_call", 0, std::as_bytes(std::span(arguments)));
    std::size_t tensor = 0;
    for (const Port& input : graph.inputs)
      script.add("fill_input", tensor++, call.inputs.at(input.name).bytes());
    Integers extents;
    for (std::size_t output = 0; output < graph.outputs.size(); ++output) {
      if (!graph.outputs[output].value->is_static())
        std::ranges::copy(call.outputs[output].lowest.shape(), std::back_inserter(extents));
    }
    script.add("make_call", 0, std::as_bytes(std::span(extents)));
    for (const auto& [lowest, highest] : call.outputs)
      script.add(check_for(lowest.type()), tensor++, lowest.bytes(), highest.bytes(),
                 size_of(lowest.type()));
  }
  std::vector<std::string> names;
  for (const Port& output : graph.outputs) names.push_back(string_literal(output.name));

  const std::string signature =
      fmt::format("etch_result {}_self_test({})", model.options.name, memory_parameters(model));
  return {fmt::format(R"(
/* Runs the model on known inputs. If an answer differs from the one that the host found, the code
   is ETCH_INVALID_VALUE and `where` names the output. It has tensors and a state of its own. */
{})",
                      lay_out(signature + ';', 0)),
          fmt::format(R"(
static const char* const probe_output_names[] = {{{}}};
static const uint8_t probe_known[] = {{{}
}};

{}
static const probe_test_step probe_test_steps[] = {{
{}}};

{}  probe_take_memory({});
  return probe_follow(probe_test_steps, sizeof probe_test_steps / sizeof *probe_test_steps);
}}
)",
                      comma_separated(names), script.known,
                      read_file(resource_folder() / "harness" / "self_test.h"), script.steps,
                      lay_out(signature + " {", 0), memory_arguments(model))};
}

}  // namespace etch::importer
