// Rebuilds the nodes of a timetable so that each makes one block of its rows.
#pragma once

#include "lower/builder.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

std::vector<Node*> numbered(Graph& graph);
// With `rows` along the axis.
TensorType with_rows(const TensorType& whole, int axis, const Extent& rows);

class BlockBuilder {
 public:
  // What there is of a member's result.
  struct Made {
    Extent height;           // of the whole
    Value* block = nullptr;  // at this tick
    Value* ring = nullptr;
    Extent origin = 0;
  };

  // New nodes go in front of `end`. `block` counts the blocks of the stage that is running.
  BlockBuilder(Graph& graph, Node& end, const std::vector<Node*>& nodes, const Timetable& members,
               Extent block);

  [[nodiscard]] Builder& builder() { return *builder_; }
  [[nodiscard]] Made& operator[](std::size_t member) { return made_[member]; }
  [[nodiscard]] Extent first_row(const Member& member) const {
    return block_ * member.rows - member.lag;
  }
  // The rows of a member's block that lie inside its tensor.
  struct TrueRows {
    Extent skipped;
    Extent count;
  };
  [[nodiscard]] TrueRows true_rows(std::size_t index) const;
  // What is built from here on comes from the ONNX nodes that `node` does.
  void stand_for(const Node& node);
  // And it goes in front of it.
  void move_to(Node& node) { builder_.emplace(builder_->graph(), node); }

  // The member's inputs, each cut to the rows that this block reads.
  Values operands(std::size_t index);
  // Its block.
  Value* compute(std::size_t index);
  // Notes its block, and puts that in its ring if it has one.
  void keep(std::size_t index, Value* block);
  // The block with `fill` for the rows that lie outside the member's tensor.
  Value* without_overhang(std::size_t index, Value* block, const Constant& fill);
  Value* read_rows(Value* ring, int axis, const RingRows& rows, std::int64_t count,
                   const Constant& fill);

 private:
  // Where the rows that a member reads of one input are.
  struct Place {
    Value* holder;
    RingRows rows;
    Value* view = nullptr;  // of just those, if no copy is needed
  };
  Place find(const Member& reader, std::size_t input);
  Value* compute_by_tables(const Member& member, const TensorType& result);

  std::optional<Builder> builder_;
  const std::vector<Node*>& nodes_;
  const Timetable& members_;
  Extent block_;
  std::vector<Made> made_;
};

void erase_members(Graph& graph, const std::vector<Node*>& nodes, const Timetable& members);

}  // namespace etch::importer
