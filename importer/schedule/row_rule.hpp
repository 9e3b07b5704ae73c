// How a node can make some rows of its result from some rows of its inputs. Chains and streams both
// stand on this.
#pragma once

#include "graph/call.hpp"

namespace etch::importer {

struct RowRule {
  enum class Kind {
    aligned,      // row r comes from row r
    window,       // from the rows under a window
    merge,        // each input row becomes `copies` rows
    crop,         // it is an input row
    pad,          // it is an input row, or `fill`
    recurrence,   // from row r and from what the row before has left
    running_sum,  // from all the rows so far
    source,       // the caller delivers it
    total,        // there is one result, of all the rows
  };
  Kind kind = Kind::aligned;
  int axis = 0;
  Integers input_axes;  // -1 for an input that is needed whole
  rules::window window{1};
  std::int64_t copies = 1;
  // What makes a block of rows from just the rows under its window, with `fill` for any padding.
  std::shared_ptr<const Operation> operation = {};
  std::optional<Constant> fill = {};  // none: the operation has to see that there is padding
  bool reads_rings = false;           // it is a layer that does that for itself
  std::optional<CallAxis> call = {};

  [[nodiscard]] const rules::window_axis& along() const { return window.axis[0]; }
  [[nodiscard]] bool pads() const {
    return along().before > 0 || along().after > 0 || window.ceil_mode;
  }
  [[nodiscard]] bool has_tables() const { return call && !call->tables.empty(); }
  [[nodiscard]] bool has_memory() const {
    return kind == Kind::recurrence || kind == Kind::running_sum;
  }
  // The result's rows, given the input's.
  [[nodiscard]] Extent height(const Extent& input) const;
};

// For rows along this axis of the node's first output.
std::optional<RowRule> rule_for_result(const Node& node, int axis);
// For rows along this axis of one of its inputs.
std::optional<RowRule> rule_for_input(const Node& node, int index, int axis);

// The one element of a tensor that is known to have the same everywhere.
std::optional<Constant> uniform_element(const Value* value);
// The element that stands for a real zero.
Constant zero_of(const TensorType& type);

}  // namespace etch::importer
