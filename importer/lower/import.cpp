// Sets up a model's inputs, states and outputs as the user has asked, and lowers the nodes between.
#include "lower/import.hpp"

#include <algorithm>
#include <ranges>

#include "graph/container.hpp"
#include "lower/inputs.hpp"
#include "lower/state.hpp"
#include "lower/walker.hpp"

namespace etch::importer {

namespace {

using source::Declaration;

bool has_tensor(const source::Graph& graph, const std::string& name) {
  return graph.initializers.contains(name) ||
         std::ranges::count(graph.inputs, name, &Declaration::name) > 0 ||
         std::ranges::any_of(graph.nodes, [&](const source::Node& node) {
           return std::ranges::count(node.outputs, name) > 0;
         });
}

// The type of an intermediate tensor that --inputs makes an input. It is inferred by importing the
// part of the model before it or, if that fails, taken from the file. Any bounded extents are added
// to `request`.
Declaration declare_cut(const source::Model& model, const Request& original,
                        const std::string& name, Request& request, Imported& result) {
  Request upstream;
  upstream.outputs = {name};
  upstream.capacity = original.capacity;
  const auto pass_on = [](const auto& from, auto& to, const std::string& key) {
    if (from.contains(key)) to[key] = from.at(key);
  };
  for (const Declaration& input : model.graph.inputs) {
    pass_on(original.shapes, upstream.shapes, input.name);
    pass_on(original.constants, upstream.constants, input.name);
    for (const std::string& dimension : dimension_names(input)) {
      pass_on(original.dimensions, upstream.dimensions, dimension);
      pass_on(original.bounds, upstream.bounds, dimension);
      request.cut_dimensions.insert(dimension);
    }
  }
  Declaration declaration{name, 0, {}};
  try {
    Imported part;
    import_model(model, upstream, part);
    const Value& value = *part.graph.outputs.front().value;
    declaration = {name, static_cast<std::int64_t>(value.type), std::vector<source::Dimension>{}};
    for (const Extent& extent : value.shape) {
      declaration.shape->push_back(extent.is_constant() ? source::Dimension(extent.constant())
                                                        : extent.text());
      if (!extent.is_constant()) request.bounds.try_emplace(extent.text(), extent.bound());
    }
    for (const std::string& note : part.notes) {
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
    }
  } catch (const Refusal&) {
    for (const auto* list : {&model.graph.intermediates, &model.graph.outputs}) {
      if (const auto found = std::ranges::find(*list, name, &Declaration::name);
          found != list->end())
        declaration = *found;
    }
  }
  if (original.shapes.contains(name)) declaration.shape.reset();
  return declaration;
}

// The inputs that are left once the model is cut, in order.
std::vector<Declaration> declared_inputs(const source::Model& model, Request& request,
                                         Imported& result) {
  const Request uncut = request;
  std::map<std::string, const Declaration*> originals;
  for (const Declaration& input : model.graph.inputs) originals.try_emplace(input.name, &input);
  std::vector<Declaration> inputs;
  for (const std::string& name : remaining_inputs(model, uncut)) {
    Declaration& input = inputs.emplace_back(
        originals.contains(name) ? *originals[name]
                                 : declare_cut(model, uncut, name, request, result));
    if (input.element_type != 0 || std::ranges::count(uncut.inputs, name) == 0) continue;
    input.element_type = static_cast<std::int64_t>(DType::float32);
    result.notes.push_back(
        fmt::format("taking {:?} as float, since its type cannot be inferred", name));
  }
  return inputs;
}

std::vector<std::string> wanted_outputs(const source::Model& model, const Request& request) {
  std::vector<std::string> outputs = request.outputs;
  if (outputs.empty())
    std::ranges::transform(model.graph.outputs, std::back_inserter(outputs), &Declaration::name);
  return outputs;
}

void check_names(const source::Graph& graph, const Request& request,
                 const std::vector<std::string>& outputs) {
  for (const auto* names : {&request.inputs, &request.outputs}) {
    for (const std::string& name : *names) {
      if (!has_tensor(graph, name))
        refuse("the model has no tensor {:?}; `etch inspect` lists them", name);
    }
  }
  for (const auto& name : std::views::keys(request.constants)) {
    if (std::ranges::count(graph.inputs, name, &Declaration::name) +
            std::ranges::count(request.inputs, name) ==
        0) {
      refuse("--const names {:?}, which is not an input of the model", name);
    }
  }
  for (const auto& [input, output] : request.states) {
    if (std::ranges::count(outputs, output) == 0)
      refuse("--state names {:?}, but the outputs are {}", output, outputs);
  }
  if (outputs.empty()) refuse("the model has no outputs");
}

// A loop's body may be lowered several times, and only the last time is in the graph.
void keep_last_records(std::vector<TensorRecord>& tensors) {
  std::set<std::pair<std::string, std::string>> seen;
  std::ranges::reverse(tensors);
  std::erase_if(tensors, [&](const TensorRecord& tensor) {
    return !seen.emplace(tensor.name, tensor.origin != nullptr ? tensor.origin->name : "").second;
  });
  std::ranges::reverse(tensors);
}

}  // namespace

std::vector<std::string> remaining_inputs(const source::Model& model, const Request& request) {
  const source::Graph& graph = model.graph;
  const std::vector<std::string> outputs = wanted_outputs(model, request);
  std::set<std::string> listed(request.inputs.begin(), request.inputs.end());
  std::set<std::string> read(outputs.begin(), outputs.end());
  for (const source::Node* node : needed_nodes(graph, outputs, listed)) {
    for (std::string& name : names_read(*node)) read.insert(std::move(name));
  }
  std::vector<std::string> names = request.inputs;
  for (const Declaration& input : graph.inputs) {
    const bool stored =
        graph.initializers.contains(input.name) && !request.constants.contains(input.name);
    const bool cut_off = !request.inputs.empty() && !read.contains(input.name);
    if (!stored && !cut_off && listed.insert(input.name).second) names.push_back(input.name);
  }
  return names;
}

void import_model(const source::Model& model, const Request& request, Imported& result) {
  const std::vector<std::string> outputs = wanted_outputs(model, request);
  check_names(model.graph, request, outputs);

  Graph& graph = result.graph;
  graph.stored_elements = model.stored_elements;
  graph.has_weights_file = request.weights_at_run_time;
  Walker walker(model, request, result);
  Builder& builder = walker.builder();
  const Scope scope{&model.graph, nullptr, nullptr, nullptr, 0, {}};
  const PortScales scales = find_port_scales(model.graph);
  const auto port = [&](const std::string& name, Value* value) {
    return Port{name, value, scales.contains(name) ? scales.at(name) : std::nullopt};
  };
  States states(builder);
  Values results;
  try {
    Request cut = request;
    std::vector<Declaration> inputs = declared_inputs(model, cut, result);
    std::erase_if(inputs, [&](const Declaration& input) {
      const auto pinned = request.constants.find(input.name);
      if (pinned == request.constants.end()) return false;
      builder.set_origin(nullptr, input.name);
      const Constant elements = pinned_value(input, pinned->second);
      graph.stored_elements += elements.count();
      walker.bind(scope, input.name, builder.constant(elements), nullptr);
      return true;
    });
    const std::vector<TensorType> types = settle_inputs(inputs, cut, builder, result);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const std::string& name = inputs[index].name;
      const bool is_state = request.states.contains(name);
      builder.set_origin(nullptr, name);
      Port added = port(name, nullptr);
      if (is_state) {
        // If nothing dequantises the state's input, take the scale of its output.
        if (!scales.contains(name)) added.scale = port(request.states.at(name), nullptr).scale;
        walker.bind(scope, name, states.read(added, types[index]), nullptr);
        continue;
      }
      added.value = builder.variable(Variable::Kind::input, types[index]);
      added.row_axis = time_axis(inputs[index], request);
      walker.bind(scope, name, graph.inputs.emplace_back(added).value, nullptr);
    }
    states.settle_lengths();
    results = walker.run(scope, outputs);
    keep_last_records(result.tensors);
    for (const std::string& name : std::views::keys(request.customs)) {
      const auto is_it = [&](const Origin& origin) {
        return name == origin.op || name.ends_with('.' + origin.op);
      };
      if (std::ranges::none_of(graph.origins, is_it))
        refuse("--custom names {:?}, which the model does not use", name);
    }
  } catch (const Refusal& refusal) {
    const std::string missing = walker.unsupported_among(
        needed_nodes(model.graph, outputs, {request.inputs.begin(), request.inputs.end()}));
    if (missing.empty()) throw;
    refuse(
        "{}\nAll the operators that etch lacks for this model:{}\n`etch ops` lists what it has; "
        "--inputs NAME and "
        "--outputs NAME compile a part of the model.",
        refusal.what(), missing);
  }

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string& name = outputs[index];
    if (results[index] == nullptr) refuse("output {} of the model has no name", index);
    if (is_container(results[index]))
      refuse("the output {:?} is not a tensor; sequences and optionals are not supported", name);
    if (std::ranges::count(std::views::values(request.states), name) > 0) continue;
    builder.set_origin(nullptr, name);
    Value* output = builder.variable(Variable::Kind::output, *results[index]);
    builder.store(output, results[index]);
    graph.outputs.push_back(port(name, output));
  }
  // States are written last, so that a call that fails leaves them as they were.
  for (const auto& [input, output] : request.states)
    states.write(input,
                 port(output, results[std::ranges::find(outputs, output) - outputs.begin()]));
  for (const auto& [name, scale] : scales) {
    if (const auto found = scope.bindings.find(name); scale && found != scope.bindings.end())
      states.note_zero_point(found->second.value, scale->zero_point);
  }
  states.commit();
}

}  // namespace etch::importer
