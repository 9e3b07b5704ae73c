// Row rules: how a node can compute some rows of its result from some rows of its inputs. A row is
// one position along an axis, such as an image's height or a signal's time. Both chains and streams
// are built from these rules.
#pragma once

#include "graph/call.hpp"

namespace etch::importer {

struct RowRule {
  enum class Kind {
    aligned,      // output row r needs input row r
    window,       // it needs the input rows under a sliding window
    merge,        // each input row becomes `copies` rows
    crop,         // it is an input row at a fixed offset
    pad,          // it is an input row at a fixed offset, or `fill`
    recurrence,   // it needs row r and the state left by row r - 1
    running_sum,  // it is the sum of all the rows so far
    source,       // the caller delivers it
    reduction,    // all the rows are reduced to one result
  };
  // The padding mode beyond the ends of the input: `fill`, the nearest row, or a mirror image.
  enum class Border { constant, edge, reflect };
  // Describes a result that is periodic, apart from `head` rows at its start and `tail` at its end.
  struct Pattern {
    std::int64_t head = 0;
    std::int64_t period = 1;
    std::int64_t tail = 0;
  };
  Kind kind = Kind::aligned;
  int axis = 0;
  Integers input_axes;  // the matching axis of each input, or -1 if it is needed whole
  rules::window window{1};
  std::int64_t copies = 1;
  // Computes one block from exactly the rows under its window, with any padding already filled in.
  std::shared_ptr<const Operation> operation = {};
  // the padding value; empty if no value has the effect of padding
  std::optional<Constant> fill = {};
  bool reads_rings = false;  // the layer reads a ring in place, and pads for itself
  std::optional<CallAxis> call = {};
  Border border = Border::constant;  // only streams use other borders, or a pattern
  Pattern pattern = {0, 1, 0};

  [[nodiscard]] const rules::window_axis& along() const { return window.axis[0]; }
  [[nodiscard]] bool pads() const {
    return along().before > 0 || along().after > 0 || window.ceil_mode;
  }
  [[nodiscard]] bool has_tables() const { return call && !call->tables.empty(); }
  [[nodiscard]] bool has_memory() const {
    return kind == Kind::recurrence || kind == Kind::running_sum;
  }
  // How many extra rows after and before a window are needed to build its padding. With 2 rows of
  // reflection, the first window of size 3 covers rows 2, 1, 0. Its own last row is 0, so it has to
  // wait for 2 more.
  [[nodiscard]] std::int64_t rows_ahead() const { return beyond_window(along().before); }
  [[nodiscard]] std::int64_t rows_behind() const { return beyond_window(along().after); }
  [[nodiscard]] std::int64_t beyond_window(std::int64_t padding) const {
    if (border == Border::constant) return 0;
    return max_of(padding * (border == Border::reflect ? 2 : 1) - along().span() + 1, 0);
  }
  // The result's rows, given the input's.
  [[nodiscard]] Extent height(const Extent& input) const;
};

// The rule for splitting the node along this axis of its first output; empty if it cannot be split.
std::optional<RowRule> rule_for_result(const Node& node, int axis);
// The same, for an axis of one of its inputs.
std::optional<RowRule> rule_for_input(const Node& node, int index, int axis);

// If the tensor is a constant whose elements are all equal, that element.
std::optional<Constant> uniform_element(const Value* value);
// The stored value that means 0: the zero point, if the type is quantised.
Constant zero_of(const TensorType& type);

}  // namespace etch::importer
