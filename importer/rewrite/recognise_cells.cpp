// Keras 3 and JAX export a recurrent layer as a loop over its cell. Where that is a GRU or an LSTM,
// the loop becomes that layer, which has kernels of its own and multiplies all its inputs at once.
#include <algorithm>

#include "graph/elementwise.hpp"
#include "graph/recurrent.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"
#include "rewrite/scan.hpp"

namespace etch::importer {
namespace {

constexpr int deepest_sum = 16;

// input * of_input + state * of_state + bias. The three fields are constants with a column per
// unit.
struct Affine {
  Value* of_input;
  Value* of_state;
  Value* bias;
};
using Form = std::optional<Affine>;

// A cell's gates in ONNX's order, before their activations.
struct Cell {
  std::vector<Affine> gates;
  Value* candidate_bias = nullptr;  // of a GRU that applies its reset gate after the product
};

// If `function` produced `value`, its two operands in both orders; otherwise empty.
std::vector<std::pair<Value*, Value*>> either_way(const Value* value, Fn function) {
  const Node* node = mapped_by(value, function);
  if (node == nullptr) return {};
  return {{node->inputs[0], node->inputs[1]}, {node->inputs[1], node->inputs[0]}};
}

// x, if `value` is 1 - x.
Value* complement_of(const Value* value) {
  const Node* node = mapped_by(value, Fn::subtract);
  return node != nullptr && current_number_in(node->inputs[0]) == 1 ? node->inputs[1] : nullptr;
}

// y, if `value` is known * y.
Value* other_factor(const Value* value, const Value* known) {
  for (const auto& [first, second] : either_way(value, Fn::multiply)) {
    if (first == known) return second;
  }
  return nullptr;
}

class CellReader {
 public:
  // `input` is (batch, features) and `state` is (batch, units).
  CellReader(Builder& b, const Value* input, const Value* state)
      : b_(b), input_(input), state_(state), multiplied_(state) {}

  // The next state is z * state + (1 - z) * candidate, or candidate + z * (state - candidate).
  std::optional<Cell> gru(const Value* next) {
    for (const auto& [kept, added] : either_way(next, Fn::add)) {
      if (Value* update = other_factor(kept, state_)) {
        for (const auto& [rest, candidate] : either_way(added, Fn::multiply)) {
          if (complement_of(rest) == update || complement_of(update) == rest)
            return gru_of(update, candidate);
        }
      }
      for (const auto& [update, gap] : either_way(kept, Fn::multiply)) {
        const Node* difference = mapped_by(gap, Fn::subtract);
        if (difference != nullptr && difference->inputs[0] == state_ &&
            difference->inputs[1] == added)
          return gru_of(update, added);
      }
    }
    return {};
  }

  // The next memory is f * memory + i * g, and the next state is o * tanh(next memory).
  std::optional<Cell> lstm(const Value* next, const Value* memory, const Value* next_memory) {
    Form output;
    for (const auto& [o, squashed] : either_way(next, Fn::multiply)) {
      const Node* tanh = mapped_by(squashed, Fn::tanh);
      if (tanh != nullptr && tanh->inputs[0] == next_memory) output = gate(o, Fn::sigmoid);
    }
    for (const auto& [kept, added] : either_way(next_memory, Fn::add)) {
      const Value* f = other_factor(kept, memory);
      const Form forget = f != nullptr ? gate(f, Fn::sigmoid) : Form();
      for (const auto& [i, g] : either_way(added, Fn::multiply)) {
        const Form input = gate(i, Fn::sigmoid);
        const Form candidate = gate(g, Fn::tanh);
        if (input && output && forget && candidate)
          return Cell{{*input, *output, *forget, *candidate}};
      }
    }
    return {};
  }

 private:
  std::optional<Cell> gru_of(const Value* z, const Value* candidate) {
    const Form update = gate(z, Fn::sigmoid);
    const Node* tanh = mapped_by(candidate, Fn::tanh);
    if (!update || tanh == nullptr) return {};
    // The reset gate multiplies the state's product with its weights...
    for (const auto& [direct, gated] : either_way(tanh->inputs[0], Fn::add)) {
      for (const auto& [r, product] : either_way(gated, Fn::multiply)) {
        const Form reset = gate(r, Fn::sigmoid);
        const Form inner = affine(product);
        const Form outer = affine(direct);
        if (reset && inner && outer && inner->of_input->constant->is_all(0) &&
            outer->of_state->constant->is_all(0))
          return Cell{{*update, *reset, {outer->of_input, inner->of_state, outer->bias}},
                      inner->bias};
      }
    }
    // ...or the state itself.
    for (const Node* user : state_->users) {
      const Value* r = user->outputs.empty() ? nullptr : other_factor(user->output(), state_);
      const Form reset = r != nullptr ? gate(r, Fn::sigmoid) : Form();
      if (!reset) continue;
      multiplied_ = user->output();
      const Form inner = affine(tanh->inputs[0]);
      multiplied_ = state_;
      if (inner) return Cell{{*update, *reset, *inner}};
    }
    return {};
  }

  // The affine argument of the activation that produced `value`, which has one column per unit.
  Form gate(const Value* value, Fn activation) {
    if (value->shape != state_->shape) return {};
    // 1 - sigmoid(x) is sigmoid(-x).
    if (const Value* opposite = complement_of(value); opposite && activation == Fn::sigmoid)
      return each(affine(opposite, activation), [&](Value* x) { return b_.multiply(x, -1); });
    return affine(value, activation);
  }

  static Form each(const Form& form, const std::function<Value*(Value*)>& change) {
    if (!form) return {};
    return Affine{change(form->of_input), change(form->of_state), change(form->bias)};
  }

  Value* zeros(const Extent& rows, const Extent& columns) {
    return b_.constant(Constant(DType::float32, {rows.constant(), columns.constant()}));
  }

  // Matches `value` as an affine form. With an `activation`, it matches that function's argument,
  // and slices may come before or after the function.
  Form affine(const Value* value, std::optional<Fn> activation = {}, int depth = 0) {
    if (depth > deepest_sum || value->producer == nullptr || value->rank() != 2 ||
        value->shape[0] != state_->shape[0])
      return {};
    const Values& inputs = value->producer->inputs;
    const Extent& columns = value->shape[1];
    if (const auto* slice = made_by<Slice>(value); slice != nullptr && slice->axis == 1) {
      return each(affine(inputs[0], activation, depth + 1),
                  [&](Value* x) { return b_.slice(x, 1, slice->start, columns, slice->step); });
    }
    if (activation)
      return mapped_by(value, *activation) != nullptr ? affine(inputs[0], {}, depth + 1) : Form();
    if (made_by<MatMul>(value) != nullptr) return product(inputs[0], inputs[1]);
    if (mapped_by(value, Fn::add) == nullptr) return {};
    std::vector<Affine> terms;
    for (Value* input : inputs) {
      const bool is_bias =
          is_constant(input) &&
          (input->count() == 1 || (input->count() == columns && input->shape.back() == columns));
      const Form term =
          is_bias ? Affine{zeros(input_->shape[1], columns), zeros(state_->shape[1], columns),
                           b_.add(zeros(1, columns), input)}
          : input->shape == value->shape ? affine(input, {}, depth + 1)
                                         : Form();
      if (!term) return {};
      terms.push_back(*term);
    }
    return Affine{b_.add(terms[0].of_input, terms[1].of_input),
                  b_.add(terms[0].of_state, terms[1].of_state),
                  b_.add(terms[0].bias, terms[1].bias)};
  }

  // Matches a product whose left operand is the input, the state, or their concatenation.
  Form product(Value* left, Value* weights) {
    if (!is_constant(weights) || weights->rank() != 2) return {};
    const Extent& columns = weights->shape[1];
    Affine sum{zeros(input_->shape[1], columns), zeros(state_->shape[1], columns),
               zeros(1, columns)};
    const Concat* concat = made_by<Concat>(left);
    Extent row = 0;
    for (const Value* part :
         concat != nullptr && concat->axis == 1 ? left->producer->inputs : Values{left}) {
      if (part != input_ && part != multiplied_) return {};
      Value*& own = part == input_ ? sum.of_input : sum.of_state;
      own = b_.add(own, b_.slice(weights, 0, row, part->shape[1]));
      row = row + part->shape[1];
    }
    return sum;
  }

  Builder& b_;
  const Value* input_;
  const Value* state_;
  const Value* multiplied_;  // what stands for the state in a product
};

// The layer's outputs, with no padding: (steps, batch, units), and then each last state. The
// library's recurrent.hpp has the layouts.
Values layer_of(Builder& b, const Cell& cell, Value* sequence, const Values& initial) {
  const Extent steps = sequence->shape[0];
  const Extent batch = initial[0]->shape[0];
  const std::int64_t units = initial[0]->shape[1].constant();
  const std::int64_t gates = std::ssize(cell.gates);
  const std::int64_t panel = CellForm::panel_for(units);
  const std::int64_t padded = round_up(units, panel);
  const auto widened = [&](Value* x) { return b.pad(x, -1, 0, padded - units, 0); };
  const auto all = [&](Value* Affine::* part) {
    Values parts;
    for (const Affine& gate : cell.gates) parts.push_back(widened(gate.*part));
    return b.concat(parts, 1);
  };
  Value* weights = all(&Affine::of_input);
  Value* projected =
      b.add(b.matmul(b.reshape(sequence, {steps * batch, weights->shape[0]}), weights),
            b.reshape(all(&Affine::bias), {gates * padded}));
  Value* panels = b.reshape(all(&Affine::of_state), {1, units, gates, padded / panel, panel});
  Values operands{b.reshape(projected, {steps, batch, 1, gates, padded}),
                  b.transpose(panels, {0, 3, 1, 2, 4})};
  std::vector<TensorType> results{{DType::float32, {steps, 1, batch, padded}}};
  for (Value* state : initial) {
    operands.push_back(b.unsqueeze(widened(state), {0}));
    results.push_back(*operands.back());
  }
  const CellForm form{gates, units, CellForm::Direction::forward, cell.candidate_bias != nullptr};
  std::vector<bool> absent{false, false, true, false, false};  // it has no lengths
  if (form.is_lstm()) absent.push_back(true);                  // and no peepholes
  if (form.is_gru())
    operands.push_back(form.option ? widened(cell.candidate_bias)
                                   : b.filled(DType::float32, 0, {1, padded}));
  Values outputs = b.add_node(std::make_shared<Recurrent>(form, absent), operands, results);
  for (Value*& output : outputs) output = b.squeeze(b.slice(output, -1, 0, units), {-3});
  return outputs;
}

// The step of the one sequence, as (batch, features).
const Value* input_of(const Scan& scan) {
  if (scan.slices.size() != 1) return nullptr;
  const Value* step = scan.slices.front()->output();
  const Node* user = step->sole_user();
  if (user == nullptr || user->as<Rearrange>() == nullptr || user->output()->rank() != 2)
    return nullptr;
  const dims& sources = user->as<Rearrange>()->sources;
  return sources[1] < 0 || sources[0] < sources[1] ? user->output() : nullptr;
}

bool replace_by_layer(Graph& graph, Node& loop) {
  const std::optional<Scan> scan = Scan::at(loop);
  const Value* input = scan ? input_of(*scan) : nullptr;
  if (input == nullptr || input->type != DType::float32 || scan->states.size() > 2) return false;
  const auto is_matrix = [&](const Scan::State& state) {
    return state.before->rank() == 2 && state.before->shape[0] == input->shape[0] &&
           state.before->type == DType::float32 &&
           state.before->shape == scan->states[0].before->shape;
  };
  const auto has_effects = [](const Node* node) { return node->operation->has_effects(); };
  if (!std::ranges::all_of(scan->states, is_matrix) || std::ranges::any_of(scan->body, has_effects))
    return false;
  Builder b(graph, loop);
  for (std::size_t hidden = 0; hidden < scan->states.size(); ++hidden) {
    const Scan::State& state = scan->states[hidden];
    const Scan::State& memory = scan->states[scan->states.size() - 1 - hidden];
    if (std::ranges::count(scan->stacks, state.after, &Scan::Stack::part) !=
        std::ssize(scan->stacks))
      continue;
    CellReader reader(b, input, state.before);
    const bool is_lstm = &memory != &state;
    const std::optional<Cell> cell =
        is_lstm ? reader.lstm(state.after, memory.before, memory.after) : reader.gru(state.after);
    if (!cell) continue;
    const Node& slice = *scan->slices.front();
    Values results =
        layer_of(b, *cell, b.move_axis(slice.inputs[0], slice.as<Slice>()->axis, 0),
                 is_lstm ? Values{state.initial, memory.initial} : Values{state.initial});
    if (hidden == 1) std::swap(results[1], results[2]);
    scan->replace(graph, Values(scan->stacks.size(), results[0]),
                  {results.begin() + 1, results.end()});
    scan->erase_preamble(graph);
    return true;
  }
  return false;
}

}  // namespace

void recognise_cells(Graph& graph) {
  std::vector<Node*> loops;
  for (Node& node : graph.nodes) {
    if (node.as<Control>() != nullptr && node.as<Control>()->repeats()) loops.push_back(&node);
  }
  for (Node* loop : loops) {
    if (replace_by_layer(graph, *loop)) renumber_regions(graph);
  }
  if (!loops.empty()) remove_dead_nodes(graph);
}

}  // namespace etch::importer
