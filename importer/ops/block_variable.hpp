// A variable that carries a tensor out of a branch, or from one iteration of a loop to the next. It
// plays the part of a phi node, and also carries the tensor's run-time sizes.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// A view of a 1-D variable, from element `start` on, as a tensor of this shape.
Value* laid_out(Builder& builder, Value* flat, const Extent& start, const Shape& shape);

class BlockVariable {
 public:
  // For each axis whose extent may differ from that in `type`, its upper bound.
  using Bounds = std::vector<std::optional<std::int64_t>>;

  // The builder's position has to be outside the block.
  BlockVariable(Builder& builder, Variable::Kind kind, const std::string& name,
                const TensorType& type, const Bounds& bounds);

  // Stores `value` with its sizes. One that is past its bound is an error when the model runs.
  void put(Builder& builder, Value* value) const;
  // A view of the last value that was put. No `put` may follow.
  [[nodiscard]] Value* result(Builder& builder) const;
  // A copy of what was put last, with sizes that a later `put` leaves alone.
  [[nodiscard]] Value* snapshot(Builder& builder) const;

 private:
  [[nodiscard]] Value* viewed_as(Builder& builder, const Shape& shape) const;

  Shape shape_;
  std::vector<std::shared_ptr<Symbol>> sizes_;  // by axis; null where the extent never changes
  bool resizes_ = false;
  Value* variable_;  // of rank 1 if it resizes
};

// Whether `extent` depends only on the graph's first `symbol_count` symbols.
bool predates(const Extent& extent, std::size_t symbol_count);

}  // namespace etch::importer
