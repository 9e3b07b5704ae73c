// A pooling or a reduction over all of a tensor's rows. At the end of a chain it takes in each
// block as that is made, so the tensor is never whole.
#pragma once

#include "lower/builder.hpp"
#include "schedule/row_rule.hpp"

namespace etch::importer {

class Total {
 public:
  // None unless the node is one, and its input's rows lie along `axis`.
  static std::optional<Total> of(const Node& node, int axis);
  [[nodiscard]] static RowRule rule(int axis) { return {RowRule::Kind::total, axis, {axis}}; }

  [[nodiscard]] TensorType running_type() const;
  // An element of the input that changes nothing.
  [[nodiscard]] Constant neutral() const;

  // Gives the variable that the other two take.
  Value* start(Builder& b) const;
  void add(Builder& b, Value* running, Value* block) const;
  Value* finish(Builder& b, Value* running) const;

 private:
  Total(const Node& node, Reduction kind, axis_set axes) : node_(&node), kind_(kind), axes_(axes) {}
  [[nodiscard]] bool adds() const { return kind_ == Reduction::sum || kind_ == Reduction::mean; }

  const Node* node_;
  Reduction kind_;
  axis_set axes_;
};

}  // namespace etch::importer
