// etch verify: run on ONNX test data, and compare with the expected outputs or another back end.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "cli/compare.hpp"
#include "cli/json.hpp"
#include "load/load.hpp"
#include "load/tensor_file.hpp"
#include "runner/execute.hpp"

namespace etch::importer {

namespace {

std::optional<fs::path> numbered_file(const fs::path& folder, std::string_view stem,
                                      std::size_t index) {
  for (const char* extension : {".pb", ".npy"}) {
    const fs::path file = folder / fmt::format("{}_{}{}", stem, index, extension);
    if (fs::exists(file)) return file;
  }
  return std::nullopt;
}

std::vector<fs::path> data_sets(const fs::path& folder) {
  if (!fs::is_directory(folder)) refuse("{} is not a folder", folder.string());
  std::vector<fs::path> sets;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("test_data_set_"))
      sets.push_back(entry.path());
  }
  std::ranges::sort(sets);
  return sets.empty() ? std::vector{folder} : sets;
}

// The files are numbered over all of the model's inputs, those that --const pins among them.
Request request_for(const fs::path& set, const Options& options, const source::Model& model) {
  Request request = options.request;
  std::vector<std::string> names = request.inputs;
  for (const source::Declaration& input : model.graph.inputs) {
    if (request.inputs.empty() && !model.graph.initializers.contains(input.name))
      names.push_back(input.name);
  }
  for (std::size_t index = 0; const auto file = numbered_file(set, "input", index); ++index) {
    const std::string name = index < names.size() ? names[index] : "";
    if (!request.constants.contains(name))
      request.samples.push_back({name, file->string(), load_tensor(*file)});
  }
  return request;
}

// A model that has been compiled for a data set, and run on it.
struct Trial {
  Compilation compilation;
  std::vector<Constant> outputs;

  Trial(const Options& options, const fs::path& set) {
    source::Model model = load_model(options.model);
    const Request request = request_for(set, options, model);
    compilation.run(std::move(model), request, options);
    const Imported& imported = compilation.imported;
    for (const Port& input : imported.graph.inputs) {
      if (!imported.samples.contains(input.name))
        refuse("{} has no input_<i>.pb for the input {:?}", set.string(), input.name);
    }
    outputs = execute(*compilation.interface, imported.samples, options.tools).outputs;
  }

  [[nodiscard]] const std::string& name(std::size_t output) const {
    return compilation.imported.graph.outputs[output].name;
  }
};

class Verifier {
 public:
  explicit Verifier(const Options& options) : options_(options) {}

  void check_outputs(const fs::path& set) {
    const Trial trial(options_, set);
    for (std::size_t index = 0; index < trial.outputs.size(); ++index) {
      const auto file = numbered_file(set, "output", index);
      if (!file) {
        refuse("{} has no output_{}.pb for the output {:?}", set.string(), index,
               trial.name(index));
      }
      if (!record(set, trial.name(index), trial.outputs[index], load_tensor(*file))) {
        fault_ =
            "the outputs differ from the expected ones; --tolerance X and --steps N set by how "
            "much they may, and --layers finds the first layer at which a back end goes wrong";
      }
    }
  }

  // Makes each layer's result an output, and runs that model on both back ends.
  void check_layers(const fs::path& set) {
    std::map<std::string, LayerSummary> layers;
    Options tested = options_;
    tested.request.outputs = layer_results(set, layers);
    tested.max_ram = tested.max_flash = std::nullopt;
    Options portable;
    portable.model = tested.model;
    portable.request = tested.request;
    portable.settings.target = find_target("portable");
    if (tested.settings.target.toolchain == "host") portable.tools.compiler = tested.tools.compiler;

    const Trial got(tested, set);
    const Trial wanted(portable, set);
    for (std::size_t index = 0; index < got.outputs.size(); ++index) {
      const bool passed = record(set, got.name(index), got.outputs[index], wanted.outputs[index]);
      const LayerSummary& layer = layers.at(got.name(index));
      results_.back()["layer"] = to_json(layer);
      if (passed) continue;
      fault_ = fmt::format(
          "the first layer at which {} departs from the portable back end is {:?} ({}), which "
          "makes {:?}",
          tested.settings.target.name, layer.name, layer.operation, layer.tensor);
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
    const Request request = request_for(set, options_, model);
    std::set<std::string> named;
    for (const source::Node& node : model.graph.nodes)
      named.insert(node.outputs.begin(), node.outputs.end());
    Compilation whole;
    whole.run(std::move(model), request, options_);
    // A tensor that takes several steps is complete after the last.
    for (const LayerSummary& layer : summarise_layers(whole.plan)) {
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
              const Constant& expected) {
    const Comparison found = compare(got, expected, options_);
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
  for (const fs::path& set : data_sets(options.data))
    options.layers ? verifier.check_layers(set) : verifier.check_outputs(set);
  verifier.conclude();
  return 0;
}

}  // namespace etch::importer
