// RNN, GRU and LSTM in C. The layouts are those of the library's recurrent.hpp and
// integer_recurrent.hpp, and the integer form gives the same bits.
#include "graph/recurrent.hpp"

#include "emit/c/narrow.hpp"
#include "etch/ops/integer_recurrent.hpp"

namespace etch::importer::c {
namespace {

std::string quantised_state(StepWriter& out, const Node& node, const std::string& state,
                            const StateScaling& by) {
  const DType type = node.output()->type;
  const std::string factor = out.parameter(node, "factor", by.factor, DType::int64);
  const int half = 1 << (bits_of(type) - 1);
  return fmt::format("({})etch_clamp(etch_shift_half_up((int64_t){} * {}, 40) + {}, {}, {})",
                     c_type(type), state, factor, out.parameter(node, "zero_point", by.zero), -half,
                     half - 1);
}

// `value` has to be a name, since this repeats it.
std::string clamped(const std::string& value, const std::string& limit) {
  return fmt::format("{0} < -{1} ? -{1} : {0} > {1} ? {1} : {0}", value, limit);
}

// The loop over time, and the equations of each kind of cell. A subclass supplies the arithmetic,
// in floats or in fixed point.
class Recurrence {
 public:
  using Text = const std::string&;

  Recurrence(StepWriter& out, const Node& node, const RecurrentCall& call, std::string type,
             std::int64_t units)
      : out_(out),
        node_(node),
        call_(call),
        projected_(out.array_of(node.inputs[0])),
        hidden_(out.array_of(node.outputs[1])),
        type_(std::move(type)),
        units_(units),
        gates_(static_cast<int>(call.cell.gates)),
        option_(call.cell.option) {}
  Recurrence(const Recurrence&) = delete;
  Recurrence& operator=(const Recurrence&) = delete;
  virtual ~Recurrence() = default;

  void write() {
    direction_ = out_.loop(hidden_.shape[0], "direction");
    item_ = out_.loop(hidden_.shape[1], "n");
    each_unit(hidden_.shape[2], [&](const Index& at) {
      for (std::size_t state = 1; state < node_.outputs.size(); ++state)
        out_.line("{} = {};", out_.array_of(node_.outputs[state]).element(at),
                  out_.array_of(node_.inputs[call_.first_state + state - 1]).load(at));
    });
    const std::string steps = out_.size(projected_.shape[0]);
    const std::string length = sequence_length(steps);
    const std::string step = out_.loop(projected_.shape[0], "step");
    const auto write_outputs = [&](Text time, bool is_padding) {
      each_unit(hidden_.shape[2], [&](const Index& at) {
        out_.line("{} = {};",
                  out_.array_of(node_.output()).element({time, direction_, item_, at[2]}),
                  is_padding ? zero_of(type_) : as_output(hidden_.load(at)));
      });
    };
    if (length != steps) {
      out_.open(fmt::format("if ({} >= {})", step, length));
      write_outputs(step, true);
      out_.otherwise();
    }
    const CellForm::Direction order = call_.cell.direction;
    const std::string backward = fmt::format("{} - 1 - {}", length, step);
    time_ = out_.let_index(order == CellForm::Direction::forward ? step
                           : order == CellForm::Direction::reverse
                               ? backward
                               : fmt::format("{} == 1 ? {} : {}", direction_, backward, step),
                           "now");
    write_step();
    write_outputs(time_, false);
  }

 protected:
  // ONNX's f, g and h. An RNN has only the first, and a GRU the first two.
  enum Activation { of_gates, of_candidate, of_cell };

  // The length of the present sequence of the batch.
  virtual std::string sequence_length(Text steps) { return steps; }
  // Declares the array `name`, and fills it with the vector that the weights multiply.
  virtual void write_operand(Text name, const std::function<std::string(const Index&)>& value) = 0;
  // Fills `sums[gate]` with the products of an operand and the gate's weights.
  virtual void multiply(int gate, Text operand) = 0;
  // The two parts of a gate's pre-activation: from the step's input, and from `sums`.
  virtual std::string from_input(int gate, Text unit) = 0;
  virtual std::string from_state(int gate, Text unit) = 0;
  virtual std::string activated(Activation which, Text x) = 0;
  virtual std::string times(Text a, Text b) = 0;
  // The same product for an LSTM's cell, which may be too large for `times` in fixed point.
  virtual std::string gated_cell(Text gate, Text cell) { return times(gate, cell); }
  virtual std::string one() = 0;
  // The magnitude to which the cells are clamped; empty if there is none.
  virtual std::string cell_limit() = 0;
  virtual std::string as_output(Text state) { return state; }

  // ONNX's default activations are sigmoid for the gates of a GRU or an LSTM, and otherwise tanh.
  [[nodiscard]] bool is_sigmoid_by_default(Activation which) const {
    return which == of_gates && gates_ > 1;
  }
  void each_unit(const Extent& count, const std::function<void(const Index&)>& body) {
    const int depth = out_.depth();
    body({direction_, item_, out_.loop(count, "unit")});
    out_.close_to(depth);
  }
  [[nodiscard]] std::string projected(int gate, Text unit) const {
    return projected_.load({time_, item_, direction_, std::to_string(gate), unit});
  }

  StepWriter& out_;
  const Node& node_;
  const RecurrentCall& call_;
  Array projected_;
  Array hidden_;
  std::string type_;
  std::int64_t units_;  // how many are computed, which for floats includes the padding
  int gates_;
  bool option_;  // a GRU's linear_before_reset, or an LSTM's input_forget
  std::string direction_;
  std::string item_;
  std::string time_;

 private:
  std::string argument(int gate, const Index& at) {
    return from_input(gate, at[2]) + " + " + from_state(gate, at[2]);
  }
  std::string gate(int which, const Index& at) {
    return out_.let(type_, activated(of_gates, argument(which, at)), "gate");
  }

  void write_step() {
    const bool resets_first = gates_ == 3 && !option_;
    out_.line("{} sums[{}][{}];", type_, gates_, units_);
    write_operand("previous", [&](const Index& at) { return hidden_.load(at); });
    for (int which = 0; which < (resets_first ? 2 : gates_); ++which) multiply(which, "previous");
    if (resets_first) {
      write_operand("reset", [&](const Index& at) { return times(gate(1, at), hidden_.load(at)); });
      multiply(2, "reset");
    }
    each_unit(units_, [&](const Index& at) {
      const std::string next = gates_ == 4   ? lstm(at)
                               : gates_ == 3 ? gru(at)
                                             : activated(of_gates, argument(0, at));
      out_.line("{} = ({})({});", hidden_.element(at), c_type(hidden_.type), next);
    });
  }

  std::string gru(const Index& at) {
    const std::string past = from_state(2, at[2]);
    const std::string candidate =
        out_.let(type_, activated(of_candidate, from_input(2, at[2]) + " + " +
                                                    (option_ ? times(gate(1, at), past) : past)));
    return candidate + " + " + times(gate(0, at), hidden_.load(at) + " - " + candidate);
  }

  std::string lstm(const Index& at) {
    const std::string cell = out_.array_of(node_.outputs[2]).element(at);
    const std::string admitted = gate(0, at);
    const std::string kept = option_ ? one() + " - " + admitted : gate(2, at);
    std::string next =
        gated_cell(kept, cell) + " + " + times(admitted, activated(of_candidate, argument(3, at)));
    if (!cell_limit().empty()) next = clamped(out_.let(type_, next), cell_limit());
    out_.line("{} = {};", cell, next);
    // The output gate comes after that store, since its peephole reads the new cell.
    const std::string shown = gate(1, at);
    return times(shown, activated(of_cell, cell));
  }
};

class FloatRecurrence final : public Recurrence {
 public:
  FloatRecurrence(StepWriter& out, const Node& node, const Recurrent& call)
      : Recurrence(out, node, call, c_type(node.output()->type),
                   node.outputs[1]->shape[2].constant()),
        layer_(call),
        narrow_(NarrowMatrix::of(out, node.inputs[1])) {}

 private:
  std::string sequence_length(Text steps) override {
    if (!layer_.has_lengths()) return steps;
    std::string length =
        out_.let("ptrdiff_t", out_.array_of(node_.inputs[2]).load({item_}), "length");
    out_.fail_if(fmt::format("{0} < 0 || {0} > {1}", length, steps), status::invalid_value,
                 origin_name(node_));
    return length;
  }

  void write_operand(Text name, const std::function<std::string(const Index&)>& value) override {
    const Extent depth = narrow_ ? narrow_->layout().depth : node_.inputs[1]->shape[2];
    out_.line("{} {}[{}];", type_, name, depth);
    each_unit(depth, [&](const Index& at) { out_.line("{}[{}] = {};", name, at[2], value(at)); });
    if (narrow_ && narrow_->layout().has(narrow::option::byte_inputs))
      out_.line("etch_round_to_bytes({}, {});", name, depth);
  }

  void multiply(int gate, Text operand) override {
    const int depth = out_.depth();
    const Array panels = narrow_ ? Array{} : out_.array_of(node_.inputs[1]);
    const std::int64_t width = narrow_ ? units_ : panels.shape[4].constant();
    const std::string panel = out_.loop(units_ / width, "panel");
    Accumulators sums(out_, {.columns = width, .type = type_});
    const auto accumulate = [&](Text k, const NarrowMatrix::Weight& weight) {
      const std::string value = out_.let(type_, fmt::format("{}[{}]", operand, k), "value");
      sums.for_each_column([&] { out_.line("{} += {} * {};", sums.sum(), value, weight()); });
    };
    if (narrow_) {
      narrow_->for_each_weight(
          sums, fmt::format("({} * {} + {}) * {}", direction_, gates_, gate, units_), accumulate);
    } else {
      const int outside = out_.depth();
      const std::string k = out_.loop(panels.shape[2], "k");
      accumulate(k, [&] {
        return panels.load({direction_, panel, k, std::to_string(gate), sums.column()});
      });
      out_.close_to(outside);
    }
    sums.for_each_column([&] {
      out_.line("sums[{}][{}] = {};", gate,
                simplified(fmt::format("{} * {} + {}", panel, width, sums.column())), sums.sum());
    });
    out_.close_to(depth);
  }

  std::string from_input(int gate, Text unit) override {
    // An LSTM's peepholes follow its two initial states. The candidate has none.
    const int peepholes = call_.first_state + 2;
    if (gate == 3 || std::ssize(node_.inputs) <= peepholes) return projected(gate, unit);
    return fmt::format(
        "{} + {} * {}", projected(gate, unit),
        out_.array_of(node_.inputs[peepholes]).load({direction_, std::to_string(gate), unit}),
        out_.array_of(node_.outputs[2]).load({direction_, item_, unit}));
  }
  std::string from_state(int gate, Text unit) override {
    const std::string sum = fmt::format("sums[{}][{}]", gate, unit);
    return gates_ == 3 && gate == 2
               ? sum + " + " + out_.array_of(node_.inputs.back()).load({direction_, unit})
               : sum;
  }
  std::string activated(Activation which, Text x) override {
    const DType type = hidden_.type;
    const Gate activation =
        layer_.has_usual_activations
            ? Gate{is_sigmoid_by_default(which) ? Fn::sigmoid : Fn::tanh, {}, {}}
            : std::get<Gate>(call_.parameters[which].value);
    std::vector<std::string> operands{out_.let(type_, x)};
    if (activation.clip)
      operands[0] = out_.let(
          type_,
          clamped(operands[0], out_.let(type_, real_literal(*activation.clip, type), "clip")));
    for (const float each : activation.parameters) operands.push_back(real_literal(each, type));
    return applied(activation.function, type, operands).value();
  }
  std::string times(Text a, Text b) override { return fmt::format("({}) * ({})", a, b); }
  std::string one() override { return "1.0f"; }
  std::string cell_limit() override {
    return layer_.cell_limit ? out_.real_parameter(node_, "cell_limit", *layer_.cell_limit) : "";
  }

  const Recurrent& layer_;
  std::optional<NarrowMatrix> narrow_;
};

class IntegerRecurrence final : public Recurrence {
 public:
  IntegerRecurrence(StepWriter& out, const Node& node, const IntegerRecurrent& call)
      : Recurrence(out, node, call, "int64_t", node.inputs[1]->shape[2].constant()),
        scaling_(call.scaling) {}

 private:
  // The columns of the table of requantisation parameters, in the library's order.
  enum Column { input_multiplier, recurrent_multiplier, input_bias, recurrent_bias, weight_zero };

  // Whether the weights multiply the whole state, rather than the state rounded to 16 bits.
  [[nodiscard]] bool has_wide_state() const { return node_.output()->type == DType::int16; }

  std::string table_entry(Column which, int gate, Text unit) {
    return out_.array_of(node_.inputs[2])
        .load({direction_, std::to_string(gate), unit, std::to_string(which)});
  }

  void write_operand(Text name, const std::function<std::string(const Index&)>& value) override {
    out_.line("{} {}[{}];", has_wide_state() ? "int32_t" : "int16_t", name, units_);
    each_unit(units_, [&](const Index& at) {
      if (has_wide_state()) {
        out_.line("{}[{}] = (int32_t)({});", name, at[2], value(at));
      } else {
        out_.line("{}[{}] = (int16_t)etch_shift_half_up({}, 10);", name, at[2], value(at));
      }
    });
  }

  void multiply(int gate, Text operand) override {
    each_unit(units_, [&](const Index& at) {
      // A product of a rounded state is below 2^23.
      const std::string total = out_.fresh("total");
      out_.line("{} {} = 0;", units_ <= 256 && !has_wide_state() ? "int32_t" : "int64_t", total);
      each_unit(units_, [&](const Index& from) {
        out_.line(
            "{} += {}{}[{}] * ({} - {});", total, has_wide_state() ? "(int64_t)" : "", operand,
            from[2],
            out_.array_of(node_.inputs[1]).load({direction_, std::to_string(gate), at[2], from[2]}),
            table_entry(weight_zero, gate, at[2]));
      });
      out_.line("sums[{}][{}] = {};", gate, at[2],
                has_wide_state() ? fmt::format("etch_shift_half_up({}, 10)", total) : total);
    });
  }

  static std::string scaled(Text sum, Text multiplier, Text bias, Text shift) {
    return fmt::format("{} + etch_shift_half_up((int64_t){} * {}, {})", bias, sum, multiplier,
                       shift);
  }
  std::string from_input(int gate, Text unit) override {
    return scaled(projected(gate, unit), table_entry(input_multiplier, gate, unit),
                  table_entry(input_bias, gate, unit),
                  out_.parameter(node_, "input_shift", scaling_.input_shift));
  }
  std::string from_state(int gate, Text unit) override {
    return scaled(fmt::format("sums[{}][{}]", gate, unit),
                  table_entry(recurrent_multiplier, gate, unit),
                  table_entry(recurrent_bias, gate, unit),
                  out_.parameter(node_, "recurrent_shift", scaling_.recurrent_shift));
  }
  std::string activated(Activation which, Text x) override {
    return fmt::format("etch_fixed_{}({})", is_sigmoid_by_default(which) ? "sigmoid" : "tanh", x);
  }
  std::string times(Text a, Text b) override {
    return fmt::format("etch_multiply_q24({}, {})", a, b);
  }
  std::string gated_cell(Text gate, Text cell) override {
    return fmt::format("etch_gated_cell({}, {})", gate, cell);
  }
  std::string one() override { return "0x1000000"; }
  std::string cell_limit() override {
    return out_.parameter(node_, "cell_limit",
                          scaling_.cell_limit.value_or(quantised::largest_cell), DType::int64);
  }
  std::string as_output(Text state) override {
    return quantised_state(out_, node_, state, scaling_.outputs);
  }

  const RecurrentScaling& scaling_;
};

void convert_state(StepWriter& out, const Node& node, const ConvertState& call) {
  const StateScaling& by = call.scaling;
  const DType type = node.output()->type;
  const Index at = out.every_element(node.output());
  std::string value = out.value_at(node.inputs[0], at);
  if (call.form == ConvertState::To::fixed_point) {
    const std::string zero = out.parameter(node, "zero_point", by.zero);
    return out.finish_with(
        node, at,
        fmt::format("({})etch_shift_half_up(((int64_t){} - {}) * {}, 16)", c_type(type), value,
                    zero, out.parameter(node, "factor", by.factor, DType::int64)));
  }
  if (node.inputs[0]->type == DType::int64) {
    const std::string limit =
        out.parameter(node, "limit", quantised::state_scaling{by.factor, 0}.reach(), DType::int64);
    value = out.let("int64_t", clamped(out.let("int64_t", value), limit));
  }
  out.finish_with(node, at, quantised_state(out, node, value, by));
}

}  // namespace

bool write_recurrence(StepWriter& out, const Node& node) {
  if (const auto* floats = node.as<Recurrent>()) {
    FloatRecurrence(out, node, *floats).write();
  } else if (const auto* integers = node.as<IntegerRecurrent>()) {
    IntegerRecurrence(out, node, *integers).write();
  } else if (const auto* conversion = node.as<ConvertState>()) {
    convert_state(out, node, *conversion);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
