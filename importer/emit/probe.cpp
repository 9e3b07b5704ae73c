// Generates NAME_probe by pasting the harness's server into the model's source.
#include "emit/probe.hpp"

#include "base/error.hpp"
#include "base/version.hpp"
#include "emit/binding.hpp"
#include "emit/emit.hpp"
#include "emit/levels.hpp"
#include "emit/weights_file.hpp"
#include "etch/ops/weights_file.hpp"

namespace etch::importer {

namespace {

bool is_c(const Interface& model) { return model.settings.language == Language::c; }

std::string identifying_options(const Interface& model) {
  const Settings& settings = model.settings;
  std::string words = fmt::format("--target {}", settings.target.name);
  if (is_c(model)) words += " --language c";
  if (!is_c(model) && settings.target.backend != find_target(settings.target.name).backend)
    words += " --backend portable";
  if (settings.reuse_inputs) words += " --reuse-inputs";
  if (settings.io_in_arena && !settings.reuse_inputs && !model.graph.stream)
    words += " --io-in-arena";
  if (settings.yields) words += " --yield";
  if (model.has_weights_file()) words += " --weights-at-run-time";
  if (settings.max_ram) words += fmt::format(" --max-ram {}", *settings.max_ram);
  for (const Memory& memory : settings.memories)
    words += fmt::format(" --memory {}={}", memory.name, memory.bytes);
  if (model.graph.stream) words += fmt::format(" --chunk {}", model.graph.stream->chunk);
  return words;
}

// A function that returns the CRC in the weights file's header, or 0 if the file is invalid.
std::string weights_check(const Interface& model) {
  if (!model.has_weights_file()) return "static uint32_t probe_weights_check(void) { return 0; }\n";
  return fmt::format(R"(static uint32_t probe_weights_check(void) {{
  uint32_t checksum = 0;
  if ({}_check_weights(probe_weights, {}).code == ETCH_OK)
    memmove(&checksum, (const char*)probe_weights + {}, sizeof checksum);
  return checksum;
}}
)",
                     model.options.name, model.macro("weights_bytes"),
                     offsetof(weights_header_fields, checksum));
}

std::string harness_file(const std::string& name) {
  return read_file(resource_folder() / "harness" / name);
}

}  // namespace

Identity identity_of(const Interface& model) {
  const EmitOptions usual;
  const Interface plain(model.graph, model.plan, model.settings, usual);
  Identity identity;
  std::string checksums;
  for (const auto& [name, contents] : emit(plain)) {
    if (model.has_weights_file() && name == weights_file_name(plain)) {
      identity.weights_check = value_at<weights_header_fields>(contents.text.data(), 0).checksum;
    } else {
      checksums += checksum(contents);
    }
  }
  identity.text =
      fmt::format("{} etch {} {}", checksum(checksums), version(), identifying_options(model));
  return identity;
}

Addition probe_for(const Interface& model) {
  const std::string signature = fmt::format(
      "void {}_probe({}, int (*read_byte)(void), void (*write_byte)(uint8_t), uint32_t "
      "(*read_cycles)(void))",
      model.options.name, memory_parameters(model));
  Addition probe;
  probe.declarations = fmt::format(R"(
/* `bench` paints this much of the stack, to find how much of it a call uses. */
#ifndef {0}
#define {0} ({1} + 512)
#endif

/* Serves the model to `etch run`, `verify` and `bench` with --port. `read_byte` gives the next byte
   from the host. If it gives a negative number this returns, and may be called again to go on.
   `read_cycles` gives a counter that goes up and wraps at 2^32. */
{2})",
                                   model.macro("probe_stack_bytes"),
                                   model.macro("call_stack_bytes"), lay_out(signature + ';', 0));
  probe.definitions = fmt::format(
      R"(
#define PROBE_IDENTITY {identity}
#define PROBE_STACK_BYTES {stack}
#define PROBE_STEP_HOOK {name}_probe_step
enum {{ probe_step_count = {steps} }};

{weights}
{protocol}
{server}
{board}
{head}  probe_take_memory({memory});
  probe_read_byte = read_byte;
  probe_write_byte = write_byte;
  probe_read_cycles = read_cycles;
  probe_serve();
}}
)",
      fmt::arg("identity", string_literal(identity_of(model).text)),
      fmt::arg("stack", model.macro("probe_stack_bytes")), fmt::arg("name", model.options.name),
      fmt::arg("steps", model.plan.steps.size()), fmt::arg("weights", weights_check(model)),
      fmt::arg("protocol", harness_file("protocol.h")),
      fmt::arg("server", harness_file("server.h")), fmt::arg("board", harness_file("board.h")),
      fmt::arg("head", lay_out(signature + " {", 0)), fmt::arg("memory", memory_arguments(model)));
  return probe;
}

void add_to_model(Files& files, const Interface& model, const std::vector<Addition>& additions) {
  if (additions.empty()) return;
  const std::string& name = model.options.name;
  std::string declarations;
  std::string definitions =
      "\n/* The rest of this file checks the model on a board. */\n" + binding_for_firmware(model);
  for (const Addition& each : additions) {
    declarations += each.declarations;
    definitions += each.definitions;
  }
  // The header ends by closing its `extern "C"`.
  std::string& header = files.at(name + ".h").text;
  header.insert(header.rfind("\n#ifdef __cplusplus"), declarations);

  std::string& source = files.at(name + (is_c(model) ? ".c" : ".cpp")).text;
  source += outside_copies(model, definitions);
  if (!model.options.probes) return;
  source.insert(source.find('\n') + 1,
                fmt::format("/* One firmware may serve several models, so each has its own hook. "
                            "*/\n#define {} {}_probe_step\n",
                            is_c(model) ? "etch_probe_in_c" : "etch_probe", name));
}

}  // namespace etch::importer
