// Resolves tensor names, inlines functions, and adds the node and its inputs to each error message.
#include "lower/walker.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "graph/container.hpp"
#include "lower/custom.hpp"
#include "lower/input_types.hpp"
#include "lower/registry.hpp"

namespace etch::importer {

namespace {

// A refusal that already names its node.
struct NodeRefusal : Refusal {
  using Refusal::Refusal;
};

std::string describe_input(const std::string& name, const Scope::Binding& binding) {
  if (binding.value == nullptr) return "(left out)";
  const Value& value = *binding.value;
  std::string text = fmt::format(
      "{:?}: {}", name,
      is_container(&value) ? value.producer->operation->name(*value.producer) : value.text());
  if (const auto known = Builder::known_sizes(&value); known && known->size() <= max_rank) {
    text += fmt::format(" = {}", *known);
  }
  if (binding.origin != nullptr)
    return fmt::format("{}, from node {:?} ({})", text, binding.origin->name, binding.origin->op);
  return text + (value.constant ? ", a constant" : ", an input");
}

// The node with each reference to its caller's attributes filled in, or dropped if there is none.
source::Node with_references_resolved(source::Node node, const source::Attributes& given) {
  for (auto& [name, attribute] : std::exchange(node.attributes, {})) {
    const auto* reference = std::get_if<source::Reference>(&attribute);
    if (reference == nullptr) {
      node.attributes[name] = std::move(attribute);
    } else if (const auto found = given.find(reference->name); found != given.end()) {
      node.attributes[name] = found->second;
    }
  }
  return node;
}

std::vector<std::string> names_of(const std::vector<source::Declaration>& declarations) {
  std::vector<std::string> names;
  for (const source::Declaration& declaration : declarations) names.push_back(declaration.name);
  return names;
}

}  // namespace

Walker::Walker(const source::Model& model, const Request& request, Imported& result)
    : model_(model), request_(request), result_(result), builder_(result.graph), work_(model) {}

void Walker::bind(const Scope& scope, const std::string& name, Value* value, const Origin* origin) {
  if (name.empty()) return;
  scope.bindings[name] = {value, origin};
  if (value != nullptr && scope.attributes == nullptr && !is_container(value)) {
    result_.tensors.push_back({name, *value, origin, value->constant.has_value()});
  }
}

Scope::Binding Walker::find(const Scope& innermost, const std::string& name) {
  if (name.empty()) return {};
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->bindings.find(name); found != scope->bindings.end())
      return found->second;
    if (const auto stored = scope->graph->initializers.find(name);
        stored != scope->graph->initializers.end()) {
      Value* value = builder_.constant(stored->second.get());
      value->name = name;
      bind(*scope, name, value, nullptr);
      return {value, nullptr};
    }
  }
  refuse("nothing makes the tensor {:?}", name);
}

Values Walker::apply(const Scope& scope, const source::Node& node, const Values& inputs) {
  const OperatorEntry* entry = find_operator(node.domain, node.op);
  // Inside a standard function body, the model's functions and --custom do not override operators.
  const source::Function* function = scope.caller == nullptr ? model_.function_for(node) : nullptr;
  const bool is_custom = scope.caller == nullptr && request_.customs.contains(qualified_op(node));
  if (is_custom && entry == nullptr) return lower_custom(*this, scope, node, inputs, {});
  if (!is_custom && function != nullptr && (entry == nullptr || !node.domain.empty()))
    return run_function(*function, node, scope, inputs);
  if (entry == nullptr) refuse("etch does not have this operator. {}", how_to_supply(node, inputs));
  if (!node.problem.empty()) throw Refusal(node.problem);
  OnnxNode context(*this, scope, node, checked_inputs(builder_, node, inputs));
  entry->lower(context);
  context.check_attributes_were_read();
  return is_custom ? lower_custom(*this, scope, node, inputs, context.outputs())
                   : context.outputs();
}

void Walker::lower(const Scope& scope, const source::Node& node) {
  const Origin* outer = origin_;
  const Origin* origin = scope.caller != nullptr
                             ? scope.caller
                             : &result_.graph.origins.emplace_back(node.label(), node.op,
                                                                   result_.graph.origins.size());
  const auto focus = [&](const Origin* on) {
    origin_ = on;
    if (scope.caller == nullptr)
      builder_.set_origin(on, node.outputs.empty() ? "" : node.outputs.front());
  };
  std::vector<Scope::Binding> bindings;
  try {
    if (scope.caller == nullptr) work_.count_node();
    focus(origin);
    Values inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(bindings.emplace_back(find(scope, name)).value);
    const int first_new = static_cast<int>(result_.graph.values.size());
    const Values outputs = apply(scope, node, inputs);
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty() || scope.bindings.contains(name)) continue;  // the model is cut here
      if (index >= outputs.size() || outputs[index] == nullptr)
        refuse("output {} is not supported", index);
      Value& output = *builder_.shallow(outputs[index]);
      if (output.id >= first_new && scope.caller == nullptr && !output.constant) output.name = name;
      bind(scope, name, &output, origin);
    }
    focus(outer);
  } catch (const NodeRefusal& refusal) {
    throw NodeRefusal(fmt::format("{}\n  inside node {:?} ({})", refusal.what(), node.label(),
                                  qualified_op(node)));
  } catch (const Refusal& refusal) {
    std::string message =
        fmt::format("node {:?} ({}): {}", node.label(), qualified_op(node), refusal.what());
    for (std::size_t index = 0; index < bindings.size(); ++index) {
      message += fmt::format("\n  input {} {}", index,
                             describe_input(node.inputs[index], bindings[index]));
    }
    throw NodeRefusal(message);
  }
}

Values Walker::run(const Scope& scope, const std::vector<std::string>& outputs) {
  // A subgraph passed to a function as an attribute can nest deeper than the earlier count found.
  if (scope.caller == nullptr && scope.depth > limits::nesting) {
    refuse("subgraphs and function calls are nested more than {} deep, or a function calls itself",
           limits::nesting);
  }
  std::set<std::string> given;
  for (const auto& [name, binding] : scope.bindings) given.insert(name);
  for (const source::Node* node : needed_nodes(*scope.graph, outputs, given)) {
    if (scope.attributes == nullptr) {
      lower(scope, *node);
    } else {
      lower(scope, with_references_resolved(*node, *scope.attributes));
    }
  }
  Values values;
  for (const std::string& name : outputs) values.push_back(find(scope, name).value);
  return values;
}

Values Walker::run_subgraph(const source::Graph& graph, const Scope& parent,
                            const Values& arguments) {
  const Scope scope{&graph, &parent, parent.attributes, parent.caller, parent.depth + 1, {}};
  std::size_t next = 0;
  for (const source::Declaration& input : graph.inputs) {
    if (next == arguments.size() && graph.initializers.contains(input.name)) continue;
    if (next == arguments.size()) break;
    bind(scope, input.name, arguments[next++], origin_);
  }
  if (next != arguments.size())
    refuse("the subgraph takes {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  Values results = run(scope, names_of(graph.outputs));
  if (std::ranges::count(results, nullptr) > 0)
    refuse("the subgraph leaves out one of its outputs");
  return results;
}

Values Walker::run_function(const source::Function& function, const source::Node& call,
                            const Scope& caller, const Values& arguments) {
  const source::Graph& body = function.body;
  if (arguments.size() > body.inputs.size())
    refuse("the function takes {} inputs, but is given {}", body.inputs.size(), arguments.size());
  source::Attributes attributes = call.attributes;
  attributes.insert(function.defaults.begin(), function.defaults.end());
  const Origin* standard_caller = model_.function_for(call) == &function ? nullptr : origin_;
  const Scope scope{&body, nullptr, &attributes, standard_caller, caller.depth + 1, {}};
  for (std::size_t index = 0; index < body.inputs.size(); ++index) {
    bind(scope, body.inputs[index].name, index < arguments.size() ? arguments[index] : nullptr,
         nullptr);
  }
  std::vector<std::string> wanted = names_of(body.outputs);
  wanted.resize(call.outputs.size());
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    if (call.outputs[index].empty()) wanted[index].clear();
  }
  return run(scope, wanted);
}

std::string Walker::unsupported_among(const std::vector<const source::Node*>& nodes) const {
  std::map<std::string, std::vector<std::string>> missing;
  std::set<const source::Function*> seen;
  std::vector<const source::Node*> pending = nodes;
  const auto add_all = [&](const source::Graph& graph) {
    for (const source::Node& inner : graph.nodes) pending.push_back(&inner);
  };
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const source::Node& node = *pending[next];
    if (const source::Function* function = model_.function_for(node)) {
      if (seen.insert(function).second) add_all(function->body);
    } else if (find_operator(node.domain, node.op) == nullptr &&
               !request_.customs.contains(qualified_op(node))) {
      missing[qualified_op(node)].push_back(node.label());
    }
    for (const source::Graph* subgraph : node.subgraphs()) add_all(*subgraph);
  }
  std::string lines;
  for (const auto& [op, labels] : missing) {
    const std::size_t shown = std::min<std::size_t>(labels.size(), 5);
    lines += fmt::format(
        "\n  {:?} at {:?}{}", op, fmt::join(std::span(labels).first(shown), ", "),
        shown < labels.size() ? fmt::format(" and {} more", labels.size() - shown) : "");
  }
  return lines;
}

}  // namespace etch::importer
