// Exporters spell much work along time in ways that seem to need the whole clip. Before a stream is
// built, these rewrites say the same in nodes that have a rule for their rows.
#pragma once

#include <unordered_map>

#include "rewrite/scan.hpp"
#include "schedule/recipe.hpp"

namespace etch::importer {

void respell_for_stream(Graph& graph);

// Which axis is time, in each tensor that has been met so far.
class Timeline {
 public:
  explicit Timeline(Graph& whole);
  // Notes the node's result, if time goes through it.
  void follow(const Node& node);

  // -1 for a tensor that is not streamed.
  [[nodiscard]] int axis_of(const Value* value) const;
  // The node's rule for the time axis of its first streamed input.
  [[nodiscard]] std::optional<RowRule> rule_of(const Node& node) const;
  // The latest streamed tensor with that many steps, or null.
  [[nodiscard]] Value* latest_with(const Extent& steps) const;

  // Gives the node's users `result` in place of its own, and erases it. Always true.
  bool replace(Node& node, Value* result);

  Graph& graph;
  // The streamed forms of tensors that depend only on the position in time, by value id and axis.
  std::map<std::pair<int, int>, Value*> generated;
  // Loops that have been replaced. What stood in front of them is erased once the walk is over.
  std::vector<Scan> leftovers;

 private:
  std::unordered_map<const Value*, int> axes_;
  Values streamed_;
};

// Each of these is offered every node in turn, and says whether it changed the graph. What it adds
// goes in front of the node, and is offered in its turn.
bool pad_from_inside(Timeline& time, Node& node);       // padding.cpp
bool read_through_padding(Timeline& time, Node& node);  // padding.cpp
bool put_time_first(Timeline& time, Node& node);        // batches.cpp
bool call_for_each_step(Timeline& time, Node& node);    // batches.cpp
bool gather_windows(Timeline& time, Node& node);        // windows.cpp
bool stack_shifted_copies(Timeline& time, Node& node);  // windows.cpp
bool convolve_down_time(Timeline& time, Node& node);    // windows.cpp
bool attend_within_band(Timeline& time, Node& node);    // attention.cpp
bool generate_positions(Timeline& time, Node& node);    // positions.cpp
bool loop_over_time(Timeline& time, Node& node);        // loops.cpp

// Col2Im, and a scatter that adds up overlapping frames, become sums of delayed parts of the
// frames.
void overlap_and_add(Graph& graph);

// The windows of `x` along `axis`, which becomes two: `count` windows, and the taps of each.
Value* unfold(Builder& b, Value* x, int axis, const rules::window_axis& window, const Extent& count,
              const Constant& fill);

// A streamed tensor of this type that keeps step with `clock`, and is `row` at every step.
Value* steady(Builder& b, Value* row, const TensorType& type, int axis, Value* clock,
              int clock_axis);

// The node's operation on other inputs, with a result of another shape.
Value* repeat_node(Builder& b, const Node& node, Values inputs, Shape shape);

}  // namespace etch::importer
