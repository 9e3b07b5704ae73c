// A block whose first or last rows are overwritten when it touches the start or the end of a
// stream, as reflection padding needs. Anywhere else, that costs one comparison.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

class PatchedBlock {
 public:
  // Builds a whole block, of which only some rows are taken.
  using Rows = std::function<Value*()>;

  PatchedBlock(Builder& b, Value* block, int axis, std::optional<dims> order = {})
      : b_(b), axis_(axis), block_(b.variable(Variable::Kind::patched, *block, order)) {
    b.store(block_, block);
  }

  // `row` counts from the start of the block, and may lie outside it.
  void replace_before(const Extent& row, const Rows& rows) { replace(row, false, rows); }
  void replace_from(const Extent& row, const Rows& rows) { replace(size() - row, true, rows); }
  [[nodiscard]] Value* result() const { return block_; }

 private:
  [[nodiscard]] std::int64_t size() const { return block_->shape[axis_].constant(); }

  void replace(const Extent& wanted, bool at_end, const Rows& rows) {
    const auto symbol = b_.new_position("border rows", {0, size()});
    b_.set_size(symbol, min_of(max_of(wanted, 0), size()));
    const Extent count(symbol);
    const Extent start = at_end ? size() - count : 0;
    b_.control(Control::Kind::begin_if, count);
    Value* source = b_.slice(rows(), axis_, start, count);
    b_.store(b_.slice(block_, axis_, start, count), source);
    b_.control(Control::Kind::end);
  }

  Builder& b_;
  int axis_;
  Value* block_;
};

}  // namespace etch::importer
