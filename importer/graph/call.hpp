// The operation for calling one of the library's routines, which write their results to tensors
// that they are given. A routine that a pass or the C printer has to recognise gets a subclass of
// its own, as in routines.hpp.
#pragma once

#include "graph/statements.hpp"

namespace etch::importer {

// How a routine can be split along one axis of its result, so that a chain or a stream can compute
// a few rows at a time. A row is one position along that axis.
struct CallAxis {
  Integers inputs;  // the matching axis of each input, or -1 if the input is needed whole
  rules::window_axis window = {};  // the input rows that an output row reads
  // (input, output) pairs: state passed from call to call
  std::vector<std::pair<int, int>> carried = {};
  bool accumulates = false;   // it is a running sum along the axis
  std::string obstacle = {};  // if not empty, the reason that it cannot be split
  // Inputs that have one entry per output row, such as a resize's taps. The first of them lists
  // which rows of input 0 each output row reads.
  std::vector<int> tables = {};
};

// A routine's calling convention. Its arguments are, in order: the outputs, the symbols that it
// sets, the inputs (except those passed through an `ElementOf` parameter), the parameters, and
// scratch memory. This struct says which of the optional parts a routine has.
struct Convention {
  enum class Status {
    none,
    checked,
    always_ok,  // it returns a status, but cannot fail with this call's operands
  };
  bool takes_backend = false;
  Status status = Status::none;
  bool takes_scratch = false;
  bool has_stored_parameters = false;  // they depend on the weights or their scales
  std::vector<bool> absent = {};       // for each operand, whether it is an omitted optional one
};
inline const Convention returns_status{.status = Convention::Status::checked};

// Inputs and outputs are contiguous and row-major, unless a subclass says otherwise.
struct Call : Statement {
  std::string routine;
  Attributes options;     // template arguments
  Attributes parameters;  // function arguments
  Convention convention;

  explicit Call(std::string called, Attributes compiled = {}, Attributes passed = {},
                Convention way = {})
      : routine(std::move(called)),
        options(std::move(compiled)),
        parameters(std::move(passed)),
        convention(std::move(way)) {}

  // How the call can be split along this axis of its first output; empty if it cannot.
  [[nodiscard]] virtual std::optional<CallAxis> along(const Node& /*node*/, int /*axis*/) const {
    return std::nullopt;
  }

  [[nodiscard]] std::string name(const Node& /*node*/) const override { return routine; }
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] bool can_fail() const final {
    return convention.status == Convention::Status::checked;
  }
  [[nodiscard]] std::optional<dims> input_order(const Node& node, int index) const override {
    return row_major_order::of(node.inputs[index]->rank());
  }
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override {
    return row_major_order::of(node.outputs[index]->rank());
  }

 protected:
  // For a routine where each output row needs the same row of the first input, and all of the
  // others.
  static CallAxis rows_of_first(const Node& node, int axis);
};

}  // namespace etch::importer
