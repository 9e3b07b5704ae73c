// Adds up a chain's rings, blocks and scratch, and the overheads of working in small blocks.
#include "schedule/chain_estimate.hpp"

#include "cost/work.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"
#include "graph/statements.hpp"
#include "schedule/running_reduction.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

std::int64_t input_row_bytes(const Node& node, const Member& member, std::size_t input) {
  const Value& operand = *node.inputs[input];
  return operand.bytes() / operand.shape[member.rule->input_axes[input]].bound();
}

// The type of a running reduction's accumulator.
TensorType accumulator_type(const Node& node, const Member& member) {
  return RunningReduction::of(node, member.rule->axis).value().running_type();
}

// The bytes of a block that needs a temporary: it is written to neither a ring nor a whole tensor.
std::int64_t block_bytes(const Survey& survey, const Member& member) {
  const Site& site = survey.sites[member.node];
  const bool is_view = site.node->operation->role() == Role::view && !site.copies;
  if (member.ring > 0 || member.is_exit || is_view || site.is_fused) return 0;
  return site.bytes / member.height * member.rows;
}

// What is needed only while the member makes a block.
std::int64_t temporary_bytes(const Survey& survey, const Timetable& members, const Member& member) {
  const Site& site = survey.sites[member.node];
  std::int64_t bytes = block_bytes(survey, member) + site.scratch;
  for (std::size_t input = 0; input < member.sources.size(); ++input) {
    if (member.rule->input_axes[input] < 0) continue;
    if (member.sources[input] >= 0) bytes += block_bytes(survey, members[member.sources[input]]);
    if (member.rule->kind == Kind::window && !member.rule->reads_rings)
      bytes += Reading(member).count * input_row_bytes(*site.node, member, input);
  }
  return member.rule->kind == Kind::reduction ? bytes + accumulator_type(*site.node, member).bytes()
                                              : bytes;
}

// Whether the member's whole result needs room in the arena that nothing has counted yet.
bool adds_result(const Survey& survey, const Member& member, const Stretch& stretch,
                 const Settings& settings) {
  if (!member.is_exit || member.rule->kind == Kind::reduction) return false;
  const Site& site = survey.sites[member.node];
  if (survey.sites[site.last_user].node->as<Store>() != nullptr && !settings.io_in_arena)
    return false;
  const Value* result = survey.twin(site.node->output());
  const Value* owner = result->producer != nullptr ? survey.plain.owner(result) : result;
  if (made_by<Variable>(owner) == nullptr || member.rule->kind == Kind::source) return true;
  const Buffer* buffer = &survey.plain.buffers[survey.plain[owner].buffer];
  return buffer->space == Buffer::Space::arena && std::ranges::count(stretch.held, buffer) == 0;
}

// If the chain is an input's last use, and the input lies row after row, a result can be written
// over the rows that have been read. This is the size of the largest such input.
std::int64_t reusable_input_bytes(const Survey& survey, const Timetable& members, int end_step) {
  const Plan& plain = survey.plain;
  std::int64_t largest = 0;
  for (const Member& member : members) {
    for (std::size_t input = 0; input < member.sources.size(); ++input) {
      const auto axis = static_cast<int>(member.rule->input_axes[input]);
      const Value* operand = survey.twin(survey.sites[member.node].node->inputs[input]);
      if (member.sources[input] >= 0 || axis < 0 || operand->producer == nullptr ||
          !operand->is_static())
        continue;
      const int index = plain[plain.owner(operand)].buffer;
      if (index < 0) continue;
      const Buffer& buffer = plain.buffers[index];
      const std::int64_t spanned = plain[operand].strides.strides[axis] *
                                   operand->shape[axis].constant() * size_of(operand->type);
      if (buffer.space == Buffer::Space::arena && buffer.last < end_step && spanned == buffer.bytes)
        largest = std::max(largest, buffer.bytes);
    }
  }
  return largest;
}

// Whether the last block runs past the end of the tensor.
bool overhangs(const Member& member) {
  return !member.is_static || member.height % member.rows != 0;
}

// The cost of copying blocks out of a whole tensor, and of rereading rows that two windows share.
double reading_cycles(const Site& site, const Member& member, const BlockPrices& prices) {
  const Reading reading(member);
  const RowRule& rule = *member.rule;
  double cycles = 0;
  for (std::size_t input = 0; input < member.sources.size(); ++input) {
    if (rule.input_axes[input] < 0) continue;
    if (member.sources[input] < 0 && overhangs(member) && !rule.reads_rings) {
      cycles += real(member.blocks * reading.count) * prices.statement +
                elements_of(site.node->inputs[input]) * prices.staged_element;
    }
    if (rule.kind != Kind::window) continue;
    const std::int64_t read = std::min(reading.count, member.rows * rule.along().size);
    const std::int64_t again = rule.reads_rings ? read - reading.advance : read;
    cycles += real(member.blocks * std::max<std::int64_t>(again, 0)) *
              real(input_row_bytes(*site.node, member, input)) * prices.copied_byte;
  }
  return cycles;
}

// The cost of starting each block, and of computing rows that lie outside the tensor.
double computing_cycles(const Site& site, const Member& member, const BlockPrices& prices) {
  const Node& node = *site.node;
  double cycles = site.cycles * (real(member.blocks * member.rows) / real(member.height) - 1);
  if (site.cycles > 0 && !site.is_fused) cycles += real(member.blocks) * prices.statement;
  if (site.product_cycles == 0) return cycles;
  const Shape& shape = node.output()->shape;
  const Extent& channels = node.as<MatMul>() != nullptr ? shape.back() : shape[1];
  const double pixels = elements_of(node.output()) / real(channels.bound());
  cycles += site.product_cycles * real(member.blocks - 1) * prices.pixels_per_restart / pixels;
  // Winograd's tiles are four rows high.
  if (packed_as<kernels::winograd_sizes>(node.inputs[1]) != nullptr)
    cycles += site.product_cycles * (real(round_up(member.rows, 4)) / real(member.rows) - 1);
  // On integers they are two rows high.
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(node.inputs[1]);
      bank != nullptr && bank->stored == quantised::encoding::winograd)
    cycles += site.product_cycles * (real(round_up(member.rows, 2)) / real(member.rows) - 1);
  return cycles;
}

// The cost of adding each block to a running reduction, or of copying it into the whole result.
double writing_cycles(const Site& site, const Member& member, const BlockPrices& prices) {
  const Node& node = *site.node;
  const double statements = real(member.blocks) * prices.statement;
  if (member.rule->kind == Kind::reduction) {
    const TensorType running = accumulator_type(node, member);
    return statements + prices.staged_element * (real(member.blocks) * elements_of(&running) +
                                                 elements_of(node.inputs[0]));
  }
  if (!member.is_exit) return 0;
  if (overhangs(member) || member.lag != 0 || node.operation->role() == Role::view)
    return statements + prices.staged_element * elements_of(node.output());
  return member.ring > 0 ? real(site.bytes) * prices.copied_byte : 0;
}

}  // namespace

std::int64_t chain_bytes(const Survey& survey, const Timetable& members, const Stretch& stretch,
                         const Settings& settings) {
  std::int64_t lasting = 0;
  std::int64_t passing = 0;
  std::int64_t largest_result = 0;
  for (const Buffer* buffer : stretch.held) lasting += buffer->bytes;
  for (const Member& member : members) {
    const Site& site = survey.sites[member.node];
    passing = std::max(passing, temporary_bytes(survey, members, member));
    lasting += member.ring * (site.bytes / member.height);
    if (member.rule->kind == Kind::reduction)
      lasting += accumulator_type(*site.node, member).bytes();
    if (!adds_result(survey, member, stretch, settings)) continue;
    lasting += site.bytes;
    if (member.is_static) largest_result = std::max(largest_result, site.bytes);
  }
  // The result has to start a little before the input that it overwrites.
  const std::int64_t reused = reusable_input_bytes(survey, members, stretch.end_step);
  return lasting + passing - std::min(reused, largest_result) * 15 / 16;
}

double added_cycles(const Survey& survey, const Timetable& members, const BlockPrices& prices) {
  double cycles = 0;
  std::int64_t ticks = 0;
  for (const Member& member : members) {
    const Site& site = survey.sites[member.node];
    cycles += reading_cycles(site, member, prices) + computing_cycles(site, member, prices) +
              writing_cycles(site, member, prices);
    ticks = std::max(ticks, member.offset + member.blocks * member.period);
  }
  return cycles + real(ticks * (members.back().stage + 1)) * prices.idle_stage;
}

}  // namespace etch::importer
