// A call of one of the library's routines that write to destinations. One that the passes or the C
// printer have to know is a type of its own, as in routines.hpp.
#pragma once

#include "graph/statements.hpp"

namespace etch::importer {

// How a routine can be called on some rows of its result at a time.
struct CallAxis {
  Integers inputs;  // which axis of each has those rows; -1 for an input that is needed whole
  rules::window_axis window = {};                 // the input rows that an output row reads
  std::vector<std::pair<int, int>> carried = {};  // inputs that are an earlier call's outputs
  bool accumulates = false;                       // each row is a sum of all so far
  std::string obstacle = {};                      // why, after all, it cannot
  // Inputs with an entry for each output row. The first lists the rows of input 0 that it reads.
  std::vector<int> tables = {};
};

// A routine takes, in this order: the outputs, the symbols that it sets, the inputs that no
// parameter reads, the parameters, and scratch. This says which of the optional things it has.
struct Convention {
  enum class Status {
    none,
    checked,
    always_ok,  // it returns one, but only for operands that this call does not have
  };
  bool takes_backend = false;
  Status status = Status::none;
  bool takes_scratch = false;
  bool has_stored_parameters = false;  // they are made from weights, or from their scales
  std::vector<bool> absent =
      {};  // for each operand in turn, whether it is an optional one left out
};
inline const Convention returns_status{.status = Convention::Status::checked};

// Its tensors are dense and row-major, unless its type says otherwise.
struct Call : Statement {
  std::string routine;
  Attributes options;     // known when it is compiled
  Attributes parameters;  // passed when it runs
  Convention convention;

  explicit Call(std::string called, Attributes compiled = {}, Attributes passed = {},
                Convention way = {})
      : routine(std::move(called)),
        options(std::move(compiled)),
        parameters(std::move(passed)),
        convention(std::move(way)) {}

  // For rows along this axis of its first output.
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
  // Each row of the result is made from the same row of the first input alone.
  static CallAxis rows_of_first(const Node& node, int axis);
};

}  // namespace etch::importer
