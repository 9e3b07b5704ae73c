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
  // What a window finds beyond the ends of its input: `fill`, the nearest row, or a mirror image.
  enum class Border { constant, edge, reflect };
  // The result repeats with a period, but for some rows at its start and at its end.
  struct Pattern {
    std::int64_t head = 0;
    std::int64_t period = 1;
    std::int64_t tail = 0;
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
  Border border = Border::constant;  // only a stream has any other, or a pattern
  Pattern pattern = {0, 1, 0};

  [[nodiscard]] const rules::window_axis& along() const { return window.axis[0]; }
  [[nodiscard]] bool pads() const {
    return along().before > 0 || along().after > 0 || window.ceil_mode;
  }
  [[nodiscard]] bool has_tables() const { return call && !call->tables.empty(); }
  [[nodiscard]] bool has_memory() const {
    return kind == Kind::recurrence || kind == Kind::running_sum;
  }
  // The rows after and before a window that its border may be made of. With 2 rows of reflection,
  // a window of 3 starts on the rows 2, 1, 0, and so needs 2 rows after its own last.
  [[nodiscard]] std::int64_t rows_ahead() const { return beyond_window(along().before); }
  [[nodiscard]] std::int64_t rows_behind() const { return beyond_window(along().after); }
  [[nodiscard]] std::int64_t beyond_window(std::int64_t padding) const {
    if (border == Border::constant) return 0;
    return max_of(padding * (border == Border::reflect ? 2 : 1) - along().span() + 1, 0);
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
