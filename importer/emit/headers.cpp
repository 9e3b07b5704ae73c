// Generates the model's C++ header, its C header, and the C functions that wrap the C++ ones.
#include <ranges>

#include "base/error.hpp"
#include "base/version.hpp"
#include "emit/emit.hpp"
#include "emit/weights_file.hpp"
#include "graph/statements.hpp"
#include "plan/cost.hpp"

namespace etch::importer {

namespace {

using Tensor = Interface::Tensor;

constexpr std::string_view device_memory = R"(
   Kernels make unaligned accesses to it and to the tensors, which fault in Device memory. That is
   where an STM32F7 or H7 maps its SDRAM, until the MPU makes the region Normal memory.)";

constexpr std::string_view row_source_type = R"(
#ifndef ETCH_C_ROW_SOURCE
#define ETCH_C_ROW_SOURCE
/* `read` is asked for each row once, in order. It writes the row's pixels and returns 0, or
   returns anything else to stop the call. */
typedef struct etch_row_source {
  int (*read)(void* self, ptrdiff_t row, void* pixels);
  void* self;
} etch_row_source;
#endif
)";

constexpr std::string_view executor_type = R"(
#ifndef ETCH_C_TYPES
#define ETCH_C_TYPES
/* `run` calls task(closure, i) for each i below count, and returns when all have returned. */
typedef struct etch_executor {
  void (*run)(void* self, int count, void (*task)(void*, int), void* closure);
  void* self;
} etch_executor;
#endif
)";

constexpr std::string_view yield_type = R"(
#ifndef ETCH_C_YIELD
#define ETCH_C_YIELD
/* `call` is called between layers and rows. It returns 0, or anything else to stop the model. */
typedef struct etch_yield {
  int (*call)(void* self);
  void* self;
} etch_yield;
#endif
)";

// A function that runs the model.
struct Entry {
  std::string name;
  bool takes_steps;
  std::string comment;
};

std::vector<Entry> stream_entries(const Interface& model) {
  if (!model.graph.stream) return {};
  std::vector<Entry> entries{{"flush", true,
                              "Ends the stream, in FLUSH_CALLS calls: first with the `steps` left "
                              "over, if any, then with 0."}};
  if (model.settings.max_chunk > 0)
    entries.push_back(
        {"run_steps", true,
         "Takes any multiple of the chunk up to MAX_CHUNK. Tensors are dense at that length."});
  return entries;
}

std::string c_signature(const Interface& model, const Entry& entry = {"run", false, ""}) {
  const std::string& name = model.options.name;
  std::vector<std::string> parameters{model.arena_type() + " arena"};
  if (model.has_state()) parameters.push_back(name + "_state* memory");
  if (model.has_sizes()) parameters.push_back(name + "_sizes* actual");
  if (entry.takes_steps) parameters.emplace_back("ptrdiff_t steps");
  for (const auto& [type, further] : model.further_parameters())
    parameters.push_back(type + ' ' + further);
  for (const Tensor& tensor : model.tensors) {
    parameters.push_back(fmt::format("{}{}* {}", tensor.is_input ? "const " : "",
                                     c_type(tensor.value->type), tensor.identifier));
  }
  if (model.has_workers()) parameters.emplace_back("const etch_executor* workers");
  return fmt::format("etch_result {}_{}({})", name, entry.name, comma_separated(parameters));
}

std::string c_sizes(const Interface& model) {
  std::string members;
  for (const auto& symbol : model.graph.given_sizes) {
    members += fmt::format("  ptrdiff_t {}; /* in: {} */\n", model.symbols.at(symbol.get()),
                           comment_text(range_rule(*symbol)));
  }
  for (const Tensor& tensor : model.tensors) {
    if (tensor.is_input || tensor.value->is_static()) continue;
    members += fmt::format("  ptrdiff_t {}_shape[{}]; /* out */\n", tensor.identifier,
                           tensor.value->rank());
  }
  return fmt::format(
      "\n/* Tensors are dense at their actual sizes. Outputs need room for their bounds. */\n"
      "typedef struct {0}_sizes {{\n{1}}} {0}_sizes;\n",
      model.options.name, members);
}

std::string c_regions(const Interface& model) {
  std::string text;
  std::string members;
  for (const Region& region : model.plan.regions) {
    text += fmt::format(R"(
#define {0}_BYTES {1}
#define {0}_ALIGNMENT {2}
#ifndef {0}_SECTION
#define {0}_SECTION ".{3}"
#endif
#define {0}_ATTRIBUTES __attribute__((aligned({2}), section({0}_SECTION)))
)",
                        model.macro("arena_" + region.memory.name),
                        std::max<std::int64_t>(region.bytes, 1),
                        model.settings.target.backend->alignment, region.memory.name);
    members += fmt::format("  void* {};\n", region.memory.name);
  }
  if (text.empty()) return {};
  return fmt::format(
      "\n/* The arena is in these parts, each of which is an array of its own. */{0}\ntypedef "
      "struct {1} {{\n{2}}} {1};\n",
      text, model.arena_type(), members);
}

std::string c_statuses() {
  std::vector<std::string> lines;
  for (int code = 0; code < std::ssize(status_names); ++code) {
    const auto each = static_cast<status>(code);
    // Generated code never returns this status.
    if (each != status::no_temporary)
      lines.push_back(fmt::format("#define {} {}", c_status(each), code));
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

std::string c_header(const Interface& model, std::string_view further) {
  const std::string& name = model.options.name;
  std::string text = c_regions(model) + std::string(model.settings.yields ? yield_type : "");
  if (model.settings.language == Language::cpp) text += executor_type;
  if (model.by_rows) text += std::string(row_source_type) + c_constants(model, *model.by_rows);
  for (const Tensor& tensor : model.tensors) text += c_constants(model, tensor);
  const std::string& section = model.options.arena_section;
  text += further;
  if (model.has_sizes()) text += c_sizes(model);
  if (model.has_state()) {
    text += fmt::format(
        "\n/* What one call leaves for the next. All zeros is the initial state. */\n"
        "typedef struct {2}{0}_state {{\n  uint64_t bytes[{1}];\n}} "
        "{0}_state;\n\nvoid "
        "{0}_reset({0}_state* memory);\n",
        name, std::max<std::int64_t>(model.plan.state_bytes / 8, 1),
        model.settings.language == Language::c ? "" : "__attribute__((may_alias)) ");
  }
  if (model.graph.random_state != nullptr)
    text += fmt::format("void {0}_seed({0}_state* memory, uint64_t value);\n", name);
  if (const auto& stream = model.graph.stream) {
    text += fmt::format(
        "\n/* A call takes CHUNK steps. Its outputs are DELAY input steps behind. */\n#define {} "
        "{}\n#define {} {}\n#define {} {}\n",
        model.macro("chunk"), stream->chunk, model.macro("delay"), stream->delay,
        model.macro("flush_calls"), stream->flush_calls);
    if (model.settings.max_chunk > 0)
      text += fmt::format("#define {} {}\n", model.macro("max_chunk"), model.settings.max_chunk);
  }
  for (const Entry& entry : stream_entries(model))
    text +=
        fmt::format("\n/* {} */\n{}", entry.comment, lay_out(c_signature(model, entry) + ';', 0));
  return fmt::format(
      R"(/* The C interface of the model. Generated by etch. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef ETCH_C_STATUSES
#define ETCH_C_STATUSES
/* The same numbers as etch::status. */
{7}
#endif

#if !defined(ETCH_C_RESULT) && !defined(ETCH_C_TYPES)
#define ETCH_C_RESULT
/* `code` is ETCH_OK, or else `where` names the dimension or the node at fault. */
typedef struct etch_result {{
  int code;
  const char* where;
}} etch_result;
#endif

/* The release of etch that generated this. */
#define {8} "{9}"

/* The most stack that a call takes, by estimate, in an optimised build. */
#define {10} {11}

/* Working memory. It holds nothing between calls.{6} */
#define {0}_BYTES {1}
#define {0}_ALIGNMENT {2}
/* As in: static unsigned char arena[{0}_BYTES] {0}_ATTRIBUTES; */
#define {0}_ATTRIBUTES __attribute__((aligned({2}){5}))
{3}
{4}
#ifdef __cplusplus
}}
#endif
)",
      model.macro("arena"), std::max<std::int64_t>(model.plan.arena_bytes, 1),
      model.settings.target.backend->alignment, text, lay_out(c_signature(model) + ';', 0),
      section.empty() ? "" : fmt::format(", section(\"{}\")", section),
      model.settings.target.has_device_memory ? device_memory : "", c_statuses(),
      model.macro("etch_version"), version(), model.macro("call_stack_bytes"),
      call_stack_bytes(model.plan, model.settings));
}

// The body of the `run` overload that takes views. It reads the run-time sizes from them.
std::string typed_run_body(const Interface& model) {
  std::string before = model.has_sizes() ? "sizes actual{};\n" : "";
  std::string after;
  std::set<std::string> known;
  for (const Tensor& tensor : model.tensors) {
    std::vector<std::string> results;
    for (int axis = 0; axis < tensor.value->rank(); ++axis) {
      const Extent& extent = tensor.value->shape[axis];
      if (extent.is_constant()) continue;
      results.push_back(fmt::format("actual.{}_shape[{}]", tensor.identifier, axis));
      if (!tensor.is_input) continue;
      const std::string member = "actual." + model.symbols.at(extent.symbols().front());
      const std::string given = fmt::format("{}.extent({})", tensor.identifier, axis);
      before += known.insert(member).second ? fmt::format("{} = {};", member, given)
                                            : fail_if(fmt::format("{} != {}", member, given),
                                                      status::size_mismatch, extent.text());
      before += '\n';
    }
    if (!tensor.is_input && !results.empty())
      after += fmt::format("if (outcome.ok()) {}.resize({});\n", tensor.identifier,
                           comma_separated(results));
  }
  std::vector<std::string> arguments;
  for (const auto& [type, name] : model.parameters()) {
    arguments.push_back(name.ends_with("_data") ? name.substr(0, name.size() - 5) + ".data()"
                                                : name);
  }
  const std::string call = fmt::format("run({})", comma_separated(arguments));
  return before +
         (after.empty()
              ? fmt::format("return {};", call)
              : fmt::format("const etch::result outcome = {};\n{}return outcome;", call, after));
}

// The library is included with <>, so that two generated folders share one copy of it.
std::string cpp_header(const Interface& model) {
  const std::string& name = model.options.name;
  const std::string workers = model.has_workers() ? ", etch::executor* workers = nullptr" : "";
  std::vector<std::string> parts;
  for (const Region& region : model.plan.regions)
    parts.push_back(fmt::format("arena_ + {}", region.start));
  const std::string own_arena =
      parts.empty() ? "arena_" : fmt::format("{{{}}}", comma_separated(parts));
  std::string types;
  std::string members;
  std::vector<std::string> views;
  std::vector<std::string> arguments;
  if (model.by_rows) types += cpp_constants(model, *model.by_rows);
  for (const auto& [type, further] : model.further_parameters()) {
    views.push_back(type + ' ' + further);
    arguments.push_back(further);
  }
  for (const Tensor& tensor : model.tensors) {
    const dims order = row_major_order::of(tensor.value->rank());
    types += cpp_constants(model, tensor);
    // An output of bounded size is taken by reference, so that `run` can resize it.
    views.push_back(fmt::format("{0}_t{1} {0}", tensor.identifier,
                                tensor.is_input || tensor.value->is_static() ? "" : "&"));
    arguments.push_back(tensor.identifier);
    if (!model.settings.io_in_arena) continue;
    members += fmt::format(
        "auto {0}() {{\n  return {1}(etch::at<{2}>(arena_, {3}));\n}}\n", tensor.identifier,
        view_type(cpp_type(tensor.value->type), *tensor.value, order), cpp_type(tensor.value->type),
        model.plan.buffers[model.plan[tensor.value].buffer].offset);
  }
  if (!members.empty())
    members =
        "\n// Each tensor's place in the arena. Passing these to run saves a copy.\n" + members;
  if (model.has_weights_file()) {
    types +=
        fmt::format(R"(inline etch::result check_weights(const void* weights, std::size_t bytes) {{
  const etch_result outcome = ::{}_check_weights(weights, bytes);
  return {{static_cast<etch::status>(outcome.code), outcome.where}};
}}

)",
                    name);
  }
  if (model.has_sizes()) types += fmt::format("using sizes = ::{}_sizes;\n\n", name);
  if (model.has_state()) {
    types += fmt::format("using state = ::{}_state;\n\n", name);
    members += fmt::format("\nvoid reset() {{ ::{}_reset(&state_); }}\n", name);
  }
  if (model.graph.random_state != nullptr)
    members +=
        fmt::format("void seed(std::uint64_t value) {{ ::{}_seed(&state_, value); }}\n", name);

  const auto pointers = [&](bool with_steps) {
    std::vector<std::string> all;
    for (const auto& [type, parameter] :
         model.parameters(with_steps ? Interface::Counts::steps : Interface::Counts::none)) {
      if (parameter != "workers") all.push_back(type + ' ' + parameter);
    }
    return comma_separated(all);
  };
  if (model.graph.stream) {
    for (const std::string_view constant : {"chunk", "delay", "flush_calls"})
      types += fmt::format("inline constexpr std::ptrdiff_t {} = {};\n", constant,
                           model.macro(constant));
    for (const Entry& entry : stream_entries(model)) {
      types += fmt::format("\n// {}\netch::result {}({}{});\n", entry.comment, entry.name,
                           pointers(true), workers);
      const std::string list = pointers(true).substr(pointers(true).find("std::ptrdiff_t steps"));
      std::vector<std::string> passed{own_arena, "state_"};
      for (const auto& [type, parameter] :
           model.parameters(Interface::Counts::steps) | std::views::drop(2))
        passed.push_back(parameter);
      members += fmt::format("etch::result {0}({1}{2}) {{\n  return ::{3}::{0}({4});\n}}\n",
                             entry.name, list, workers, name, comma_separated(passed));
    }
    types += '\n';
  }
  const std::string own = fmt::format(
      "etch::result run({0}{1}) {{\n  return ::{2}::run({7}, {3}{4}{5});\n}}\n{6}",
      comma_separated(views), workers, name, model.has_state() ? "state_, " : "",
      comma_separated(arguments), model.has_workers() ? ", workers" : "", members, own_arena);
  const bool has_storage_types = std::ranges::any_of(
      model.graph.values, [](const Value& value) { return is_storage_type(value.type); });
  return lay_out(
      fmt::format(
          R"(// The C++ interface of the model. Generated by etch.
#pragma once

#include <etch/model.hpp>
{storage}
#include "{name}.h"

namespace {name} {{

{types}// Working memory. It holds nothing between calls.
inline constexpr std::size_t arena_bytes = {arena};
inline constexpr std::size_t arena_alignment = {alignment};

// Runs the model in the caller's arena. No tensor may overlap that, nor an output another tensor.
etch::result run({pointers}{workers});

inline etch::result run({arena_type} arena, {state}{views}{workers}) {{
{body}}}

// The model with an arena of its own. A large one belongs in static storage.
class model {{
 public:
{own}
 private:
  alignas(arena_alignment) unsigned char arena_[{arena_macro}];{own_state}
}};

}}  // namespace {name})",
          fmt::arg("storage", has_storage_types ? "#include <etch/core/storage_types.hpp>\n" : ""),
          fmt::arg("name", name), fmt::arg("arena_type", model.arena_type()),
          fmt::arg("arena_macro", model.macro("arena_bytes")), fmt::arg("types", types),
          fmt::arg("arena", model.plan.arena_bytes),
          fmt::arg("alignment", model.settings.target.backend->alignment),
          fmt::arg("pointers", pointers(false)), fmt::arg("workers", workers),
          fmt::arg("state", model.has_state() ? "state& memory, " : ""),
          fmt::arg("views", comma_separated(views)),
          fmt::arg("body", lay_out(typed_run_body(model), 2)),
          fmt::arg("own", lay_out(own.substr(0, own.size() - 1), 2)),
          fmt::arg("own_state", model.has_state() ? "\n  state state_{};" : "")),
      0);
}

std::string c_function(const Interface& model, const Entry& entry) {
  std::vector<std::string> arguments{"arena"};
  if (model.has_state()) arguments.emplace_back("*memory");
  if (model.has_sizes()) arguments.emplace_back("*actual");
  if (entry.takes_steps) arguments.emplace_back("steps");
  for (const auto& [type, further] : model.further_parameters()) arguments.push_back(further);
  for (const Tensor& tensor : model.tensors) {
    arguments.push_back(
        is_half_precision(tensor.value->type) || is_storage_type(tensor.value->type)
            ? fmt::format("reinterpret_cast<{}*>({})", tensor.element(), tensor.identifier)
            : tensor.identifier);
  }
  std::string text = c_signature(model, entry) + " {\n";
  if (model.has_workers()) {
    text += "  etch::c_executor<etch_executor> adaptor(workers);\n";
    arguments.emplace_back("workers != nullptr ? &adaptor : nullptr");
  }
  return text + fmt::format(
                    "  const etch::result outcome = {}::{}({});\n  return "
                    "{{static_cast<int>(outcome.code), "
                    "outcome.where}};\n}}",
                    model.options.name, entry.name, comma_separated(arguments));
}

}  // namespace

Files emit_headers(const Interface& model, std::string_view further_c_declarations) {
  Files files{{model.options.name + ".h", c_header(model, further_c_declarations)}};
  if (model.settings.language == Language::cpp)
    files[model.options.name + ".hpp"] = cpp_header(model);
  return files;
}

std::string emit_c_functions(const Interface& model) {
  const std::string& name = model.options.name;
  std::string text = c_function(model, {"run", false, ""});
  for (const Entry& entry : stream_entries(model)) text += "\n\n" + c_function(model, entry);
  if (model.has_weights_file()) text += "\n\n" + define_weights_functions(model);
  if (model.has_state())
    text += fmt::format(
        "\n\nvoid {0}_reset({0}_state* memory) {{ __builtin_memset(memory, 0, sizeof *memory); }}",
        name);
  if (const Value* random = model.graph.random_state) {
    text += fmt::format(
        "\n\nvoid {0}_seed({0}_state* memory, uint64_t value) {{\n  memory->bytes[{1}] = value;\n  "
        "memory->bytes[{1} + 1] = 0;\n}}",
        name, model.plan.buffers[model.plan[random].buffer].offset / 8);
  }
  return lay_out(text, 0);
}

}  // namespace etch::importer
