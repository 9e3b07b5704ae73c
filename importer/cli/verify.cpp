// etch verify: run on ONNX test data, and compare with the expected outputs.
#include <algorithm>
#include <cmath>

#include "cli/json.hpp"
#include "load/load.hpp"
#include "runner/execute.hpp"

namespace etch::importer {

namespace {

struct Comparison {
  bool passed = true;
  std::string problem;  // a difference of type or shape
  double largest_error = 0;
  Integers position;
  double got = 0;
  double expected = 0;
};

Integers position_of(std::int64_t index, Integers shape) {
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
    index /= std::exchange(*extent, index % *extent);
  return shape;
}

Comparison compare(const Constant& got, const Constant& expected, const Options& options) {
  Comparison result;
  if (got.type() != expected.type() || got.shape() != expected.shape()) {
    result.passed = false;
    result.problem = fmt::format("is {}{}, expected {}{}", got.type(), got.shape(), expected.type(),
                                 expected.shape());
    return result;
  }
  const std::vector<double> ours = got.doubles();
  const std::vector<double> theirs = expected.doubles();
  double typical = 0;
  for (const double value : theirs)
    typical += std::isfinite(value) ? std::abs(value) / static_cast<double>(theirs.size()) : 0;
  const std::int64_t width = size_of(got.type());
  for (std::int64_t index = 0; index < got.count(); ++index) {
    double error = std::abs(ours[index] - theirs[index]);
    if (std::isnan(error))
      error = ours[index] == theirs[index] || (std::isnan(ours[index]) && std::isnan(theirs[index]))
                  ? 0
                  : HUGE_VAL;
    double allowed = width == 1 && is_integral(got.type()) ? options.steps : 0;
    if (is_floating(got.type())) {
      allowed = std::isfinite(theirs[index])
                    ? options.tolerance * (std::abs(theirs[index]) + typical)
                    : 0;
    } else if (!std::ranges::equal(got.bytes().subspan(index * width, width),
                                   expected.bytes().subspan(index * width, width))) {
      error = std::max(error, 1.0);  // 64-bit integers can differ by less than a double shows
    }
    result.passed = result.passed && error <= allowed;
    if (error > result.largest_error || index == 0) {
      result = {result.passed, {},           error, position_of(index, got.shape()),
                ours[index],   theirs[index]};
    }
  }
  return result;
}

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

}  // namespace

int verify_command(const Options& options) {
  Json results = Json::array();
  bool passed = true;
  for (const fs::path& set : data_sets(options.data)) {
    source::Model model = load_model(options.model);
    const Request request = request_for(set, options, model);
    Compilation compilation;
    compilation.run(std::move(model), request, options);
    const Imported& imported = compilation.imported;
    for (const Port& input : imported.graph.inputs) {
      if (!imported.samples.contains(input.name))
        refuse("{} has no input_<i>.pb for the input {:?}", set.string(), input.name);
    }
    const Execution execution = execute(*compilation.interface, imported.samples, options.tools);
    for (std::size_t index = 0; index < execution.outputs.size(); ++index) {
      const std::string& name = imported.graph.outputs[index].name;
      const auto file = numbered_file(set, "output", index);
      if (!file) refuse("{} has no output_{}.pb for the output {:?}", set.string(), index, name);
      const Comparison found = compare(execution.outputs[index], load_tensor(*file), options);
      passed = passed && found.passed;
      const std::string detail =
          !found.problem.empty()
              ? found.problem
              : fmt::format("largest error {:.3g} at {}: {:.9g} for {:.9g}", found.largest_error,
                            found.position, found.got, found.expected);
      if (!options.json)
        fmt::print("{} {} {}: {}\n", found.passed ? "ok  " : "FAIL", set.filename().string(),
                   printable(name), detail);
      results.push_back({{"data_set", set.filename().string()},
                         {"name", name},
                         {"passed", found.passed},
                         {"largest_error", found.largest_error},
                         {"position", found.position},
                         {"detail", detail}});
    }
  }
  if (options.json) print_json({{"passed", passed}, {"outputs", results}});
  if (!passed)
    refuse(
        "the outputs differ from the expected ones; --tolerance X and --steps N set by how much "
        "they may");
  return 0;
}

}  // namespace etch::importer
