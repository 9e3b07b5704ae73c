// RNN, GRU and LSTM layers. These operations hold only the recurrence: the input projection is a
// separate matrix product. The library's recurrent.hpp and integer_recurrent.hpp list their
// operands.
#pragma once

#include "graph/call.hpp"

namespace etch::importer {

// The kind and size of a cell, which float and integer layers share.
struct CellForm {
  enum class Direction { forward, reverse, bidirectional };
  std::int64_t gates = 1;  // 1 for an RNN, 3 for a GRU and 4 for an LSTM
  std::int64_t units = 0;  // the hidden size, before it is padded to whole panels
  Direction direction = Direction::forward;
  bool option = false;  // a GRU's linear_before_reset, or an LSTM's input_forget

  [[nodiscard]] bool is_gru() const { return gates == 3; }
  [[nodiscard]] bool is_lstm() const { return gates == 4; }
  // The panel width for packing the weights: the widest that wastes little on padding.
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
  bool rounds_state = false;  // quantises the state to 8 bits before the recurrent product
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

// Converts an integer recurrent layer's state between its internal fixed point and quantised
// values.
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
