// Decides which tensor each file of test data belongs to, by its name or else by its number.
#include "cli/data_set.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "load/port_scales.hpp"
#include "lower/import.hpp"
#include "lower/own_states.hpp"

namespace etch::importer {
namespace {

using Names = std::vector<std::string>;
using Samples = std::map<std::string, Request::Sample>;

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

template <class Range>
Names without(Names names, const Range& removed) {
  for (const std::string& name : removed) std::erase(names, name);
  return names;
}

// Reads the files STEM_0, STEM_1 and so on, by tensor name. A file that has a name inside goes to
// that tensor. The others go by position in the first of `numberings` whose length is the number of
// files.
Samples numbered_files(const fs::path& folder, std::string_view stem,
                       const std::vector<Names>& numberings, const std::set<std::string>& tensors) {
  std::vector<Request::Sample> files;
  for (std::size_t index = 0; index == files.size(); ++index) {
    for (const char* extension : {".pb", ".npy"}) {
      const fs::path file = folder / fmt::format("{}_{}{}", stem, index, extension);
      if (index < files.size() || !fs::exists(file)) continue;
      NamedTensor tensor = load_tensor(file);
      files.push_back({tensors.contains(tensor.name) ? tensor.name : "", file, tensor.data});
    }
  }
  const auto fitting = std::ranges::find(numberings, files.size(), &Names::size);
  const Names& numbering = fitting != numberings.end() ? *fitting : numberings.front();
  Samples samples;
  for (std::size_t index = 0; index < files.size(); ++index) {
    Request::Sample& file = files[index];
    if (file.input.empty() && index >= numbering.size())
      refuse("{} is one file too many for {}", file.file, numbering);
    if (file.input.empty()) file.input = numbering[index];
    if (const auto [other, is_new] = samples.try_emplace(file.input, file); !is_new)
      refuse("{} and {} are both for {:?}", other->second.file, file.file, file.input);
  }
  return samples;
}

// The arrays of a .npz file that are for these inputs, and then the others.
std::pair<Samples, Samples> named_arrays(const fs::path& file, const Names& inputs,
                                         const std::set<std::string>& tensors) {
  std::pair<Samples, Samples> arrays;
  for (const auto& [name, data] : load_tensors(file).tensors) {
    if (!tensors.contains(name)) {
      refuse("{} has an array called {:?}; name each for an input or an output of the model",
             file.string(), name);
    }
    (has(inputs, name) ? arrays.first : arrays.second)
        .emplace(name, Request::Sample{name, file, data});
  }
  return arrays;
}

}  // namespace

std::vector<fs::path> data_sets_in(const fs::path& folder) {
  if (folder.extension() == ".npz" && !fs::is_directory(folder)) return {folder};
  if (!fs::is_directory(folder)) refuse("{} is not a folder or a .npz file", folder.string());
  std::vector<fs::path> sets;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("test_data_set_"))
      sets.push_back(entry.path());
  }
  std::ranges::sort(sets);
  return sets.empty() ? std::vector{folder} : sets;
}

DataSet::DataSet(fs::path folder, const source::Model& model, Request request)
    : folder_(std::move(folder)), request_(with_own_states(std::move(request), model)) {
  const source::Graph& graph = model.graph;
  Names inputs;
  Names outputs;
  for (const source::Declaration& input : graph.inputs) {
    if (!graph.initializers.contains(input.name)) inputs.push_back(input.name);
  }
  for (const source::Declaration& output : graph.outputs) outputs.push_back(output.name);
  std::set<std::string> tensors(inputs.begin(), inputs.end());
  for (const source::Node& node : graph.nodes)
    tensors.insert(node.outputs.begin(), node.outputs.end());
  tensors.erase("");

  const Names& asked = request_.outputs.empty() ? outputs : request_.outputs;
  std::vector<Names> numberings{asked, without(asked, std::views::values(request_.states))};
  // If only the model's own outputs are asked for, the files may be numbered as for the whole
  // model.
  if (without(asked, outputs).empty()) numberings.insert(numberings.begin(), outputs);
  outputs_ = numbered_files(folder_, "output", numberings, tensors);

  const Names left = remaining_inputs(model, request_);
  const Names stateless = without(left, std::views::keys(request_.states));
  numberings = {left, stateless, without(stateless, std::views::keys(request_.constants))};
  if (without(left, inputs).empty()) numberings.insert(numberings.begin(), inputs);
  Samples given = numbered_files(folder_, "input", numberings, tensors);
  if (!fs::is_directory(folder_)) std::tie(given, outputs_) = named_arrays(folder_, left, tensors);
  const PortScales scales = find_port_scales(graph);
  for (const auto& [name, sample] : given) {
    if (!has(left, name) || request_.constants.contains(name)) continue;
    if (request_.states.contains(name)) {
      const auto initial = static_cast<double>(
          scales.contains(name) && scales.at(name) ? scales.at(name)->zero_point : 0);
      if (sample.data.is_all(initial)) {
        request_.shapes.try_emplace(name, sample.data.shape());
        continue;
      }
      request_.states.erase(name);
    }
    request_.samples.push_back(sample);
  }
}

const Constant& DataSet::expected(const std::string& output) const {
  if (!outputs_.contains(output)) {
    if (!fs::is_directory(folder_))
      refuse("{} has no array for the output {:?}", folder_.string(), output);
    refuse("{} has no output_<i>.pb for the output {:?}; its files are for {}", folder_.string(),
           output, std::views::keys(outputs_));
  }
  return outputs_.at(output).data;
}

}  // namespace etch::importer
