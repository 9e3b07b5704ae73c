#include "cli/compilation.hpp"

#include <algorithm>
#include <set>

#include "base/progress.hpp"
#include "cli/footprint.hpp"
#include "load/tensor_file.hpp"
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

}  // namespace etch::importer
