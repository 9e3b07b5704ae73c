// Finds the input rows that each block needs, and reads them as a view where it can, or as a padded
// copy.
#include "schedule/block_builder.hpp"

#include <ranges>

#include "graph/resample.hpp"
#include "schedule/macro_operation.hpp"
#include "schedule/patch.hpp"

namespace etch::importer {

using Kind = RowRule::Kind;

std::vector<Node*> numbered(Graph& graph) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes) nodes.push_back(&node);
  return nodes;
}

BlockBuilder::BlockBuilder(Graph& graph, Node& end, const std::vector<Node*>& nodes,
                           const Timetable& members)
    : builder_(graph, end), nodes_(nodes), members_(members), made_(members.size()) {}

void BlockBuilder::loop(
    const std::function<Extent(std::size_t member)>& blocks_of,
    const std::function<void(std::size_t member, const Extent& blocks)>& make_block) {
  const auto opens_stage = [&](std::size_t index) {
    return index == 0 || members_[index].stage != members_[index - 1].stage;
  };
  const auto add = [&](const Control& marker) {
    builder_.set_origin(nullptr, "");
    builder_.add_statement(marker);
  };
  Extent ticks = 0;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    const Member& member = members_[index];
    if (opens_stage(index))
      ticks = max_of(ticks, (blocks_of(index) - 1) * member.period + member.offset + 1);
  }
  Control marker(Control::Kind::begin_chain, ticks);
  marker.block = builder_.new_position(
      "block", {0, std::ranges::max(members_, {}, &Member::blocks).blocks - 1});
  marker.tick = builder_.new_position("tick", {0, ticks.bound()});
  block_ = Extent(marker.block);
  add(marker);
  marker.kind = Control::Kind::begin_stage;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    if (opens_stage(index)) {
      if (index > 0) builder_.control(Control::Kind::end);
      marker.condition = blocks_of(index);
      marker.offset = members_[index].offset;
      marker.period = members_[index].period;
      add(marker);
    }
    make_block(index, marker.condition);
  }
  builder_.control(Control::Kind::end);
  builder_.control(Control::Kind::end);
  block_ = 0;
}

void BlockBuilder::take_origins_from(const Node& node) {
  builder_.set_origins(node.origins, node.outputs.empty() ? "" : node.output()->name);
}

BlockBuilder::ValidRows BlockBuilder::valid_rows(std::size_t index) const {
  const Member& member = members_[index];
  const Extent first = first_row(member);
  const Extent skipped = min_of(max_of(0 - first, 0), member.rows);
  return {skipped, max_of(min_of(made_[index].height - first, member.rows) - skipped, 0)};
}

Value* BlockBuilder::without_overhang(std::size_t index, Value* block, const Constant& fill) {
  const Member& member = members_[index];
  const Extent first = first_row(member);
  return read_rows(builder_, block, member.rule->axis, {first, made_[index].height, 0 - first},
                   member.rows, fill);
}

BlockBuilder::Place BlockBuilder::find(const Member& reader, std::size_t input) {
  const Reading reading(reader);
  const int axis = static_cast<int>(reader.rule->input_axes[input]);
  const Extent first = block_of(reader) * reading.advance + reading.first;
  const bool pads = reader.rule->pads() || reader.rule->has_tables();
  // A stage runs for as many blocks as its first member has.
  const Member& leader = *std::ranges::find(members_, reader.stage, &Member::stage);
  const std::int64_t end = (leader.blocks - 1) * reading.advance + reading.first + reading.count;

  const int index = reader.sources[input];
  if (index < 0) {
    Value* whole = nodes_[reader.node]->inputs[input];
    Place place{whole, {first, whole->shape[axis], 0}};
    if (const auto same = uniform_element(whole); same && !pads) {
      place.view = builder_.typed(
          builder_.expand(builder_.constant(*same), with_rows(*whole, axis, reading.count).shape),
          whole->quantisation);
    } else if (leader.is_static && reading.first >= 0 && !reader.rule->has_tables() &&
               provably_at_most(end, whole->shape[axis])) {
      place.view = builder_.slice(whole, axis, first, reading.count);
    }
    return place;
  }
  const Member& source = members_[index];
  const Made& made = made_[index];
  if (reading.is_within_block(reader, source)) {
    Place place{made.block, {first, made.height, 0 - first_row(source)}};
    if (!pads)
      place.view = builder_.slice(made.block, axis, reading.first + source.lag, reading.count);
    return place;
  }
  const Ring& ring = made.ring.value();
  Place place{ring.memory(), ring.rows(first, made.height)};
  if (pads || !reading.never_wraps(source)) return place;
  // Every row of a ring in the state is defined, if only as zeros.
  const bool is_written = reading.first + source.lag >= 0 && leader.is_static && source.is_static &&
                          end + source.lag <= source.blocks * source.rows;
  if (ring.is_kept() || is_written) place.view = ring.view(builder_, first, reading.count);
  return place;
}

Values BlockBuilder::operands(std::size_t index) {
  const Member& member = members_[index];
  const RowRule& rule = *member.rule;
  Values inputs = nodes_[member.node]->inputs;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (rule.input_axes[input] < 0) continue;
    const Place place = find(member, input);
    inputs[input] = place.view != nullptr
                        ? place.view
                        : with_border(member, place, static_cast<int>(rule.input_axes[input]));
  }
  return inputs;
}

// A copy of the rows under the reader's windows, with its padding for those outside the tensor.
Value* BlockBuilder::with_border(const Member& reader, const Place& place, int axis) {
  const RowRule& rule = *reader.rule;
  const std::int64_t count = Reading(reader).count - rule.rows_behind() - rule.rows_ahead();
  const Extent first = place.rows.first + rule.rows_behind();
  const Extent& height = place.rows.height;
  const auto read = [&](const Extent& start, std::int64_t rows, const Extent& limit) {
    return read_rows(builder_, place.holder, axis, {start, limit, place.rows.origin}, rows,
                     rule.fill.value_or(zero_of(*place.holder)));
  };
  Value* rows = read(first, count, height);
  if (rule.border == RowRule::Border::constant) return rows;
  // Builds the padding beyond the edge row `end`. Row r there is a copy of row `end` or, if
  // reflecting, of row 2 * end - r. Rows from `needed` on are not used, and may not be in the ring
  // yet.
  const auto beyond = [&](const Extent& end, const Extent& needed) {
    const Extent limit = min_of(height, needed);
    if (rule.border == RowRule::Border::edge)
      return builder_.expand(read(end, 1, limit), rows->shape);
    return builder_.slice(read(end * 2 - first - (count - 1), count, limit), axis, count - 1, count,
                          -1);
  };
  const Variable* ring = made_by<Variable>(place.holder);
  PatchedBlock patched(builder_, rows, axis, ring != nullptr ? ring->order : std::nullopt);
  if (rule.along().before > 0)
    patched.replace_before(0 - first, [&] { return beyond(0, 1 - first); });
  if (rule.along().after > 0)
    patched.replace_from(height - first, [&] { return beyond(height - 1, first + count); });
  return patched.result();
}

Values BlockBuilder::apply(std::size_t index, const Values& inputs,
                           const std::vector<TensorType>& results) {
  const Member& member = members_[index];
  if (const auto* macro = nodes_[member.node]->as<MacroOperation>())
    return macro->make(builder_, {inputs, results, first_row(member), made_[index].height});
  return builder_.add_node(member.rule->operation, inputs, results);
}

// For a resize. It reads the ring in place, through a table of taps rewritten to list ring slots.
Value* BlockBuilder::compute_by_tables(const Member& member, const TensorType& result) {
  const Node& node = *nodes_[member.node];
  const std::vector<int>& tables = member.rule->call->tables;
  const Place place = find(member, 0);
  const auto axis = static_cast<int>(member.rule->input_axes[0]);
  const std::int64_t lag = member.sources[0] < 0 ? 0 : members_[member.sources[0]].lag;
  // Repeat the table's last row to fill the last block.
  Integers rows = sequence(0, member.blocks * member.rows);
  for (std::int64_t& row : rows) row = std::min(row, member.height - 1);

  Values inputs = node.inputs;
  inputs[0] = place.holder;
  Integers slots = inputs[tables.front()]->constant->integers();
  for (std::int64_t& slot : slots) slot = (slot + lag) % place.holder->shape[axis].constant();
  inputs[tables.front()] = builder_.constant(
      Constant::from(DType::int32, inputs[tables.front()]->static_shape(), slots));
  for (const int table : tables) {
    Value* whole_blocks = builder_.gather(inputs[table], builder_.integers(rows), 0);
    inputs[table] = builder_.slice(whole_blocks, 0, first_row(member), member.rows);
  }
  const auto reading_ring = [&](auto call) {
    call.rows_read = ReadsByTable::Rows{axis, place.rows, Reading(member).count};
    return builder_.add_node(call, inputs, result);
  };
  return node.as<Resample>() != nullptr ? reading_ring(*node.as<Resample>())
                                        : reading_ring(*node.as<QuantisedResize>());
}

Value* BlockBuilder::compute(std::size_t index) {
  const Member& member = members_[index];
  const RowRule& rule = *member.rule;
  const Node& node = *nodes_[member.node];
  const std::vector result{with_rows(*node.output(), rule.axis, member.rows)};
  if (rule.has_tables()) return compute_by_tables(member, result.front());
  if (rule.reads_rings) {
    const Place place = find(member, 0);
    Values inputs = node.inputs;
    inputs[0] = place.view != nullptr ? place.view : place.holder;
    if (place.view != nullptr) return builder_.add_node(rule.operation, inputs, result).front();
    const auto reading_ring = [&](auto layer) {
      layer.rows = RingRows{first_row(member), place.rows.height, place.rows.origin};
      return builder_.add_node(layer, inputs, result.front());
    };
    return node.as<Conv>() != nullptr ? reading_ring(*node.as<Conv>())
                                      : reading_ring(*node.as<Pool>());
  }
  const Values inputs = operands(index);
  if (rule.kind == Kind::crop || rule.kind == Kind::pad)
    return inputs[std::ranges::max_element(rule.input_axes) - rule.input_axes.begin()];
  return apply(index, inputs, result).front();
}

void BlockBuilder::keep(std::size_t index, Value* block) {
  const Member& member = members_[index];
  Made& made = made_[index];
  // The original tensor may have got its quantisation from a reader, so copy that across.
  if (const auto& by = nodes_[member.node]->output()->quantisation)
    block = builder_.typed(block, by);
  made.block = block;
  if (made.ring) made.ring->write(builder_, first_row(member), block);
}

void erase_members(Graph& graph, const std::vector<Node*>& nodes, const Timetable& members) {
  for (const Member& member : std::views::reverse(members)) graph.erase(*nodes[member.node]);
}

}  // namespace etch::importer
