// etch verify: run on ONNX test data, and compare with the expected outputs or another back end.
#include <algorithm>
#include <ranges>

#include "cli/calls.hpp"
#include "cli/compare.hpp"
#include "cli/data_set.hpp"
#include "cli/json.hpp"
#include "load/load.hpp"
#include "load/port_scales.hpp"

namespace etch::importer {

namespace {

// A model that has been compiled for a data set, and run on it.
struct Trial {
  std::optional<DataSet> data;
  Compilation compilation;
  std::vector<Constant> outputs;
  std::map<std::string, float> float_steps;

  // `results` replace the outputs that the options ask for.
  Trial(const Options& options, const fs::path& set, const std::vector<std::string>& results = {}) {
    source::Model model = load_model(options.model);
    Request request = data.emplace(set, model, options.request).request();
    if (!results.empty()) request.outputs = results;
    const Calls calls(request, model);
    float_steps = find_float_steps(model.graph);
    compilation.run(std::move(model), request, options);
    const Imported& imported = compilation.imported;
    for (const Port& input : imported.graph.inputs) {
      if (!imported.samples.contains(input.name))
        refuse("{} has no {} for the input {:?}", set.string(),
               fs::is_directory(set) ? "input_<i>.pb" : "array", input.name);
    }
    outputs = calls.execute(compilation, options.tools);
  }

  [[nodiscard]] const std::string& name(std::size_t output) const {
    return compilation.imported.graph.outputs[output].name;
  }

  // One quantisation step of that output: its scale if it was dequantised, 1 if it is quantised, or
  // 0.
  [[nodiscard]] double step(std::size_t output) const {
    const DType type = outputs[output].type();
    if (is_floating(type))
      return float_steps.contains(name(output)) ? float_steps.at(name(output)) : 0;
    const bool has_scale = compilation.imported.graph.outputs[output].scale.has_value();
    return is_integral(type) && size_of(type) <= (has_scale ? 2 : 1) ? 1 : 0;
  }
};

class Verifier {
 public:
  explicit Verifier(const Options& options) : options_(options) {}

  void check_outputs(const fs::path& set) {
    const Trial trial(options_, set);
    for (std::size_t index = 0; index < trial.outputs.size(); ++index) {
      const std::string& name = trial.name(index);
      if (!record(set, name, trial.outputs[index], trial.data->expected(name), trial.step(index))) {
        const char* const option = trial.step(index) > 0
                                       ? "--steps N sets by how much they may, and "
                                   : is_floating(trial.outputs[index].type())
                                       ? "--tolerance X sets by how much they may, and "
                                       : "";
        fault_ = fmt::format(
            "the outputs differ from the expected ones; {}--layers finds the first layer at which "
            "a back end goes wrong",
            option);
      }
    }
  }

  // Makes each layer's result an output, and runs that model on both back ends.
  void check_layers(const fs::path& set) {
    std::map<std::string, LayerSummary> layers;
    Options tested = options_;
    const std::vector<std::string> results = layer_results(set, layers);
    tested.settings.max_ram = tested.max_flash = std::nullopt;
    tested.settings.memories.clear();
    Options portable;
    portable.model = tested.model;
    portable.request = tested.request;
    portable.settings.target = find_target("portable");
    if (tested.settings.target.toolchain == "host") portable.tools.compiler = tested.tools.compiler;

    const Trial got(tested, set, results);
    const Trial wanted(portable, set, results);
    for (std::size_t index = 0; index < got.outputs.size(); ++index) {
      const bool passed =
          record(set, got.name(index), got.outputs[index], wanted.outputs[index], got.step(index));
      const LayerSummary& layer = layers.at(got.name(index));
      results_.back()["layer"] = to_json(layer);
      if (passed) continue;
      fault_ = fmt::format(
          "the first layer at which {} departs from the portable back end is {} ({}, from the node "
          "{:?}), which makes {:?}",
          tested.settings.target.name, layer.name, layer.operation, layer.node, layer.tensor);
      return;
    }
  }

  void conclude() const {
    if (options_.json)
      print_json({{"passed", fault_.empty()}, {options_.layers ? "layers" : "outputs", results_}});
    if (!fault_.empty()) throw Refusal(fault_);
  }

 private:
  // In order of execution, the tensors of the main graph that the plan stores.
  std::vector<std::string> layer_results(const fs::path& set,
                                         std::map<std::string, LayerSummary>& layers) const {
    source::Model model = load_model(options_.model);
    Request request = DataSet(set, model, options_.request).request();
    const Calls calls(request, model);
    std::set<std::string> named;
    for (const source::Node& node : model.graph.nodes)
      named.insert(node.outputs.begin(), node.outputs.end());
    Compilation whole;
    whole.run(std::move(model), request, options_);
    // A tensor that takes several steps is complete after the last.
    for (const LayerSummary& layer : summarise_layers(whole.imported.graph, whole.plan)) {
      if (named.contains(layer.tensor)) layers.insert_or_assign(layer.tensor, layer);
    }
    for (const std::string& state : std::views::values(request.states)) layers.try_emplace(state);
    for (const Port& output : whole.imported.graph.outputs) layers.try_emplace(output.name);
    const auto names = std::views::keys(layers);
    std::vector<std::string> results(names.begin(), names.end());
    std::ranges::stable_sort(results, {}, [&](const auto& name) { return layers.at(name).step; });
    return results;
  }

  bool record(const fs::path& set, const std::string& name, const Constant& got,
              const Constant& expected, double step) {
    const Comparison found = compare(got, expected, step, options_);
    const std::string detail =
        !found.problem.empty()
            ? found.problem
            : fmt::format("largest error {:.3g} at {}: {:.9g} for {:.9g}", found.largest_error,
                          found.position, found.got, found.expected);
    if (!options_.json) {
      fmt::print("{} {} {}: {}\n", found.passed ? "ok  " : "FAIL",
                 printable(set.filename().string()), printable(name), detail);
    }
    results_.push_back({{"data_set", set.filename().string()},
                        {"name", name},
                        {"passed", found.passed},
                        {"largest_error", found.largest_error},
                        {"position", found.position},
                        {"detail", detail}});
    return found.passed;
  }

  const Options& options_;
  Json results_ = Json::array();
  std::string fault_;
};

}  // namespace

int verify_command(const Options& options) {
  Verifier verifier(options);
  for (const fs::path& set : data_sets_in(options.data))
    options.layers ? verifier.check_layers(set) : verifier.check_outputs(set);
  verifier.conclude();
  return 0;
}

}  // namespace etch::importer
