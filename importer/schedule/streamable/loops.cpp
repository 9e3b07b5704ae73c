// A Scan or a Loop that goes forward over time, one step in each round.
//
// It becomes a recurrence like any recurrent layer: what it carries is kept in the state, and each
// block runs its body for that block's steps.
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "rewrite/scan.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

// A copy of the loop's body that belongs to no graph. Its values are numbered: first the inputs of
// the whole, and then each node's outputs.
struct Body {
  struct Step {
    std::shared_ptr<const Operation> operation;
    std::vector<int> inputs;
    std::vector<TensorType> outputs;
    std::vector<const Origin*> origins;
    std::string name;
  };
  std::vector<Step> steps;
  Integers input_axes;       // the states come first among the inputs, and the sequences next
  std::vector<int> carried;  // the next value of each state
  std::vector<int> stacked;

  // Builds one iteration. Returns the scan outputs joined into one row, and then the next states.
  Values run(Builder& b, Values values, const Extent& row) const {
    for (std::size_t index = 0; index < input_axes.size(); ++index) {
      if (index < carried.size()) values[index] = b.load(values[index]);
      if (input_axes[index] >= 0) values[index] = b.slice(values[index], input_axes[index], row, 1);
    }
    for (const Step& step : steps) {
      Values inputs;
      for (const int input : step.inputs) inputs.push_back(values[input]);
      b.set_origins(step.origins, step.name);
      const Values outputs = b.add_node(step.operation, inputs, step.outputs);
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        const auto& by = step.outputs[index].quantisation;
        values.push_back(by ? b.typed(outputs[index], by) : outputs[index]);
      }
    }
    Values parts;
    for (const int index : stacked)
      parts.push_back(b.reshape(values[index], {1, values[index]->count()}));
    Values results{b.concat(parts, 1)};
    for (const int index : carried) results.push_back(values[index]);
    return results;
  }

  Values operator()(Builder& b, const MacroOperation::Block& block) const {
    const Extent count = block.results[0].shape[0];
    if (count == 1) return run(b, block.inputs, 0);
    Values inputs = block.inputs;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      inputs[index] = b.variable(Variable::Kind::mutated, *inputs[index]);
      b.store(inputs[index], block.inputs[index]);
    }
    const std::int64_t most = count.bound();
    Value* rows = b.variable(Variable::Kind::mutated, with_rows(block.results[0], 0, most));
    const auto done = b.new_symbol("steps done", {0, most});
    const auto row = b.new_symbol("step", {0, most - 1});
    b.set_size(done, 0);
    b.control(Control::Kind::begin_while, count - Extent(done));
    b.set_size(row, min_of(Extent(done), most - 1));
    const Values round = run(b, inputs, Extent(row));
    b.store(b.slice(rows, 0, Extent(row), 1), round[0]);
    for (std::size_t index = 0; index < carried.size(); ++index)
      b.store(inputs[index], round[index + 1]);
    b.set_size(done, Extent(row) + 1);
    b.control(Control::Kind::end);
    Values results{b.load(b.slice(rows, 0, 0, count))};
    for (std::size_t index = 0; index < carried.size(); ++index)
      results.push_back(b.load(inputs[index]));
    return results;
  }
};

// Also fills `inputs` with the values that the body reads from outside.
Body body_of(const Scan& scan, const Values& stacked, Values& inputs) {
  Body body;
  std::map<const Value*, int> numbers;
  const auto take = [&](const Value* inner, Value* outer, int axis) {
    numbers[inner] = static_cast<int>(inputs.size());
    inputs.push_back(outer);
    body.input_axes.push_back(axis);
  };
  for (const Scan::State& state : scan.states) take(state.before, state.initial, -1);
  for (const Node* slice : scan.slices)
    take(slice->output(), slice->inputs[0], slice->as<Slice>()->axis);
  Values read = stacked;
  for (const Scan::State& state : scan.states) read.push_back(state.after);
  for (const Node* node : scan.body)
    read.insert(read.end(), node->inputs.begin(), node->inputs.end());
  for (Value* value : read) {
    if (!numbers.contains(value) && std::ranges::count(scan.body, value->producer) == 0)
      take(value, value, -1);
  }
  auto next = static_cast<int>(inputs.size());
  for (const Node* node : scan.body) {
    Body::Step& step =
        body.steps.emplace_back(Body::Step{node->operation, {}, {}, node->origins, {}});
    for (const Value* input : node->inputs) step.inputs.push_back(numbers.at(input));
    for (const Value* output : node->outputs) {
      step.outputs.push_back(*output);
      step.name = output->name;
      numbers[output] = next++;
    }
  }
  for (const Scan::State& state : scan.states) body.carried.push_back(numbers.at(state.after));
  for (const Value* part : stacked) body.stacked.push_back(numbers.at(part));
  return body;
}

}  // namespace

bool loop_over_time(Timeline& time, Node& node) {
  if (hoist_invariants(time.graph, node)) return true;
  std::optional<Scan> scan = Scan::at(node);
  const auto goes_over_time = [&](const Node* slice) {
    return time.axis_of(slice->inputs[0]) == slice->as<Slice>()->axis;
  };
  if (!scan || std::ranges::none_of(scan->slices, goes_over_time)) return false;
  Values parts;
  for (const Scan::Stack& stack : scan->stacks) parts.push_back(stack.part);
  // A member needs a result with rows, even if only the loop's final state is used.
  if (parts.empty() && !scan->states.empty()) parts.push_back(scan->states.front().after);
  const auto is_like_first = [&](const Value* part) { return part->type == parts.front()->type; };
  if (parts.empty() || !std::ranges::all_of(parts, is_like_first)) return false;

  Values inputs;
  const Body body = body_of(*scan, parts, inputs);
  Extent width = 0;
  for (const Value* part : parts) width = width + part->count();
  std::vector<TensorType> types{{parts.front()->type, {scan->steps, width}}};
  RowRule rule{.input_axes = body.input_axes, .call = CallAxis{body.input_axes}};
  for (int state = 0; state < std::ssize(scan->states); ++state) {
    rule.kind = RowRule::Kind::recurrence;
    rule.call->carried.emplace_back(state, state + 1);
    types.push_back(*scan->states[state].variable);
  }
  Builder b(time.graph, node);
  const Values results =
      b.add_node(std::make_shared<MacroOperation>("scan", rule, body), inputs, types);
  Values stacks;
  Extent start = 0;
  for (const Scan::Stack& stack : scan->stacks) {
    stacks.push_back(b.slice(results[0], 1, start, stack.part->count()));
    start = start + stack.part->count();
  }
  scan->replace(time.graph, stacks, {results.begin() + 1, results.end()});
  time.leftovers.push_back(std::move(*scan));
  return true;
}

}  // namespace etch::importer
