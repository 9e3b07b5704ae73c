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
  const std::string factor = out.term(node, "factor", by.factor, DType::int64);
  const int half = 1 << (bits_of(type) - 1);
  return fmt::format("({})etch_clamp(etch_half_up((int64_t){} * {}, 40) + {}, {}, {})",
                     c_type(type), state, factor, out.term(node, "zero_point", by.zero), -half,
                     half - 1);
}

// The steps and the cells. What derives from it supplies the arithmetic.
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
    way_ = out_.loop(hidden_.shape[0], "way");
    item_ = out_.loop(hidden_.shape[1], "n");
    each_unit(hidden_.shape[2], [&](const Index& at) {
      for (std::size_t state = 1; state < node_.outputs.size(); ++state)
        out_.line("{} = {};", out_.array_of(node_.outputs[state]).element(at),
                  out_.array_of(node_.inputs[call_.first_state + state - 1]).load(at));
    });
    const std::string step = out_.loop(projected_.shape[0], "step");
    const CellForm::Direction direction = call_.cell.direction;
    const std::string backward = fmt::format("{} - 1 - {}", out_.size(projected_.shape[0]), step);
    time_ = out_.let_index(direction == CellForm::Direction::forward ? step
                           : direction == CellForm::Direction::reverse
                               ? backward
                               : fmt::format("{} == 1 ? {} : {}", way_, backward, step),
                           "now");
    write_step();
    each_unit(hidden_.shape[2], [&](const Index& at) {
      out_.line("{} = {};", out_.array_of(node_.output()).element({time_, way_, item_, at[2]}),
                as_output(hidden_.load(at)));
    });
  }

 protected:
  // Declares and fills `name`, as the weights read it.
  virtual void write_operand(Text name, const std::function<std::string(const Index&)>& value) = 0;
  // Fills `sums[gate]` with the products of an operand and the gate's weights.
  virtual void multiply(int gate, Text operand) = 0;
  // The parts of a gate's argument that come from the input, and from `sums`.
  virtual std::string given(int gate, Text unit) = 0;
  virtual std::string recurrent(int gate, Text unit) = 0;
  virtual std::string sigmoid(Text x) = 0;
  virtual std::string tanh(Text x) = 0;
  virtual std::string times(Text a, Text b) = 0;
  virtual std::string gated_cell(Text gate, Text cell) { return times(gate, cell); }
  virtual std::string one() = 0;
  // The magnitude to which the cells are clamped; empty if there is none.
  virtual std::string cell_limit() = 0;
  virtual std::string as_output(Text state) { return state; }

  void each_unit(const Extent& count, const std::function<void(const Index&)>& body) {
    const int depth = out_.depth();
    body({way_, item_, out_.loop(count, "unit")});
    out_.close_to(depth);
  }
  [[nodiscard]] std::string projected(int gate, Text unit) const {
    return projected_.load({time_, item_, way_, std::to_string(gate), unit});
  }

  StepWriter& out_;
  const Node& node_;
  const RecurrentCall& call_;
  Array projected_;
  Array hidden_;
  std::string type_;
  std::int64_t units_;  // that are computed
  int gates_;
  bool option_;  // a GRU's linear_before_reset, or an LSTM's input_forget
  std::string way_;
  std::string item_;
  std::string time_;

 private:
  std::string argument(int gate, const Index& at) {
    return given(gate, at[2]) + " + " + recurrent(gate, at[2]);
  }
  std::string gate(int which, const Index& at) {
    return out_.let(type_, sigmoid(argument(which, at)));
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
                                             : tanh(argument(0, at));
      out_.line("{} = ({})({});", hidden_.element(at), c_type(hidden_.type), next);
    });
  }

  std::string gru(const Index& at) {
    const std::string past = recurrent(2, at[2]);
    const std::string candidate = out_.let(
        type_, tanh(given(2, at[2]) + " + " + (option_ ? times(gate(1, at), past) : past)));
    return candidate + " + " + times(gate(0, at), hidden_.load(at) + " - " + candidate);
  }

  std::string lstm(const Index& at) {
    const std::string cell = out_.array_of(node_.outputs[2]).element(at);
    const std::string admitted = gate(0, at);
    const std::string kept = option_ ? one() + " - " + admitted : gate(2, at);
    std::string next = gated_cell(kept, cell) + " + " + times(admitted, tanh(argument(3, at)));
    if (!cell_limit().empty()) {
      next = fmt::format("{0} < -{1} ? -{1} : {0} > {1} ? {1} : {0}", out_.let(type_, next),
                         cell_limit());
    }
    out_.line("{} = {};", cell, next);
    return times(gate(1, at), tanh(cell));
  }
};

class FloatRecurrence final : public Recurrence {
 public:
  FloatRecurrence(StepWriter& out, const Node& node, const Recurrent& call)
      : Recurrence(out, node, call, "float", node.outputs[1]->shape[2].constant()),
        narrow_(NarrowMatrix::of(out, node.inputs[1])) {
    if (!call.is_plain() || hidden_.type != DType::float32) StepWriter::cannot_print(node);
  }

 private:
  void write_operand(Text name, const std::function<std::string(const Index&)>& value) override {
    const Extent depth = narrow_ ? narrow_->layout().depth : node_.inputs[1]->shape[2];
    out_.line("float {}[{}];", name, depth);
    each_unit(depth, [&](const Index& at) { out_.line("{}[{}] = {};", name, at[2], value(at)); });
    if (narrow_ && narrow_->layout().has(narrow::option::byte_inputs))
      out_.line("etch_round_to_bytes({}, {});", name, depth);
  }

  void multiply(int gate, Text operand) override {
    const int depth = out_.depth();
    const Array panels = narrow_ ? Array{} : out_.array_of(node_.inputs[1]);
    const std::int64_t width = narrow_ ? units_ : panels.shape[4].constant();
    const std::string panel = out_.loop(units_ / width, "panel");
    Sums sums(out_, {.columns = width, .type = "float"});
    const auto accumulate = [&](Text k, const NarrowMatrix::Weight& weight) {
      const std::string value = out_.let("float", fmt::format("{}[{}]", operand, k), "value");
      sums.each([&] { out_.line("{} += {} * {};", sums.sum(), value, weight()); });
    };
    if (narrow_) {
      narrow_->along(sums, fmt::format("({} * {} + {}) * {}", way_, gates_, gate, units_),
                     accumulate);
    } else {
      const int outside = out_.depth();
      const std::string k = out_.loop(panels.shape[2], "k");
      accumulate(
          k, [&] { return panels.load({way_, panel, k, std::to_string(gate), sums.column()}); });
      out_.close_to(outside);
    }
    sums.each([&] {
      out_.line("sums[{}][{}] = {};", gate,
                simplified(fmt::format("{} * {} + {}", panel, width, sums.column())), sums.sum());
    });
    out_.close_to(depth);
  }

  std::string given(int gate, Text unit) override { return projected(gate, unit); }
  std::string recurrent(int gate, Text unit) override {
    const std::string sum = fmt::format("sums[{}][{}]", gate, unit);
    return gates_ == 3 && gate == 2
               ? sum + " + " + out_.array_of(node_.inputs[3]).load({way_, unit})
               : sum;
  }
  std::string sigmoid(Text x) override { return fmt::format("1.0f / (1.0f + etch_exp(-({})))", x); }
  std::string tanh(Text x) override { return fmt::format("etch_tanh({})", x); }
  std::string times(Text a, Text b) override { return fmt::format("({}) * ({})", a, b); }
  std::string one() override { return "1.0f"; }
  std::string cell_limit() override {
    const std::optional<float> limit = node_.as<Recurrent>()->cell_limit;
    return limit ? out_.real_term(node_, "cell_limit", *limit) : "";
  }

  std::optional<NarrowMatrix> narrow_;
};

class IntegerRecurrence final : public Recurrence {
 public:
  IntegerRecurrence(StepWriter& out, const Node& node, const IntegerRecurrent& call)
      : Recurrence(out, node, call, "int64_t", node.inputs[1]->shape[2].constant()),
        scaling_(call.scaling) {}

 private:
  // As in `quantised::gate_terms`.
  enum Term { input_multiplier, recurrent_multiplier, input_bias, recurrent_bias, weight_zero };

  // Whether the weights read all of a state's bits.
  [[nodiscard]] bool is_fine() const { return node_.output()->type == DType::int16; }

  std::string term(Term which, int gate, Text unit) {
    return out_.array_of(node_.inputs[2])
        .load({way_, std::to_string(gate), unit, std::to_string(which)});
  }

  void write_operand(Text name, const std::function<std::string(const Index&)>& value) override {
    out_.line("{} {}[{}];", is_fine() ? "int32_t" : "int16_t", name, units_);
    each_unit(units_, [&](const Index& at) {
      if (is_fine()) {
        out_.line("{}[{}] = (int32_t)({});", name, at[2], value(at));
      } else {
        out_.line("{}[{}] = (int16_t)etch_half_up({}, 10);", name, at[2], value(at));
      }
    });
  }

  void multiply(int gate, Text operand) override {
    each_unit(units_, [&](const Index& at) {
      // A product of a rounded state is below 2^23.
      const std::string total = out_.fresh("total");
      out_.line("{} {} = 0;", units_ <= 256 && !is_fine() ? "int32_t" : "int64_t", total);
      each_unit(units_, [&](const Index& from) {
        out_.line("{} += {}{}[{}] * ({} - {});", total, is_fine() ? "(int64_t)" : "", operand,
                  from[2],
                  out_.array_of(node_.inputs[1]).load({way_, std::to_string(gate), at[2], from[2]}),
                  term(weight_zero, gate, at[2]));
      });
      out_.line("sums[{}][{}] = {};", gate, at[2],
                is_fine() ? fmt::format("etch_half_up({}, 10)", total) : total);
    });
  }

  static std::string scaled(Text sum, Text multiplier, Text bias, Text shift) {
    return fmt::format("{} + etch_half_up((int64_t){} * {}, {})", bias, sum, multiplier, shift);
  }
  std::string given(int gate, Text unit) override {
    return scaled(projected(gate, unit), term(input_multiplier, gate, unit),
                  term(input_bias, gate, unit),
                  out_.term(node_, "input_shift", scaling_.input_shift));
  }
  std::string recurrent(int gate, Text unit) override {
    return scaled(fmt::format("sums[{}][{}]", gate, unit), term(recurrent_multiplier, gate, unit),
                  term(recurrent_bias, gate, unit),
                  out_.term(node_, "recurrent_shift", scaling_.recurrent_shift));
  }
  std::string sigmoid(Text x) override { return fmt::format("etch_fixed_sigmoid({})", x); }
  std::string tanh(Text x) override { return fmt::format("etch_fixed_tanh({})", x); }
  std::string times(Text a, Text b) override { return fmt::format("etch_times({}, {})", a, b); }
  std::string gated_cell(Text gate, Text cell) override {
    return fmt::format("etch_gated_cell({}, {})", gate, cell);
  }
  std::string one() override { return "0x1000000"; }
  std::string cell_limit() override {
    return out_.term(node_, "cell_limit", scaling_.cell_limit.value_or(quantised::largest_cell),
                     DType::int64);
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
    const std::string zero = out.term(node, "zero_point", by.zero);
    return out.give(node, at,
                    fmt::format("({})etch_half_up(((int64_t){} - {}) * {}, 16)", c_type(type),
                                value, zero, out.term(node, "factor", by.factor, DType::int64)));
  }
  if (node.inputs[0]->type == DType::int64) {
    value = out.let(
        "int64_t",
        fmt::format(
            "{0} < -{1} ? -{1} : {0} > {1} ? {1} : {0}", out.let("int64_t", value),
            out.term(node, "reach", quantised::state_scaling{by.factor, 0}.reach(), DType::int64)));
  }
  out.give(node, at, quantised_state(out, node, value, by));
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
