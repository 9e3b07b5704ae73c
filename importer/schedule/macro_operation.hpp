// A macro operation: a temporary node for streamed work that no primitive covers, such as a
// reflecting pad or a loop over time. It carries its own row rule, and a function that expands one
// block of it into primitives. None remains once the stream is built.
#pragma once

#include "lower/builder.hpp"
#include "schedule/row_rule.hpp"

namespace etch::importer {

struct MacroOperation final : Operation {
  struct Block {
    Values inputs;  // each cut to the rows that the block reads
    std::vector<TensorType> results;
    Extent first;   // the block's first row in the result
    Extent height;  // the result's rows so far in the stream
  };
  // It must not capture any Value, since the schedule search runs it on copies of the graph.
  using Maker = std::function<Values(Builder&, const Block&)>;

  std::string label;
  RowRule rule;
  Maker make;
  bool looks_up_indices = false;

  MacroOperation(std::string called, RowRule rows, Maker maker)
      : label(std::move(called)), rule(std::move(rows)), make(std::move(maker)) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return label; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] bool can_fail() const override { return looks_up_indices; }
};

}  // namespace etch::importer
