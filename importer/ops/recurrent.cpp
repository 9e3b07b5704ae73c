// Lowers LSTM, GRU and RNN to an input projection and a recurrent call. The weights are arranged as
// the library's recurrent.hpp describes.
#include "graph/recurrent.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "ops/dynamic_quantisation.hpp"
#include "ops/indexing.hpp"
#include "ops/repeat.hpp"

namespace etch::importer {
namespace {

using Direction = CellForm::Direction;

struct Activation {
  std::string_view name;
  Fn function;
  std::vector<float> defaults;  // of alpha and beta, as far as it takes them
};

Activation activation_named(std::string name) {
  static const Activation all[] = {
      {"relu", Fn::relu, {}},
      {"tanh", Fn::tanh, {}},
      {"sigmoid", Fn::sigmoid, {}},
      {"affine", Fn::affine, {1, 0}},
      {"leakyrelu", Fn::leaky_relu, {0.01F}},
      {"thresholdedrelu", Fn::zero_below, {1}},
      {"scaledtanh", Fn::scaled_tanh, {1, 1}},
      {"hardsigmoid", Fn::hard_sigmoid, {0.2F, 0.5F}},
      {"elu", Fn::elu, {1}},
      {"softsign", Fn::softsign, {}},
      {"softplus", Fn::softplus, {}},
  };
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0xFF));
  const auto* found = std::ranges::find(all, name, &Activation::name);
  if (found == std::end(all)) refuse("{:?} is not one of ONNX's recurrent activations", name);
  return *found;
}

float checked_finite(float value) {
  if (!std::isfinite(value)) refuse("an activation's parameter or clip is {}", value);
  return value;
}

struct Cell {
  std::int64_t gates;
  std::vector<std::string> activations;
  std::string option;  // the attribute that is its last template argument
  bool quantised = false;

  [[nodiscard]] bool is_lstm() const { return gates == 4; }
  [[nodiscard]] bool is_gru() const { return gates == 3; }
};

// For each direction, its activations as parameters of the call.
std::vector<Attributes> read_activations(OnnxNode& node, const Cell& cell, int directions) {
  const std::size_t each = cell.activations.size();
  std::vector<std::string> names = node.texts("activations", std::vector<std::string>{});
  for (int way = 0; !node.has("activations") && way < directions; ++way)
    names.insert(names.begin(), cell.activations.begin(), cell.activations.end());
  if (names.size() < each * directions)
    refuse("there are {} activations, but {} are needed", names.size(), each * directions);

  // Each activation that takes a parameter consumes the next of its list.
  std::vector<float> parameters[] = {node.reals("activation_alpha", std::vector<float>{}),
                                     node.reals("activation_beta", std::vector<float>{})};
  std::vector<Attributes> arguments(directions);
  for (std::size_t index = 0; index < each * directions; ++index) {
    const Activation activation = activation_named(names[index]);
    std::vector<float> values;
    for (const float fallback : activation.defaults) {
      std::vector<float>& list = parameters[values.size()];
      values.push_back(checked_finite(list.empty() ? fallback : list.front()));
      if (!list.empty()) list.erase(list.begin());
    }
    Gate gate{activation.function, values, {}};
    // The activation of an LSTM's cell state, its third, is not clipped.
    if (node.has("clip") && index % each < 2) gate.clip = checked_finite(node.real("clip"));
    arguments[index / each].push_back({"activation", gate});
  }
  return arguments;
}

bool are_usual(const Attributes& activations, const Cell& cell) {
  return std::ranges::equal(activations, cell.activations, [](const auto& given, const auto& name) {
    return std::get<Gate>(given.value) == Gate{activation_named(name).function, {}, {}};
  });
}

class RecurrentLayer {
 public:
  RecurrentLayer(OnnxNode& node, const Cell& cell, int directions)
      : node_(node), b_(node.builder), cell_(cell), directions_(directions) {
    if (node.input(0)->rank() != 3 || node.input(2)->rank() != 3) refuse("X and R need rank 3");
    batch_first_ = node.flag("layout");
    x_ = from_layout(b_.widened(node.input(0)));
    const Extent columns = node.input(2)->shape[cell.quantised ? 1 : 2];
    units_ = node.integer("hidden_size", columns.constant());
    if (units_ < 1 || units_ != columns)
      refuse("hidden_size is {}, but R has {} columns", units_, columns);
    panel_ = CellForm::panel_for(units_);
    padded_ = round_up(units_, panel_);
  }

  // Builds `count` directions from `first` on. The outputs are still padded, and have time first.
  Values run(int first, int count, Direction way, const Attributes& activations) {
    first_ = first;
    count_ = count;
    const Extent steps = x_->shape[0];
    const Extent batch = x_->shape[1];
    const auto [bias, candidate_bias] = biases();
    Value* weights = b_.reshape(gated(1, "W", cell_.gates, {x_->shape[2]}),
                                {count * cell_.gates * padded_, x_->shape[2]});
    Value* rows = b_.reshape(x_, {steps * batch, x_->shape[2]});
    if (cell_.quantised) rows = rounded_to_bytes(rows, steps_in_use());
    Value* projected = b_.matmul(rows, b_.transpose(weights, {1, 0}));
    if (bias != nullptr) projected = b_.add(projected, b_.reshape(bias, {bias->count()}));
    Value* panels = b_.reshape(gated(2, "R", cell_.gates, {units_}),
                               {count, cell_.gates, padded_ / panel_, panel_, units_});

    Values operands{b_.reshape(projected, {steps, batch, count, cell_.gates, padded_}),
                    b_.transpose(panels, {0, 2, 4, 1, 3}), node_.optional_input(4),
                    initial_state(5, "initial_h")};
    if (operands[2] != nullptr) require_shape(b_, operands[2], {batch}, "sequence_lens");
    const TensorType state{x_->type, {count, batch, padded_}};
    std::vector<TensorType> results{{x_->type, joined({{steps}, state.shape})}, state};
    if (cell_.is_gru()) operands.push_back(candidate_bias);
    if (cell_.is_lstm()) {
      operands.push_back(initial_state(6, "initial_c"));
      operands.push_back(node_.optional_input(7) != nullptr ? gated(7, "P", 3) : nullptr);
      results.push_back(state);
    }

    std::vector<bool> absent;
    for (const Value* operand : operands) absent.push_back(operand == nullptr);
    std::erase(operands, nullptr);
    Recurrent call({cell_.gates, units_, way, !cell_.option.empty() && node_.flag(cell_.option)},
                   absent);
    call.has_usual_activations = are_usual(activations, cell_);
    // ONNX has no such attribute. It comes from TensorFlow Lite's LSTM.
    if (cell_.is_lstm() && node_.has("cell_clip"))
      call.cell_limit = checked_finite(node_.real("cell_clip"));
    if (!call.has_usual_activations || call.cell_limit) call.parameters = activations;
    if (call.cell_limit) call.parameters.push_back({"cell_limit", *call.cell_limit});
    if (rounds_batch()) return step_by_step(call, operands, way == Direction::reverse);
    call.rounds_state = cell_.quantised;
    return b_.add_node(std::make_shared<Recurrent>(call), operands, results);
  }

  // Whether the states of a whole batch are dynamically quantised together, with one range.
  [[nodiscard]] bool rounds_batch() const { return cell_.quantised && x_->shape[1].bound() > 1; }

  void set_output(int index, Value* value) {
    value = b_.slice(value, -1, 0, units_);
    if (batch_first_) value = b_.move_axis(value, -2, 0);
    node_.set_output(index, b_.cast(value, node_.input(0)->type));
  }

 private:
  Value* from_layout(Value* value) const {
    return batch_first_ ? b_.transpose(value, {1, 0, 2}) : value;
  }

  // Quantises and dequantises `value` dynamically, using the range of `measured`.
  Value* rounded_to_bytes(Value* value, Value* measured) {
    const StatedQuantisation by = quantisation_of_range(b_, measured);
    return dequantise(b_, quantise(b_, value, by, DType::uint8), by);
  }

  // The input, with zeros past the sequence's length.
  Value* steps_in_use() {
    Value* lengths = node_.optional_input(4);
    if (lengths == nullptr) return x_;
    // ONNX Runtime's range then depends on which outputs are asked for.
    if (rounds_batch())
      refuse(
          "sequence_lens needs a batch of 1, since a batch's states are rounded together, but X is "
          "{}",
          x_->text());
    require_shape(b_, lengths, {x_->shape[1]}, "sequence_lens");
    Value* step = b_.unsqueeze(b_.iota(lengths->type, x_->shape[0]), {1, 2});
    return b_.where(b_.map(Fn::less, {step, b_.unsqueeze(lengths, {1})}), x_, 0);
  }

  // The library's LSTM can quantise only one sequence's state at a time. So a batch becomes a loop,
  // which quantises all the states and then calls it for one step of one direction.
  Values step_by_step(Recurrent call, Values operands, bool is_backward) {
    Value* projected = operands[0];
    const Extent steps = projected->shape[0];
    const TensorType state{x_->type, operands[2]->shape};
    const std::vector<TensorType> results{{x_->type, joined({{1}, state.shape})}, state, state};
    const Repetition loop{steps, 1, steps.bound(), {operands[2], operands[3]}};
    const Values ends = repeat(node_, loop, [&](const Extent& done, const Values& carried) {
      operands[0] = b_.slice(projected, 0, is_backward ? steps - 1 - done : done, 1);
      operands[2] = rounded_to_bytes(carried[0], b_.slice(carried[0], -1, 0, units_));
      operands[3] = carried[1];
      const Values next = b_.add_node(std::make_shared<Recurrent>(call), operands, results);
      return Round{{next[1], next[2], next[1]}};
    });
    return {is_backward ? b_.slice(ends[2], 0, steps - 1, steps, -1) : ends[2], ends[0], ends[1]};
  }

  // A quantised W or R is transposed, and has a scale for each direction or for each row.
  Value* weights_at(int index) {
    Value* stored = node_.input(index);
    if (!cell_.quantised || index > 2) return b_.widened(stored);
    if (stored->rank() != 3) refuse("W and R need rank 3");
    const auto terms = [&](int at) {
      Value* list = node_.input(at);
      list = b_.reshape(list, {directions_, list->rank() == 2 ? list->shape[1] : 1});
      list = b_.expand(list, {directions_, stored->shape[2]});
      return b_.reshape(list, {list->count()});
    };
    Value* turned = b_.transpose(stored, {0, 2, 1});
    Value* rows = b_.reshape(turned, {product_of(turned->shape, 0, 2), turned->shape[2]});
    return b_.reshape(dequantise(b_, rows, {terms(6 + 2 * index), terms(7 + 2 * index), 0}),
                      turned->shape);
  }

  // An input of (directions, gates * units, rest...), as (count, gates, padded units, rest...).
  Value* gated(int index, std::string_view name, std::int64_t gates, const Shape& rest = {}) {
    Value* value = weights_at(index);
    require_shape(b_, value, joined({{directions_, gates * units_}, rest}), name);
    value = b_.reshape(value, joined({{directions_, gates, units_}, rest}));
    Value* result = b_.pad(b_.slice(value, 0, first_, count_), 2, 0, padded_ - units_, 0);
    if (result->constant) result->name = node_.input(index)->name;
    return result;
  }

  // The sum of the two biases, and a GRU's recurrent bias for its candidate, which is kept apart.
  std::pair<Value*, Value*> biases() {
    if (node_.optional_input(3) == nullptr)
      return {nullptr, b_.filled(x_->type, 0, {count_, padded_})};
    Value* both = gated(3, "B", 2 * cell_.gates);
    const std::int64_t apart = cell_.is_gru() ? 1 : 0;
    Value* recurrent = b_.pad(b_.slice(both, 1, cell_.gates, cell_.gates - apart), 1, 0, apart, 0);
    return {b_.add(b_.slice(both, 1, 0, cell_.gates), recurrent),
            b_.squeeze(b_.slice(both, 1, 2 * cell_.gates - 1, 1), {1})};
  }

  Value* initial_state(int index, std::string_view name) {
    const Extent batch = x_->shape[1];
    if (node_.optional_input(index) == nullptr)
      return b_.filled(x_->type, 0, {count_, batch, padded_});
    Value* value = from_layout(b_.widened(node_.input(index)));
    require_shape(b_, value, {directions_, batch, units_}, name);
    return b_.pad(b_.slice(value, 0, first_, count_), 2, 0, padded_ - units_, 0);
  }

  OnnxNode& node_;
  Builder& b_;
  const Cell& cell_;
  int directions_;
  int first_ = 0;
  int count_ = 0;
  bool batch_first_;
  Value* x_;
  std::int64_t units_;
  std::int64_t panel_;
  std::int64_t padded_;
};

auto recurrent(Cell cell) {
  return [cell = std::move(cell)](OnnxNode& node) {
    const std::string named = node.choice("direction", {"forward", "reverse", "bidirectional"});
    const Direction way = named == "forward"   ? Direction::forward
                          : named == "reverse" ? Direction::reverse
                                               : Direction::bidirectional;
    const int directions = way == Direction::bidirectional ? 2 : 1;
    const std::vector<Attributes> activations = read_activations(node, cell, directions);
    RecurrentLayer layer(node, cell, directions);
    Values results;
    if (directions == 1 || (activations.front() == activations.back() && !layer.rounds_batch())) {
      results = layer.run(0, directions, way, activations.front());
    } else {
      results = layer.run(0, 1, Direction::forward, activations.front());
      const Values backward = layer.run(1, 1, Direction::reverse, activations.back());
      for (std::size_t index = 0; index < results.size(); ++index)
        results[index] = node.builder.concat({results[index], backward[index]}, -3);
    }
    for (int index = 0; index < std::ssize(results); ++index)
      layer.set_output(index, results[index]);
  };
}

const Family family("Recurrent",
                    {
                        {"GRU", recurrent({3, {"Sigmoid", "Tanh"}, "linear_before_reset"})},
                        {"LSTM", recurrent({4, {"Sigmoid", "Tanh", "Tanh"}, "input_forget"}),
                         "clip applies to the four gates"},
                        {"RNN", recurrent({1, {"Tanh"}, ""})},
                        {"com.microsoft.DynamicQuantizeLSTM",
                         recurrent({4, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", true}),
                         "the gates are floats; sequence_lens needs a batch of 1"},
                    });

}  // namespace
}  // namespace etch::importer
