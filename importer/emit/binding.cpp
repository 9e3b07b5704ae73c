// Generates the glue between a model and the harness: storage for its tensors, and a function that
// calls it.
#include "emit/binding.hpp"

#include "base/error.hpp"
#include "emit/lay_out.hpp"
#include "graph/statements.hpp"

namespace etch::importer {

namespace {

constexpr std::string_view preamble = R"(#include <string.h>

#if defined(__GNUC__)
#define PROBE_ALIGNED __attribute__((aligned(64)))
#define PROBE_NOINLINE __attribute__((noinline))
#else
#define PROBE_ALIGNED
#define PROBE_NOINLINE
#endif
#if defined(__GNUC__) && defined(__cplusplus)
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif
#ifndef PROBE_TENSOR
#define PROBE_TENSOR(index, place) (place)
#endif
)";

// A row callback for --by-rows, which reads from an image that is whole in memory.
std::string row_server(const Interface::Tensor& image) {
  const Integers shape = image.value->static_shape();
  const int axis = image.port->row_axis;
  const std::int64_t planes = axis == 2 ? shape[1] : 1;
  return fmt::format(R"(
static int probe_serve_row(void* image, ptrdiff_t row, void* pixels) {{
  const ptrdiff_t planes = {1}, height = {2}, width = {3};
  const {0}* from = (const {0}*)image + row * width;
  {0}* to = ({0}*)pixels;
  ptrdiff_t x, plane;
  if (planes == 1) PROBE_COPY(to, from, (size_t)width * sizeof *to);
  for (x = 0; planes > 1 && x < width; ++x)
    for (plane = 0; plane < planes; ++plane) *to++ = from[plane * height * width + x];
  return 0;
}}
)",
                     c_type(image.value->type), planes, shape[axis],
                     checked_count(shape) / planes / shape[axis]);
}

// The fewest yields that a call must make, which the harness checks: one for each layer that
// multiplies and is outside any branch or loop.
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

// An arena with no --memory is one region.
std::vector<Region> regions_of(const Interface& model) {
  if (!model.plan.regions.empty()) return model.plan.regions;
  return {Region{{}, 0, model.plan.arena_bytes}};
}

// The generated text expects `probe_regions` to be defined already, and `probe_weights` too if the
// model has a weights file.
class Binding {
 public:
  Binding(const Interface& model, std::string_view on_yield, std::string_view workers)
      : model_(model), is_c_(model.settings.language == Language::c) {
    add_memories();
    std::vector<Interface::Tensor> tensors = model.tensors;
    if (const auto& image = model.by_rows) {
      const auto index = image->port - model.graph.inputs.data();
      tensors.insert(tensors.begin() + index, *image);
      definitions_ += row_server(*image);
      pass("etch_row_source", "source",
           fmt::format("probe_serve_row, PROBE_TENSOR({0}, probe_tensor{0})", index));
    }
    if (model.settings.yields) {
      definitions_ += fmt::format(
          "\nstatic int probe_yield(void* self) {{\n  (void)self;\n  return {};\n}}\n", on_yield);
      pass("etch_yield", "on_yield", "probe_yield, NULL");
    }
    for (const Interface::Tensor& tensor : tensors) add_tensor(tensor);
    if (model.has_workers()) arguments_.emplace_back(workers);
  }

  [[nodiscard]] std::string text() const {
    const std::string& name = model_.options.name;
    std::string clearing;
    for (int index = 0; const Region& region : regions_of(model_)) {
      if (region.bytes > 0)
        clearing += fmt::format("  memset(probe_regions[{}], 0xFF, {});\n", index, region.bytes);
      ++index;
    }
    const std::string call = fmt::format(
        "const {} outcome = {}{}{}({});", is_c_ ? "etch_result" : "etch::result", name,
        is_c_ ? "_" : "::", model_.graph.stream ? "flush" : "run", comma_separated(arguments_));
    return fmt::format(
        R"(
enum {{ probe_input_count = {inputs}, probe_tensor_count = {tensors}, probe_extent_count = {extents} }};
static int64_t probe_arguments[{arguments}];
static int64_t probe_extents[probe_extent_count + 1];
{storage}{definitions}
/* The inputs, then the outputs, and then null. */
static inline void* probe_tensor(uint32_t index, size_t* bytes) {{
  switch (index) {{
{cases}    default: *bytes = 0; return NULL;
  }}
}}

static inline void probe_clear_arena(void) {{
{clearing}}}

static inline void probe_restart_model(void) {{{reset}}}

static inline etch_result probe_call_model(const int64_t* arguments, int64_t* extents) {{
{before}{call}  const etch_result result = {{(int)outcome.code, outcome.where}};
{after}  (void)arguments;
  (void)extents;
  return result;
}}
)",
        fmt::arg("inputs", model_.graph.inputs.size()), fmt::arg("tensors", tensor_count_),
        fmt::arg("extents", extent_count_),
        fmt::arg("arguments", model_.graph.given_sizes.size() + 1), fmt::arg("storage", storage_),
        fmt::arg("definitions", definitions_), fmt::arg("cases", cases_),
        fmt::arg("clearing", clearing),
        fmt::arg("reset",
                 model_.has_state() ? fmt::format(" {}_reset(&probe_memory); ", name) : ""),
        fmt::arg("before", before_), fmt::arg("call", lay_out(call, 2)), fmt::arg("after", after_));
  }

 private:
  void pass(std::string_view type, std::string_view name, std::string_view members) {
    before_ += fmt::format("  const {} {} = {{{}}};\n", type, name, members);
    arguments_.emplace_back(name);
  }

  void add_memories() {
    const std::string& name = model_.options.name;
    std::vector<std::string> regions;
    while (regions.size() < regions_of(model_).size())
      regions.push_back(fmt::format("probe_regions[{}]", regions.size()));
    if (model_.plan.regions.empty()) {
      arguments_ = regions;
    } else {
      pass(model_.arena_type(), "arena", comma_separated(regions));
    }
    if (model_.has_state()) {
      storage_ += fmt::format("static {}_state probe_memory;\n", name);
      arguments_.emplace_back(is_c_ ? "&probe_memory" : "probe_memory");
    }
    if (model_.has_sizes()) {
      before_ += fmt::format("  {}_sizes actual = {{{}}};\n", name, is_c_ ? "0" : "");
      arguments_.emplace_back(is_c_ ? "&actual" : "actual");
    }
    for (int index = 1; const auto& symbol : model_.graph.given_sizes) {
      before_ += fmt::format("  actual.{} = (ptrdiff_t)arguments[{}];\n",
                             model_.symbols.at(symbol.get()), index++);
    }
    if (const auto& stream = model_.graph.stream)
      arguments_.push_back(fmt::format("{} - (ptrdiff_t)arguments[0]", stream->chunk));
    if (model_.has_weights_file()) arguments_.emplace_back("probe_weights");
  }

  void add_tensor(const Interface::Tensor& tensor) {
    const Value& value = *tensor.value;
    const int index = tensor_count_++;
    const bool is_served = model_.by_rows && tensor.port == model_.by_rows->port;
    std::string place = fmt::format("probe_tensor{}", index);
    if (model_.settings.io_in_arena && !is_served) {
      const Buffer& buffer = model_.plan.buffers[model_.plan[&value].buffer];
      place = fmt::format("probe_regions[{}] + {}", buffer.region,
                          buffer.offset - regions_of(model_)[buffer.region].start);
    } else {
      storage_ += fmt::format("static {} {}[{}] PROBE_ALIGNED;\n", c_type(value.type), place,
                              std::max<std::int64_t>(value.bytes() / size_of(value.type), 1));
    }
    cases_ += fmt::format("    case {}: *bytes = {}; return {};\n", index, value.bytes(), place);
    if (is_served) return;
    arguments_.push_back(fmt::format("({}*)(void*)PROBE_TENSOR({}, {})",
                                     is_c_ ? c_type(value.type) : cpp_type(value.type), index,
                                     place));
    for (int axis = 0; !tensor.is_input && !value.is_static() && axis < value.rank(); ++axis) {
      after_ += fmt::format("  extents[{}] = actual.{}_shape[{}];\n", extent_count_++,
                            tensor.identifier, axis);
    }
  }

  const Interface& model_;
  bool is_c_;
  std::string storage_;
  std::string definitions_;
  std::string cases_;
  std::string before_;  // code that precedes the call
  std::vector<std::string> arguments_;
  std::string after_;
  int tensor_count_ = 0;
  int extent_count_ = 0;
};

}  // namespace

std::string binding_for_harness(const Interface& model) {
  std::vector<std::string> regions;
  for (const Region& region : regions_of(model))
    regions.push_back(fmt::format("probe_arena + {}", region.start));
  std::string further;
  if (model.has_weights_file())
    further += "extern \"C\" const unsigned char probe_weights[] asm(\"etch_weights\");\n";
  if (model.has_workers())
    further += "#include <etch/interop/openmp.hpp>\ninline etch::openmp_executor probe_workers;\n";
  const Binding binding(model, "++probe_yields == probe_cancels_at && probe_cancels_at != 0",
                        "&probe_workers");
  return fmt::format(R"(#include "{}.{}"
{}#define PROBE_COPY __builtin_memcpy
constexpr int probe_step_count = {};
constexpr bool probe_reuses_inputs = {};
constexpr unsigned probe_least_yields = {};
inline unsigned probe_yields, probe_cancels_at;  // so far in this call, and the one that stops it, or 0
alignas(64) inline unsigned char probe_arena[{}];
unsigned char* const probe_regions[] = {{{}}};
inline uint32_t probe_weights_check() {{ return 0; }}
{}{})",
                     model.options.name, model.settings.language == Language::c ? "h" : "hpp",
                     preamble, model.plan.steps.size(), model.settings.reuse_inputs,
                     least_yields(model), std::max<std::int64_t>(model.plan.arena_bytes, 1),
                     comma_separated(regions), further, binding.text());
}

std::string binding_for_firmware(const Interface& model) {
  std::string taking;
  for (int index = 0; const Region& region : regions_of(model)) {
    taking += fmt::format("  probe_regions[{}] = (unsigned char*)arena{};\n", index++,
                          model.plan.regions.empty() ? "" : '.' + region.memory.name);
  }
  if (model.has_weights_file()) taking += "  probe_weights = weights;\n";
  return fmt::format(R"({}#define PROBE_COPY memmove

static unsigned char* probe_regions[{}];
{}
static void probe_take_memory({}) {{
{}}}
{})",
                     preamble, regions_of(model).size(),
                     model.has_weights_file() ? "static const void* probe_weights;\n" : "",
                     memory_parameters(model), taking, Binding(model, "0", "NULL").text());
}

std::string memory_parameters(const Interface& model) {
  return model.arena_type() + (model.has_weights_file() ? " arena, const void* weights" : " arena");
}

std::string memory_arguments(const Interface& model) {
  return model.has_weights_file() ? "arena, weights" : "arena";
}

Integers call_arguments(const Interface& model, const Inputs& inputs, std::int64_t missing_steps) {
  std::map<const Symbol*, std::int64_t> sizes;
  for (const Port& port : model.graph.inputs) {
    for (int axis = 0; axis < port.value->rank(); ++axis) {
      for (const Symbol* symbol : port.value->shape[axis].symbols())
        sizes[symbol] = inputs.at(port.name).shape()[axis];
    }
  }
  Integers arguments{missing_steps};
  for (const auto& symbol : model.graph.given_sizes) arguments.push_back(sizes[symbol.get()]);
  return arguments;
}

int extent_count(const Interface& model) {
  int count = 0;
  for (const Port& port : model.graph.outputs)
    count += port.value->is_static() ? 0 : port.value->rank();
  return count;
}

}  // namespace etch::importer
