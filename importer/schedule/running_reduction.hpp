// A running reduction: a global pooling or reduction at the end of a chain. It accumulates each
// block as that is computed, so its input never has to exist whole.
#pragma once

#include "lower/builder.hpp"
#include "schedule/row_rule.hpp"

namespace etch::importer {

class RunningReduction {
 public:
  // Empty unless the node reduces the whole of `axis`, in a way that can be accumulated.
  static std::optional<RunningReduction> of(const Node& node, int axis);
  [[nodiscard]] static RowRule rule(int axis) { return {RowRule::Kind::reduction, axis, {axis}}; }

  [[nodiscard]] TensorType running_type() const;
  // The reduction's identity element, which pads the last block.
  [[nodiscard]] Constant neutral() const;

  // Returns the accumulator, which `add` and `finish` take.
  Value* start(Builder& b) const;
  void add(Builder& b, Value* running, Value* block) const;
  Value* finish(Builder& b, Value* running) const;

 private:
  RunningReduction(const Node& node, Reduction kind, axis_set axes)
      : node_(&node), kind_(kind), axes_(axes) {}
  [[nodiscard]] bool adds() const { return kind_ == Reduction::sum || kind_ == Reduction::mean; }

  const Node* node_;
  Reduction kind_;
  axis_set axes_;
};

}  // namespace etch::importer
