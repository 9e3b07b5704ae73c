// Replaces a chain's nodes with a loop that computes them block by block.
#include "schedule/chain.hpp"

#include "schedule/block_builder.hpp"
#include "schedule/running_reduction.hpp"

namespace etch::importer {
namespace {

class ChainBuilder {
 public:
  ChainBuilder(Graph& graph, const std::vector<Node*>& nodes, const Chain& chain)
      : graph_(graph),
        nodes_(nodes),
        chain_(chain),
        members_(chain.members),
        blocks_(graph, *nodes[chain.end], nodes, members_),
        b_(blocks_.builder()),
        wholes_(members_.size()) {}

  void build() {
    for (std::size_t index = 0; index < members_.size(); ++index) declare(index);
    blocks_.loop(
        [&](std::size_t index) {
          return ceil_div(blocks_[index].height + members_[index].lag, members_[index].rows);
        },
        [&](std::size_t index, const Extent& blocks) { make_block(index, blocks); });
    for (std::size_t index = 0; index < members_.size(); ++index) {
      if (const std::optional<RunningReduction> reduction = reduction_of(index)) {
        blocks_.take_origins_from(*nodes_[members_[index].node]);
        wholes_[index] = reduction->finish(b_, wholes_[index]);
      }
      if (wholes_[index] != nullptr) graph_.replace(result_of(index), wholes_[index]);
    }
    erase_members(graph_, nodes_, members_);
  }

 private:
  [[nodiscard]] Value* result_of(std::size_t index) const {
    return nodes_[members_[index].node]->output();
  }
  [[nodiscard]] std::optional<RunningReduction> reduction_of(std::size_t index) const {
    const Member& member = members_[index];
    if (member.rule->kind != RowRule::Kind::reduction) return {};
    return RunningReduction::of(*nodes_[member.node], member.rule->axis);
  }

  void declare(std::size_t index) {
    const Member& member = members_[index];
    const Value& whole = *result_of(index);
    blocks_.take_origins_from(*whole.producer);
    if (const std::optional<RunningReduction> reduction = reduction_of(index)) {
      blocks_[index].height = member.height;
      wholes_[index] = reduction->start(b_);
      return;
    }
    blocks_[index].height = whole.shape[member.rule->axis];
    const int axis = member.rule->axis;
    if (member.ring > 0)
      blocks_[index].ring.emplace(
          b_, Ring::Form{with_rows(whole, axis, member.ring), axis, chain_.orders[index]},
          -member.lag);
    if (member.is_exit)
      wholes_[index] = b_.variable(Variable::Kind::assembled, whole, chain_.orders[index]);
  }

  void make_block(std::size_t index, const Extent& stage_blocks) {
    const Member& member = members_[index];
    const int axis = member.rule->axis;
    const Extent first = blocks_.first_row(member);
    blocks_.take_origins_from(*nodes_[member.node]);
    const Extent& height = blocks_[index].height;
    const bool overhangs = member.lag != 0 || !provably_equal(stage_blocks * member.rows, height);
    if (const std::optional<RunningReduction> reduction = reduction_of(index)) {
      Value* rows = blocks_.operands(index).front();
      return reduction->add(
          b_, wholes_[index],
          overhangs ? blocks_.without_overhang(index, rows, reduction->neutral()) : rows);
    }
    Value* block = member.rule->kind == RowRule::Kind::source
                       ? b_.add_node(FetchRow(first, chain_.orders[index]), {},
                                     with_rows(*result_of(index), axis, 1))
                       : blocks_.compute(index);
    blocks_.keep(index, block);
    if (!member.is_exit) return;
    if (!overhangs) return b_.store(b_.slice(wholes_[index], axis, first, member.rows), block);
    const auto [skipped, count] = blocks_.valid_rows(index);
    b_.store(b_.slice(wholes_[index], axis, min_of(max_of(first, 0), height), count),
             b_.slice(block, axis, skipped, count));
  }

  Graph& graph_;
  const std::vector<Node*>& nodes_;
  const Chain& chain_;
  const Timetable& members_;
  BlockBuilder blocks_;
  Builder& b_;
  Values wholes_;
};

}  // namespace

void build_chains(Graph& graph, const std::vector<Chain>& chains) {
  const std::vector<Node*> nodes = numbered(graph);
  for (const Chain& chain : chains) ChainBuilder(graph, nodes, chain).build();
  renumber_regions(graph);
}

}  // namespace etch::importer
