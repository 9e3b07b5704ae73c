// Rebuilds the members of a timetable so that each computes one block of rows at a time, reading
// from and writing to ring buffers. Chains and streams share this. See chain.hpp for the terms.
#pragma once

#include "lower/ring.hpp"
#include "schedule/timetable.hpp"

namespace etch::importer {

// The graph's nodes in order, so that they can be referred to by index.
std::vector<Node*> numbered(Graph& graph);

class BlockBuilder {
 public:
  // Where a member's result is held.
  struct Made {
    Extent height;           // the rows of the whole tensor
    Value* block = nullptr;  // the block that the current tick computes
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
  // The first row of the current block, counted from the start of this call or of the whole tensor.
  [[nodiscard]] Extent row_in_call(const Member& member) const { return block_ * member.rows; }
  [[nodiscard]] Extent first_row(const Member& member) const {
    return block_of(member) * member.rows - member.lag;
  }
  // The part of the current block that is inside its tensor: `count` rows, after the first
  // `skipped`.
  struct ValidRows {
    Extent skipped;
    Extent count;
  };
  [[nodiscard]] ValidRows valid_rows(std::size_t index) const;
  // Attributes new nodes to the ONNX nodes that `node` came from.
  void take_origins_from(const Node& node);

  // The member's inputs, each cut to the rows that this block reads.
  Values operands(std::size_t index);
  // Applies the member's operation to those inputs.
  Values apply(std::size_t index, const Values& inputs, const std::vector<TensorType>& results);
  // Computes the member's current block: `operands`, then `apply`.
  Value* compute(std::size_t index);
  // Records the member's block, and writes it to the member's ring if it has one.
  void keep(std::size_t index, Value* block);
  // The block with `fill` for the rows that lie outside the member's tensor.
  Value* without_overhang(std::size_t index, Value* block, const Constant& fill);

 private:
  // Where the rows that a member reads of one input are.
  struct Place {
    Value* holder;
    RingRows rows;
    Value* view = nullptr;  // a view of exactly those rows; null if they have to be copied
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
  Extent block_ = 0;  // the block number within the current stage
  std::vector<Made> made_;
};

void erase_members(Graph& graph, const std::vector<Node*>& nodes, const Timetable& members);

}  // namespace etch::importer
