// The compiler's pipeline, and the matching of files on the command line to a model's inputs.
#include "cli/compilation.hpp"

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "cli/footprint.hpp"
#include "cli/work_report.hpp"
#include "emit/weights.hpp"
#include "graph/print.hpp"
#include "graph/verify.hpp"
#include "load/tensor_file.hpp"
#include "lower/own_states.hpp"
#include "rewrite/rewrite.hpp"
#include "schedule/schedule.hpp"

namespace etch::importer {

namespace {

// Restores numeric order after a shell has expanded input_*.npy as 0, 1, 10, 11, 2.
void undo_shell_order(std::vector<Request::Sample>& samples) {
  const auto stem = [](const Request::Sample& sample) {
    const std::string name = fs::path(sample.file).replace_extension().string();
    return name.substr(0, name.find_last_not_of("0123456789") + 1);
  };
  const auto is_alike = [&](const Request::Sample& each) { return stem(each) == stem(samples[0]); };
  // Most locales pass over punctuation, and so put 10 before 1.
  const auto without_dots = [](const Request::Sample& each) {
    std::string letters = each.file;
    std::erase(letters, '.');
    return letters;
  };
  if (std::ranges::all_of(samples, is_alike) &&
      (std::ranges::is_sorted(samples, {}, &Request::Sample::file) ||
       std::ranges::is_sorted(samples, {}, without_dots))) {
    std::ranges::stable_sort(samples, {}, [](const auto& each) { return each.file.size(); });
  }
}

}  // namespace

void Compilation::run(source::Model model, const Request& request, const Options& options) {
  std::optional<Progress> progress(std::in_place, "importing the model");
  import_model(model, with_own_states(request, model), imported);
  model = {};
  progress.reset();
  std::ranges::for_each(imported.notes, note);
  progress.emplace("planning");
  if (options.settings.verifies_passes) verify(imported.graph, "lowering");
  if (options.graph == "lower") graph_text = to_text(imported.graph);
  rewrite(imported.graph, options.settings, early_rewrites());
  streamed_layers = stream(imported.graph, options.settings);
  rewrite(imported.graph, options.settings, late_rewrites());
  if (options.graph == "rewrite") graph_text = to_text(imported.graph);
  if (options.max_flash) {
    use_integer_winograd(imported.graph, options.settings,
                         *options.max_flash - weight_bytes(imported.graph));
  }
  schedule(imported.graph, options.settings);
  plan = make_plan(imported.graph, options.settings);
  if (options.graph == "plan") graph_text = to_text(imported.graph, plan);
  if (options.graph == "cost") graph_text = work_as_json(imported.graph, plan, options.settings);
  progress.reset();
  std::ranges::for_each(imported.graph.notes, note);
  interface.emplace(imported.graph, plan, options.settings, options.emit);
  check_address_space(*this, options.settings.target);
  check_budgets(*this, options);
}

std::int64_t Compilation::ram_bytes() const { return plan.ram_bytes(); }

Request request_with_files(const Options& options, const source::Model& model) {
  Request request = options.request;
  std::vector<std::string> names = request.inputs;
  for (const source::Declaration& input : model.graph.inputs) names.push_back(input.name);
  std::vector<std::string> inner_names;
  for (const std::string& word : options.files) {
    // Both a name and a path may hold an equals sign, so the model's own names decide.
    const auto known = std::ranges::find_if(
        names, [&](const std::string& name) { return word.starts_with(name + '='); });
    std::size_t split = known != names.end() ? known->size() : word.find('=');
    if (std::error_code error; fs::exists(word, error)) split = std::string::npos;
    const std::string file = word.substr(split + 1);
    const std::string given = split == std::string::npos ? "" : word.substr(0, split);
    auto [is_archive, tensors] =
        given.empty() ? load_tensors(file) : TensorFile{false, {load_tensor(file)}};
    for (NamedTensor& tensor : tensors) {
      request.samples.push_back({is_archive ? tensor.name : given, file, std::move(tensor.data)});
      inner_names.push_back(std::ranges::count(names, tensor.name) > 0 ? tensor.name : "");
    }
  }

  // A name inside a file says which input it is for, unless that input has another file too.
  for (std::size_t index = 0; index < inner_names.size(); ++index) {
    const std::string& name = inner_names[index];
    if (request.samples[index].input.empty() && std::ranges::count(inner_names, name) == 1 &&
        std::ranges::count(request.samples, name, &Request::Sample::input) == 0) {
      request.samples[index].input = name;
    }
  }
  undo_shell_order(request.samples);
  return with_own_states(std::move(request), model);
}

}  // namespace etch::importer
