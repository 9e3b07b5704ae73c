// A node of a stream that no primitive operation stands for, such as a reflecting pad or a loop
// over time. It says which rows it reads, and how one block is made of primitives. None is left
// once the stream is built.
#pragma once

#include "lower/builder.hpp"
#include "schedule/row_rule.hpp"

namespace etch::importer {

struct Recipe final : Operation {
  struct Block {
    Values inputs;  // each cut to the rows that the block reads
    std::vector<TensorType> results;
    Extent first;   // row of the result
    Extent height;  // of the whole result, as far as the stream has come
  };
  // It may hold no value of the graph, since the search for a schedule builds copies of that.
  using Maker = std::function<Values(Builder&, const Block&)>;

  std::string label;
  RowRule rule;
  Maker make;
  bool looks_up_indices = false;

  Recipe(std::string called, RowRule rows, Maker maker)
      : label(std::move(called)), rule(std::move(rows)), make(std::move(maker)) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return label; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] bool can_fail() const override { return looks_up_indices; }
};

}  // namespace etch::importer
