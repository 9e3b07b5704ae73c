#include "cli/compilation.hpp"

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "cli/footprint.hpp"
#include "emit/body.hpp"
#include "graph/quantised.hpp"
#include "load/load.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void Compilation::run(source::Model model, const Request& request, const Options& options) {
  std::optional<Progress> progress(std::in_place, "importing the model");
  import_model(model, request, imported);
  model = {};
  progress.reset();
  std::ranges::for_each(imported.notes, note);
  progress.emplace("planning");
  rewrite(imported.graph, options.settings);
  plan = make_plan(imported.graph, options.settings);
  interface.emplace(imported.graph, plan, options.settings, options.emit);
  check_budgets(*this, options);
}

std::int64_t Compilation::ram_bytes() const {
  std::int64_t bytes = plan.arena_bytes + plan.state_bytes;
  for (const Buffer& buffer : plan.buffers)
    bytes += buffer.space == Buffer::Space::caller ? buffer.bytes : 0;
  return bytes;
}

Request request_with_files(const Options& options, const source::Model& model) {
  Request request = options.request;
  std::vector<std::string> names = request.inputs;
  for (const source::Declaration& input : model.graph.inputs) names.push_back(input.name);
  for (const std::string& word : options.files) {
    // Both a name and a path may hold an equals sign, so the model's own names decide.
    const auto known = std::ranges::find_if(
        names, [&](const std::string& name) { return word.starts_with(name + '='); });
    std::size_t split = known != names.end() ? known->size() : word.find('=');
    if (std::error_code error; fs::exists(word, error)) split = std::string::npos;
    const std::string file = word.substr(split + 1);
    request.samples.push_back(
        {split == std::string::npos ? "" : word.substr(0, split), file, load_tensor(file)});
  }
  return request;
}

namespace {

// The ONNX node that does the work, rather than a conversion around it.
const Origin* leading_origin(const Node& node) {
  return std::ranges::min(node.origins, {}, [](const Origin* origin) {
    const bool converts = origin->op == "QuantizeLinear" || origin->op == "DequantizeLinear";
    return std::pair(converts, origin->position);
  });
}

// `dequantised` holds the buffers that do, and gains the step's result if that is real.
bool computes_on_dequantised(const Step& step, const Value& result, std::set<int>& dequantised) {
  bool reads = std::ranges::any_of(
      step.reads, [&](const Access& read) { return dequantised.contains(read.buffer); });
  bool computes = false;
  for (const Node* node : step.nodes) {
    const bool dequantises = node->as<Dequantise>() != nullptr;
    reads = reads || dequantises;
    computes = computes || !(dequantises || node->as<Quantise>() != nullptr ||
                             node->as<FlipSign>() != nullptr || node->operation->name() == "copy");
  }
  if (reads && is_floating(result.type)) dequantised.insert(step.writes.begin(), step.writes.end());
  return reads && computes;
}

}  // namespace

std::vector<LayerSummary> summarise_layers(const Plan& plan) {
  std::vector<LayerSummary> layers;
  std::set<int> dequantised;
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.writes.empty()) continue;
    const Node& root = step.root();
    const Value* result = root.outputs.empty() ? root.inputs[0] : root.output();
    LayerSummary layer{index, result->name, {}, {}, result->name, result->text(), 0, 0};
    for (const Origin* origin : origins_of(step)) layer.nodes.push_back(origin->name);
    for (const Node* node : step.nodes) {
      const bool leads = layer.operation.empty() || node->operation->role() != Role::elementwise;
      if (leads && !node->origins.empty()) layer.name = leading_origin(*node)->name;
      layer.operation += (layer.operation.empty() ? "" : "+") + node->operation->name();
      layer.multiply_accumulates += node->operation->multiply_accumulates(*node);
      for (const Value* input : node->inputs) {
        if (const Value* owner = plan.owner(input); owner->constant)
          layer.weight_bytes += owner->bytes();
      }
    }
    layer.through_float = computes_on_dequantised(step, *result, dequantised);
    layers.push_back(std::move(layer));
  }
  return layers;
}

void note(const std::string& text) {
  static std::set<std::string> said;
  if (said.insert(text).second) fmt::print(stderr, "etch: note: {}\n", printable(text));
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char each : text) {
    const auto code = static_cast<unsigned char>(each);
    shown += (code < ' ' && each != '\n') || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                                          : std::string(1, each);
  }
  return shown;
}

std::string grouped(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

}  // namespace etch::importer
