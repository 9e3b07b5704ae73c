// Translates TensorFlow Lite's resource variables, branches and loops.
#include <algorithm>
#include <ranges>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

// A handle stands for the key of its variable, and is never a tensor of the model.
void variable_handle(Operation& op) {
  const std::string container(op.options.bytes(0));
  const std::string name(op.options.bytes(1));
  op.alias(container.empty() ? name : container + '/' + name);
}

Name key_of(Operation& op) {
  if (op.input(0).element_type != 0) refuse("input 0 has to be the handle of a variable");
  return op.raw(0);
}

void read_variable(Operation& op) {
  Variables& variables = op.translator.variables;
  op.set_stored(variables.read(key_of(op), op.output()));
  if (variables.is_image(op.output())) op.mark_as_image();
}

void assign_variable(Operation& op) {
  op.translator.variables.assign(key_of(op), op.input(1), op.raw(1));
}

void call_once(Operation& op) {
  Translator& translator = op.translator;
  if (op.w.graph != &op.w.model.graph || translator.variables.is_initialising)
    refuse("it is supported only in the model's own subgraph");
  translator.variables.is_initialising = true;
  translator.call(translator.subgraph(op.options.integer(0)), {});
  translator.variables.is_initialising = false;
}

Names inputs_from(Operation& op, int first) {
  if (op.translator.variables.is_initialising)
    refuse("it is not supported while the variables are initialised");
  Names inputs;
  for (int index = first; index < op.input_count(); ++index) inputs.push_back(op.raw(index));
  return inputs;
}

// A subgraph translated to an ONNX one, whose outputs are not declared yet. Its assignments to
// variables are collected in `assigned`, since ONNX has to pass them out as extra outputs.
struct Block {
  std::shared_ptr<source::Graph> graph;
  Names results;
  std::map<std::string, Name> assigned;

  Block(Operation& op, const Subgraph& subgraph, const Names& arguments) {
    Variables& variables = op.translator.variables;
    const std::map<std::string, Name> before = variables.assigned;
    op.w.charge(before.size());
    graph = op.w.subgraph([&] { results = op.translator.call(subgraph, arguments); });
    assigned = std::exchange(variables.assigned, before);
    std::erase_if(assigned, [&](const auto& entry) {
      return before.contains(entry.first) && before.at(entry.first) == entry.second;
    });
    if (std::ssize(results) != op.output_count())
      refuse("it has {} outputs, but its subgraph has {}", op.output_count(), results.size());
  }
};

void declare(std::vector<source::Declaration>& list, const Names& names) {
  for (const Name& name : names) list.push_back({name, 0, {}});
}

void branch(Operation& op) {
  Variables& variables = op.translator.variables;
  const Names arguments = inputs_from(op, 1);
  Block blocks[] = {{op, op.translator.subgraph(op.options.integer(0)), arguments},
                    {op, op.translator.subgraph(op.options.integer(1)), arguments}};
  std::map<std::string, Name> changed = blocks[0].assigned;
  changed.insert(blocks[1].assigned.begin(), blocks[1].assigned.end());
  for (Block& block : blocks) {
    for (const std::string& key : std::views::keys(changed))
      block.results.push_back(block.assigned.contains(key) ? block.assigned.at(key)
                                                           : variables.current(key));
    declare(block.graph->outputs, block.results);
  }
  const Names results = op.w.add(
      "If", {op.raw(0)}, {{"then_branch", blocks[0].graph}, {"else_branch", blocks[1].graph}},
      blocks[0].results.size());
  auto next = results.begin();
  for (int index = 0; index < op.output_count(); ++index) op.set_stored(*next++, index);
  for (const std::string& key : std::views::keys(changed)) variables.assigned[key] = *next++;
}

// Whether the body replaces one item of its loop-carried value `index`. The converter writes that
// as a concatenation of the new item between two slices of the old value, with a dynamic shape.
bool replaces_item(const Subgraph& body, int index) {
  const auto maker = [&](int tensor, std::string_view name) -> const Operator* {
    const auto found = std::ranges::find(body.operators, std::vector{tensor}, &Operator::outputs);
    return found != body.operators.end() && found->name == name && found->inputs.size() == 3
               ? &*found
               : nullptr;
  };
  const auto is_old_part = [&](int tensor) {
    const Operator* slice = maker(tensor, "SLICE");
    return slice != nullptr && slice->inputs.front() == body.inputs[index];
  };
  const Operator* join = maker(body.outputs[index], "CONCATENATION");
  return join != nullptr && is_old_part(join->inputs.front()) && is_old_part(join->inputs.back());
}

// WHILE tests before each iteration. ONNX's Loop takes the first condition as an input, and its
// body computes each later one, so the condition's subgraph is inlined twice.
void loop(Operation& op) {
  Writer& w = op.w;
  Translator& translator = op.translator;
  Variables& variables = translator.variables;
  const Subgraph& body = translator.subgraph(op.options.integer(1));
  const auto goes_on = [&](const Names& values) {
    const std::map<std::string, Name> before = variables.assigned;
    w.charge(before.size());
    const Names results = translator.call(translator.subgraph(op.options.integer(0)), values);
    if (results.size() != 1 || variables.assigned != before)
      refuse("its condition needs one result, and may not assign to a variable");
    return results.front();
  };
  const Names initial = inputs_from(op, 0);
  if (op.input_count() != op.output_count()) refuse("it needs as many outputs as inputs");
  Names operands{"", goes_on(initial)};

  // Translate the body once to see what it changes, and carry only that. The file passes weights
  // around the loop too, and this keeps them constant.
  const Block trial(op, body, initial);
  const auto changed = std::views::keys(trial.assigned);
  Names inputs{w.fresh(w.label() + "/iteration"), w.fresh(w.label() + "/condition")};
  const auto carry = [&](const Name& first) {
    operands.push_back(first);
    return inputs.emplace_back(w.fresh(w.label() + "/carried"));
  };
  const auto is_carried = [&](int index) { return body.outputs[index] != body.inputs[index]; };
  Names arguments = initial;
  for (int index = 0; index < op.input_count(); ++index) {
    if (is_carried(index)) arguments[index] = carry(initial[index]);
  }
  for (const std::string& key : changed) variables.assigned[key] = carry(variables.current(key));

  const auto graph = w.subgraph([&] {
    Names results = translator.call(body, arguments);
    // Replacing an item keeps the shape, so reshape to that. No bound is then needed, and the
    // generated code checks it.
    for (int index = 0; index < op.output_count(); ++index) {
      w.charge(body.operators.size() / 64);
      if (replaces_item(body, index))
        results[index] = w.reshape(results[index], {w.sizes(initial[index], 0)});
    }
    Names outputs{goes_on(results)};
    for (int index = 0; index < op.output_count(); ++index) {
      if (is_carried(index)) outputs.push_back(results[index]);
    }
    for (const std::string& key : changed) outputs.push_back(variables.current(key));
    declare(w.graph->inputs, inputs);
    declare(w.graph->outputs, outputs);
  });
  const Names results = w.add("Loop", operands, {{"body", graph}}, operands.size() - 2);
  auto next = results.begin();
  for (int index = 0; index < op.output_count(); ++index) {
    if (op.output(index).element_type == 0 && !is_carried(index))
      op.alias(initial[index], index);
    else
      op.set_stored(is_carried(index) ? *next++ : initial[index], index);
  }
  for (const std::string& key : changed) variables.assigned[key] = *next++;
}

}  // namespace

Entries control_entries() {
  using enum Layout;
  return {
      {"ASSIGN_VARIABLE", channels_last, assign_variable},
      {"CALL_ONCE", channels_last, call_once},
      {"IF", channels_last, branch},
      {"READ_VARIABLE", channels_last, read_variable},
      {"VAR_HANDLE", channels_last, variable_handle},
      {"WHILE", channels_last, loop},
  };
}

}  // namespace etch::importer::tflite
