// Rebuilds the nodes of a timetable so that each makes one block of its rows.
#pragma once

#include "lower/ring.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

std::vector<Node*> numbered(Graph& graph);

class BlockBuilder {
 public:
  // What there is of a member's result.
  struct Made {
    Extent height;           // of the whole
    Value* block = nullptr;  // at this tick
    std::optional<Ring> ring;
  };

  // New nodes go in front of `end`.
  BlockBuilder(Graph& graph, Node& end, const std::vector<Node*>& nodes, const Timetable& members);

  // For a stream: the number of this call, whose blocks follow those of the calls before it.
  void set_call(Extent call) { call_ = std::move(call); }
  // Builds the loop over ticks and its stages. `blocks_of` says how many blocks a member has, and
  // `make_block` builds one.
  void loop(const std::function<Extent(std::size_t member)>& blocks_of,
            const std::function<void(std::size_t member, const Extent& blocks)>& make_block);

  [[nodiscard]] Builder& builder() { return builder_; }
  [[nodiscard]] Made& operator[](std::size_t member) { return made_[member]; }
  // Where the block at hand starts among the rows of this call, and in the member's tensor.
  [[nodiscard]] Extent row_in_call(const Member& member) const { return block_ * member.rows; }
  [[nodiscard]] Extent first_row(const Member& member) const {
    return block_of(member) * member.rows - member.lag;
  }
  // The rows of a member's block that lie inside its tensor.
  struct TrueRows {
    Extent skipped;
    Extent count;
  };
  [[nodiscard]] TrueRows true_rows(std::size_t index) const;
  // What is built from here on comes from the ONNX nodes that `node` does.
  void stand_for(const Node& node);

  // The member's inputs, each cut to the rows that this block reads.
  Values operands(std::size_t index);
  // Its operation, on those.
  Values apply(std::size_t index, const Values& inputs, const std::vector<TensorType>& results);
  // Its block.
  Value* compute(std::size_t index);
  // Notes its block, and puts that in its ring if it has one.
  void keep(std::size_t index, Value* block);
  // The block with `fill` for the rows that lie outside the member's tensor.
  Value* without_overhang(std::size_t index, Value* block, const Constant& fill);

 private:
  // Where the rows that a member reads of one input are.
  struct Place {
    Value* holder;
    RingRows rows;
    Value* view = nullptr;  // of just those, if no copy is needed
  };
  [[nodiscard]] Extent block_of(const Member& member) const {
    return call_ * member.blocks + block_;
  }
  Place find(const Member& reader, std::size_t input);
  Value* with_border(const Member& reader, const Place& place, int axis);
  Value* compute_by_tables(const Member& member, const TensorType& result);

  Builder builder_;
  const std::vector<Node*>& nodes_;
  const Timetable& members_;
  Extent call_ = 0;
  Extent block_ = 0;  // counts the blocks of the stage that is running
  std::vector<Made> made_;
};

void erase_members(Graph& graph, const std::vector<Node*>& nodes, const Timetable& members);

}  // namespace etch::importer
