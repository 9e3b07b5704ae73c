// Recurrent layers, after the product of their inputs. The library's recurrent.hpp and
// integer_recurrent.hpp describe their operands.
#pragma once

#include "graph/call.hpp"

namespace etch::importer {

// What is the same for a layer on floats and for its integer form.
struct CellForm {
  enum class Direction { forward, reverse, bidirectional };
  std::int64_t gates = 1;  // 1 for an RNN, 3 for a GRU and 4 for an LSTM
  std::int64_t units = 0;  // without their padding
  Direction direction = Direction::forward;
  bool option = false;  // a GRU's linear_before_reset, or an LSTM's input_forget

  [[nodiscard]] bool is_gru() const { return gates == 3; }
  [[nodiscard]] bool is_lstm() const { return gates == 4; }
  // The widest panel of weights that wastes little on padding.
  static constexpr std::int64_t panel_for(std::int64_t units) {
    if (units <= 4) return 4;
    return units % 16 == 0 || units > 64 ? 16 : 8;
  }
};

// Outputs: the hidden state at every step, and then the final states. The initial states are the
// inputs from `first_state` on.
struct RecurrentCall : Call {
  CellForm cell;
  int first_state;

  RecurrentCall(std::string_view space, const CellForm& form, int first, Convention way);
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const final {
    return cell.gates * cell.units * node.output()->count().bound();
  }
};

struct Recurrent final : RecurrentCall {
  bool rounds_state = false;  // to bytes, before its weights read it
  bool has_usual_activations = true;
  std::optional<float> cell_limit;  // an LSTM's cells are clamped to this magnitude at each step

  // `absent` says which of its operands are left out.
  Recurrent(const CellForm& form, std::vector<bool> absent);
  [[nodiscard]] bool has_lengths() const { return !convention.absent[2]; }
  // It has neither sequence lengths nor peepholes, and its activations are the usual ones.
  [[nodiscard]] bool is_plain() const {
    return has_usual_activations && !has_lengths() && (!cell.is_lstm() || convention.absent[5]);
  }
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
};

// The library's `quantised::state_scaling`.
struct StateScaling {
  std::int64_t factor;
  std::int64_t zero;
};

// The library's `quantised::recurrent_scaling`.
struct RecurrentScaling {
  std::int64_t input_shift;
  std::int64_t recurrent_shift;
  StateScaling outputs;
  std::optional<std::int64_t> cell_limit;
};

struct IntegerRecurrent final : RecurrentCall {
  RecurrentScaling scaling;

  IntegerRecurrent(const CellForm& form, const RecurrentScaling& by);
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

// Between the fixed-point states of such a layer and their quantised values.
struct ConvertState final : Call {
  enum class To { fixed_point, quantised };
  To form;
  StateScaling scaling;

  ConvertState(To result, const StateScaling& by);
  [[nodiscard]] Quantises quantises() const override {
    return form == To::quantised ? Quantises::as_stated : Call::quantises();
  }
};

}  // namespace etch::importer
