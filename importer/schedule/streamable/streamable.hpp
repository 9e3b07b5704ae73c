// Rewrites that make a graph streamable. Exporters often express work along time in a form that
// seems to need the whole clip. These rewrites replace such forms with equivalent nodes that have
// row rules.
#pragma once

#include <unordered_map>

#include "rewrite/scan.hpp"
#include "schedule/macro_operation.hpp"

namespace etch::importer {

void make_streamable(Graph& graph);

// Tracks which axis is time, in each tensor that has been visited so far.
class Timeline {
 public:
  explicit Timeline(Graph& whole);
  // Records the time axis of the node's result, if it has one.
  void follow(const Node& node);

  // -1 for a tensor that is not streamed.
  [[nodiscard]] int axis_of(const Value* value) const;
  // The node's rule for the time axis of its first streamed input.
  [[nodiscard]] std::optional<RowRule> rule_of(const Node& node) const;
  // The latest streamed tensor with that many steps, or null.
  [[nodiscard]] Value* latest_with(const Extent& steps) const;

  // Replaces the node with `result`. Returns true, so that a rewrite can end with it.
  bool replace(Node& node, Value* result);

  Graph& graph;
  // The streamed forms of tensors that depend only on the position in time, by value id and axis.
  std::map<std::pair<int, int>, Value*> generated;
  // Loops that have been replaced. Their set-up nodes are erased after the walk.
  std::vector<Scan> leftovers;

 private:
  std::unordered_map<const Value*, int> axes_;
  Values streamed_;
};

// Each of these is tried on every node, and returns whether it changed the graph. New nodes go in
// front of the current one, and are then visited too.
bool recognise_border_padding(Timeline& time, Node& node);  // padding.cpp
bool read_through_padding(Timeline& time, Node& node);      // padding.cpp
bool put_time_first(Timeline& time, Node& node);            // batches.cpp
bool call_for_each_step(Timeline& time, Node& node);        // batches.cpp
bool gather_windows(Timeline& time, Node& node);            // windows.cpp
bool stack_shifted_copies(Timeline& time, Node& node);      // windows.cpp
bool make_time_the_height(Timeline& time, Node& node);      // windows.cpp
bool attend_within_band(Timeline& time, Node& node);        // attention.cpp
bool generate_positions(Timeline& time, Node& node);        // positions.cpp
bool loop_over_time(Timeline& time, Node& node);            // loops.cpp

// Col2Im, and a scatter that adds up overlapping frames, become sums of delayed parts of the
// frames.
void overlap_and_add(Graph& graph);

// Sliding windows, like torch.Tensor.unfold: `axis` becomes two, `count` windows and their taps.
Value* unfold(Builder& b, Value* x, int axis, const rules::window_axis& window, const Extent& count,
              const Constant& fill);

// A streamed tensor that equals `row` at every step, and advances at the same rate as `clock`.
Value* constant_in_time(Builder& b, Value* row, const TensorType& type, int axis, Value* clock,
                        int clock_axis);

// The node's operation on other inputs, with a result of another shape.
Value* repeat_node(Builder& b, const Node& node, Values inputs, Shape shape);

}  // namespace etch::importer
