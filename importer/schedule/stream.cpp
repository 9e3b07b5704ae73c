// A stream is a chain whose tick is a call and whose rings are state. Every member makes one block
// in each call, and lags by as much as it looks ahead. The end of the stream is padding like its
// start: each member knows its height so far, which stops growing when the caller flushes.
#include <numeric>
#include <ranges>

#include "base/limits.hpp"
#include "graph/verify.hpp"
#include "graph/views.hpp"
#include "schedule/block_builder.hpp"
#include "schedule/schedule.hpp"
#include "schedule/time_axis.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

// The counts of a stream stay far within 32 bits.
constexpr std::int64_t most_rows = 1 << 26;

int source_of(const Member& member) { return std::ranges::max(member.sources); }

// The fewest input steps that give every member whole rows.
std::int64_t least_chunk(const std::vector<Node*>& nodes, const Timetable& members) {
  std::vector<std::pair<std::int64_t, std::int64_t>> rates;  // so many rows for so many steps
  std::int64_t chunk = 1;
  for (const Member& member : members) {
    auto [rows, steps] = member.sources.empty() ? std::pair<std::int64_t, std::int64_t>(1, 1)
                                                : rates[source_of(member)];
    for (const int source : member.sources) {
      if (source >= 0 && rates[source] != std::pair(rows, steps))
        refuse("--stream: the operands of {:?} advance at different rates",
               nodes[member.node]->output()->name);
    }
    rows *= member.rule->copies;
    steps *= member.rule->along().stride;
    rates.emplace_back(rows / std::gcd(rows, steps), steps / std::gcd(rows, steps));
    chunk = std::lcm(chunk, rates.back().second);
    if (chunk > limits::chunk)
      refuse("--stream: the strides need a chunk past the limit of {} steps", limits::chunk);
  }
  return chunk;
}

std::vector<Extent> heights_for(const Timetable& members, const Extent& length) {
  std::vector<Extent> heights;
  for (const Member& member : members) {
    const RowRule& rule = *member.rule;
    const Extent input = member.sources.empty() ? length : heights[source_of(member)];
    const rules::window_axis& along = rule.along();
    // Without the floor of zero, which would make each height a longer sum than the last.
    const Extent room = input + along.before + along.after - along.span();
    heights.push_back(rule.window.ceil_mode ? rule.height(input)
                                            : (floor_div(room, along.stride) + 1) * rule.copies);
  }
  return heights;
}

dims ring_order(const Value& value, int axis) {
  const bool is_image =
      axis >= 2 && (value.rank() == 3 || made_by<WindowLayer>(&value) != nullptr ||
                    std::ranges::any_of(value.users, [](const Node* user) {
                      return user->as<WindowLayer>() != nullptr;
                    }));
  return is_image ? channels_last_order::of(value.rank()) : row_major_order::of(value.rank());
}

// Whether the head gives the same for any order of its steps.
bool ignores_order(const Node& node, int axis) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->kind <= Reduction::min;
  const auto* pool = node.as<Pool>();
  if (pool == nullptr || axis < 2) return false;
  const rules::window_axis& along = pool->window.axis[axis - 2];
  return along.size == node.inputs[0]->shape[axis] && along.dilation == 1 &&
         along.before + along.after == 0;
}

// A sliding window would start afresh at its own first step.
void note_difference(Graph& graph, const TimeAxis& time, const std::vector<Node*>& nodes) {
  const auto sees_further = [](const Member& member) {
    return member.rule->has_memory() || member.rule->pads();
  };
  const auto found = std::ranges::find_if(time.members, sees_further);
  if (found == time.members.end() || time.outputs.size() == graph.outputs.size()) return;
  const Node& node = *nodes[found->node];
  graph.notes.push_back(
      fmt::format("after the first window, results differ from those of a sliding window: {:?} "
                  "sees the earlier steps of the stream, where that would have {}",
                  node.origins.empty() ? node.output()->name : node.origins.front()->name,
                  found->rule->has_memory() ? "a fresh state" : "padding"));
}

class StreamBuilder {
 public:
  StreamBuilder(Graph& graph, const Settings& settings)
      : graph_(graph), nodes_(numbered(graph)), time_(graph, nodes_), members_(time_.members) {
    const std::int64_t least = least_chunk(nodes_, members_);
    chunk_ = settings.chunk > 0 ? settings.chunk : least;
    if (chunk_ % least != 0)
      refuse("--chunk {}: the model's strides need a multiple of {}", chunk_, least);
    if (settings.max_chunk % chunk_ != 0)
      refuse("--max-chunk {} is not a multiple of the chunk, {}", settings.max_chunk, chunk_);
    note_difference(graph, time_, nodes_);
  }

  void build() {
    pace();
    read_clock();
    for (std::size_t index = 0; index < members_.size(); ++index) make_block(index);
    for (const Head& head : time_.heads) feed(head);
    for (const auto& [store, source] : time_.outputs) write_output(*nodes_[store], source);
    erase_members(graph_, nodes_, members_);
    commit();
    renumber_regions(graph_);
  }

 private:
  Builder& b() { return blocks_->builder(); }

  void pace() {
    // Far into the stream, where the heights grow evenly.
    const std::int64_t calls = ceil_div(members_.front().height, chunk_) + 1;
    const std::vector<Extent> heights = heights_for(members_, calls * chunk_);
    const std::vector<Extent> longest = heights_for(members_, (calls + 1) * chunk_ - 1);
    Integers tails;  // the rows that are still to come when the input ends
    for (std::size_t index = 0; index < members_.size(); ++index) {
      Member& member = members_[index];
      const rules::window_axis& along = member.rule->along();
      member.rows = member.sources.empty()
                        ? chunk_
                        : members_[source_of(member)].rows * member.rule->copies / along.stride;
      member.lag = std::max<std::int64_t>(calls * member.rows - heights[index].constant(), 0);
      for (const int source : member.sources) {
        if (source < 0) continue;
        const std::int64_t ahead =
            members_[source].lag - along.before + along.span() - along.stride;
        member.lag = std::max(member.lag, ceil_div(ahead, along.stride) * member.rule->copies);
      }
      const std::int64_t made = calls * member.rows - member.lag;
      tails.push_back(heights[index].constant() - made);
      flush_calls_ =
          std::max(flush_calls_, ceil_div(longest[index].constant() - made, member.rows));
    }
    size_rings(members_);
    for (const Member& member : members_)
      warm_up_ = std::max(
          warm_up_, ceil_div(member.lag + member.ring + member.rule->along().before, member.rows));
    for (const Head& head : time_.heads) {
      const Member& source = members_[head.source];
      warm_up_ = std::max(warm_up_, ceil_div(source.lag + head.window, source.rows));
      delay_ = std::max(delay_, ceil_div(tails[head.source] * chunk_, source.rows));
    }
    for (std::size_t index = 0; index < members_.size(); ++index) {
      if (has_final_state(members_[index]))
        delay_ = std::max(delay_, ceil_div(tails[index] * chunk_, members_[index].rows));
    }
    for (const auto& [store, source] : time_.outputs)
      delay_ = std::max(delay_, ceil_div(members_[source].lag * chunk_, members_[source].rows));
    // The clock stops here. Rows are counted from a start that is then out of every layer's sight.
    last_call_ = 2 * (warm_up_ + flush_calls_) + 4;
    if (std::ranges::max(members_, {}, &Member::rows).rows > most_rows / last_call_)
      refuse("--stream: the chunk and the layers' reach pass the limit of {} steps", most_rows);
  }

  [[nodiscard]] bool has_final_state(const Member& member) const {
    return std::ranges::any_of(nodes_[member.node]->outputs | std::views::drop(1),
                               [](const Value* output) { return !output->users.empty(); });
  }

  Value* keep(Variable::Kind kind, const TensorType& type, const std::string& name,
              std::optional<dims> order = {}) {
    Value* variable = b().variable(kind, type, order);
    variable->name = name;
    graph_.states.push_back({name, variable});
    return variable;
  }

  // The state counts calls, the steps that flushes have lacked, and where rings of each length are.
  void read_clock() {
    Builder symbols(graph_);
    const auto call = symbols.new_position("call", {0, last_call_});
    const auto missing = symbols.new_position("missing", {0, (flush_calls_ + 1) * chunk_});
    const auto steps = symbols.new_position("steps", {0, chunk_});
    const auto length =
        symbols.new_position("length", {-(flush_calls_ + 1) * chunk_, (last_call_ + 1) * chunk_});
    counters_ = {call, missing};
    const auto count_to = [&](std::int64_t period) {
      if (period > 1 && !cursors_.contains(period))
        cursors_.emplace(period, Extent(counters_.emplace_back(symbols.new_position(
                                     fmt::format("slot of {}", period), {0, period - 1}))));
    };
    for (const Member& member : members_) count_to(member.ring / member.rows);
    for (const Head& head : time_.heads) count_to(ring_for(head) / members_[head.source].rows);

    blocks_.emplace(graph_, graph_.nodes.front(), nodes_, members_, Extent(call));
    b().set_origin(nullptr, "clock");
    clock_ = keep(Variable::Kind::state, {DType::int32, {std::ssize(counters_)}}, "clock");
    for (std::int64_t index = 0; index < std::ssize(counters_); ++index) {
      SetSize read(counters_[index]);
      read.saturates = true;
      b().add_node(std::make_shared<SetSize>(read),
                   {b().squeeze(b().slice(clock_, 0, index, 1), {0})}, std::vector<TensorType>{});
    }
    const std::string ended = "the stream has been flushed, and has to be reset";
    b().require_at_most(min_of(Extent(missing), Extent(steps)), 0, ended, status::invalid_value);
    b().require_at_most(Extent(missing), flush_calls_ * chunk_, ended, status::invalid_value);
    b().set_size(length, Extent(call) * chunk_ + Extent(steps) - Extent(missing));
    const std::vector<Extent> heights = heights_for(members_, Extent(length));
    for (std::size_t index = 0; index < members_.size(); ++index)
      (*blocks_)[index].height = heights[index];
    graph_.stream = Stream{chunk_, delay_, warm_up_, flush_calls_, steps, length};
  }

  // Where row 0 would lie in a ring that takes the member's blocks in turn.
  Extent origin_in(std::int64_t ring, const Member& member) {
    const std::int64_t period = ring / member.rows;
    return (period > 1 ? cursors_.at(period) : 0) * member.rows - blocks_->first_row(member) + ring;
  }

  void make_block(std::size_t index) {
    const Member& member = members_[index];
    Node& node = *nodes_[member.node];
    const Value& whole = *node.output();
    const int axis = member.rule->axis;
    blocks_->move_to(node);
    if (member.ring > 0) {
      (*blocks_)[index].ring = keep(Variable::Kind::kept_ring, with_rows(whole, axis, member.ring),
                                    whole.name, ring_order(whole, axis));
      (*blocks_)[index].origin = origin_in(member.ring, member);
    }
    Value* block = nullptr;
    if (member.rule->kind == Kind::source) {
      block = b().variable(Variable::Kind::input, with_rows(whole, axis, member.rows));
      std::ranges::find(graph_.inputs, &whole, &Port::value)->value = block;
    } else if (member.rule->has_memory()) {
      block = member.rule->kind == Kind::recurrence ? recur(index) : accumulate(index);
    } else {
      if (node.operation->can_fail() && member.rule->kind == Kind::aligned && member.lag > 0)
        refuse("--stream: the lookup that gives {:?} has indices that are delayed", whole.name);
      block = blocks_->compute(index);
    }
    blocks_->keep(index, block);
  }

  // A state of the shape of `initial`, which has that value in the first call.
  Value* carried(Value* initial, const std::string& name) {
    Value* state = keep(Variable::Kind::state, *initial, name);
    const auto same = uniform_element(initial);
    if (same && std::ranges::count(same->bytes(), std::byte{}) == std::ssize(same->bytes()))
      return state;
    b().control(Control::Kind::begin_if, 1 - min_of(Extent(counters_.front()), 1));
    b().store(state, initial);
    b().control(Control::Kind::end);
    return state;
  }

  // Only true steps may reach a recurrent layer's state.
  Value* recur(std::size_t index) {
    const Member& member = members_[index];
    const Node& node = *nodes_[member.node];
    const RowRule& rule = *member.rule;
    const bool skips = member.lag > 0 || has_final_state(member);
    const auto [skipped, true_count] = blocks_->true_rows(index);
    Extent count = member.rows;
    if (skips) {
      const auto valid = b().new_position("true steps", {0, member.rows});
      b().set_size(valid, true_count);
      count = Extent(valid);
    }
    Values inputs = blocks_->operands(index);
    for (std::size_t input = 0; skips && input < inputs.size(); ++input) {
      if (rule.input_axes[input] >= 0)
        inputs[input] = b().slice(inputs[input], rule.input_axes[input], skipped, count);
    }
    for (const auto& [input, output] : rule.call->carried)
      inputs[input] = carried(inputs[input], node.outputs[output]->name);
    std::vector<TensorType> types;
    for (const Value* output : node.outputs) types.push_back(*output);
    types.front().shape[rule.axis] = count;
    const Values results = b().add_node(rule.operation, inputs, types);
    for (const auto& [input, output] : rule.call->carried) {
      updates_.emplace_back(inputs[input], results[output]);
      graph_.replace(node.outputs[output], results[output]);
    }
    if (!skips) return results.front();
    Value* block =
        b().variable(Variable::Kind::patched, with_rows(types.front(), rule.axis, member.rows));
    b().store(block, b().constant(zero_of(*block)));
    b().store(b().slice(block, rule.axis, skipped, count), results.front());
    return block;
  }

  Value* accumulate(std::size_t index) {
    const Member& member = members_[index];
    const int axis = member.rule->axis;
    Value* terms = blocks_->operands(index).front();
    if (member.lag > 0) terms = blocks_->without_overhang(index, terms, zero_of(*terms));
    Value* total = keep(Variable::Kind::state, with_rows(*terms, axis, 1),
                        nodes_[member.node]->output()->name);
    Value* sums = b().add(
        b().add_node(member.rule->operation, {terms}, std::vector<TensorType>{*terms}).front(),
        b().load(total));
    updates_.emplace_back(total, b().slice(sums, axis, member.rows - 1, 1));
    return sums;
  }

  // The last block may hold rows past the end.
  [[nodiscard]] std::int64_t ring_for(const Head& head) const {
    const std::int64_t rows = members_[head.source].rows;
    return round_up(head.window + rows - 1, rows);
  }

  void feed(const Head& head) {
    const Member& source = members_[head.source];
    const BlockBuilder::Made& made = (*blocks_)[head.source];
    const int axis = source.rule->axis;
    Node& node = *nodes_[head.node];
    const Value& whole = *node.inputs[head.input];
    blocks_->move_to(node);
    Value* ring = keep(Variable::Kind::kept_ring, with_rows(whole, axis, ring_for(head)),
                       whole.name, ring_order(whole, axis));
    const Extent origin = origin_in(ring_for(head), source);
    const Extent first = blocks_->first_row(source);
    b().control(Control::Kind::begin_if, max_of(made.height - first, 0));
    b().store(b().ring_slice(ring, axis, first + origin, source.rows), made.block);
    b().control(Control::Kind::end);
    const Extent end = min_of(first + source.rows, made.height);
    const RingRows latest{end - head.window, end, origin};
    if (node.as<Slice>() != nullptr) {
      graph_.replace(node.output(), blocks_->read_rows(ring, axis, latest, 1, zero_of(whole)));
      graph_.erase(node);
    } else {
      const bool in_place = source.rows == 1 && ignores_order(node, axis);
      node.set_input(
          head.input,
          in_place ? ring : blocks_->read_rows(ring, axis, latest, head.window, zero_of(whole)));
    }
  }

  void write_output(Node& store, int source) {
    const Member& member = members_[source];
    const BlockBuilder::Made& made = (*blocks_)[source];
    Port& port = *std::ranges::find(graph_.outputs, store.inputs[0], &Port::value);
    Node& declaration = *port.value->producer;
    blocks_->move_to(store);
    b().set_origin(nullptr, port.name);
    port.value = b().variable(Variable::Kind::output,
                              with_rows(*port.value, member.rule->axis, member.rows));
    port.row_axis = member.rule->axis;
    port.delay = member.lag;
    port.length = made.height;
    const Constant zero =
        port.scale ? Constant::from(made.block->type, {}, std::vector{port.scale->zero_point})
                   : zero_of(*made.block);
    b().store(port.value,
              member.lag > 0 ? blocks_->without_overhang(source, made.block, zero) : made.block);
    graph_.erase(store);
    graph_.erase(declaration);
  }

  // Last, so that a call that fails has changed nothing but rows that were no longer needed.
  void commit() {
    Builder last(graph_);
    for (const auto& [state, value] : updates_) last.store(state, value);
    last.set_origin(nullptr, "clock");
    std::vector<Extent> next{min_of(Extent(counters_[0]) + 1, last_call_),
                             Extent(counters_[1]) + chunk_ - Extent(graph_.stream->steps)};
    for (const auto& cursor : counters_ | std::views::drop(2))
      next.push_back((Extent(cursor) + 1) * min_of(cursor->highest - Extent(cursor), 1));
    last.store(clock_, last.sizes(next, {std::ssize(next)}, DType::int32));
  }

  Graph& graph_;
  std::vector<Node*> nodes_;
  TimeAxis time_;
  Timetable& members_;
  std::int64_t chunk_ = 1;
  std::int64_t delay_ = 0;
  std::int64_t flush_calls_ = 0;
  std::int64_t warm_up_ = 0;
  std::int64_t last_call_ = 0;

  std::optional<BlockBuilder> blocks_;
  Value* clock_ = nullptr;
  std::vector<std::shared_ptr<Symbol>> counters_;
  std::map<std::int64_t, Extent> cursors_;  // by the blocks in a ring
  std::vector<std::pair<Value*, Value*>> updates_;
};

}  // namespace

void stream(Graph& graph, const Settings& settings) {
  if (std::ranges::all_of(graph.inputs, [](const Port& input) { return input.row_axis < 0; }))
    return;
  StreamBuilder(graph, settings).build();
  if (settings.verifies_passes) verify(graph, "stream");
}

}  // namespace etch::importer
