// A call of a stream does these things, in order:
//  1. It does the work that is independent of time, and reads the counters.
//  2. It computes one block of each member, or several in a loop like a chain's.
//  3. It runs the heads (see time_axis.hpp), and whatever depends on them.
//  4. It commits: it stores the recurrent layers' states, and advances the counters.
// With one block per member, nothing before the commit overwrites a row that is still needed, so a
// call that fails leaves the state as it was.
#include "schedule/stream_builder.hpp"

#include <ranges>

#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"
#include "schedule/block_builder.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

dims ring_order(const Value& value, int axis) {
  const bool is_image =
      axis >= 2 && (value.rank() == 3 || made_by<WindowLayer>(&value) != nullptr ||
                    std::ranges::any_of(value.users, [](const Node* user) {
                      return user->as<WindowLayer>() != nullptr;
                    }));
  return is_image ? channels_last_order::of(value.rank()) : row_major_order::of(value.rank());
}

// Whether the head's result is independent of the order of its steps, so that it can read a ring as
// is.
bool ignores_order(const Node& node, int axis) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->kind <= Reduction::min;
  const auto* pool = node.as<Pool>();
  return pool != nullptr && axis >= 2 &&
         covers(pool->window.axis[axis - 2], node.inputs[0]->shape[axis]);
}

bool has_endless(const Node& node) {
  return std::ranges::any_of(symbols_of(node), &Symbol::is_endless);
}

// Moves the nodes that depend on the members to after the last member. Returns the first node
// there.
Node& move_dependents_last(Graph& graph, const TimeAxis& time) {
  const int last = time.members.back().node;
  auto end = std::next(time.nodes[last]->position);
  for (Node* node : std::views::reverse(time.afterward)) {
    if (std::ranges::count(time.nodes | std::views::take(last), node) == 0) continue;
    graph.nodes.splice(end, graph.nodes, node->position);
    end = node->position;
  }
  return *end;
}

class StreamBuilder {
 public:
  StreamBuilder(Graph& graph, const TimeAxis& time, const StreamTiming& timing,
                const Settings& settings)
      : graph_(graph),
        time_(time),
        timing_(timing),
        settings_(settings),
        members_(time.members),
        has_loop_(std::ranges::max(members_, {}, &Member::blocks).blocks > 1),
        blocks_(graph, move_dependents_last(graph, time), time.nodes, members_),
        b_(blocks_.builder()) {}

  std::vector<StreamedLayer> build() {
    read_counters();
    for (std::size_t index = 0; index < members_.size(); ++index) declare(index);
    for (const Head& head : time_.heads) declare(head);
    for (const auto& [store, source] : time_.outputs) declare_output(*time_.nodes[store], source);
    std::vector<StreamedLayer> layers = describe();
    if (has_loop_) {
      blocks_.loop([&](std::size_t index) { return members_[index].blocks; },
                   [&](std::size_t index, const Extent& /*blocks*/) { make_block(index); });
      for (const auto& [final_state, state] : final_states_)
        graph_.replace(final_state, b_.load(state));
    } else {
      for (std::size_t index = 0; index < members_.size(); ++index) make_block(index);
    }
    for (std::size_t index = 0; index < time_.heads.size(); ++index) connect_window(index);
    for (const auto& [store, source] : time_.outputs) {
      Node& declaration = *time_.nodes[store]->inputs[0]->producer;
      graph_.erase(*time_.nodes[store]);
      graph_.erase(declaration);
    }
    erase_members(graph_, time_.nodes, members_);
    commit();
    remove_length_symbol();
    renumber_regions(graph_);
    return layers;
  }

 private:
  // Each layer's latency and state. A ring is charged to the reader that looks furthest back in it.
  std::vector<StreamedLayer> describe() {
    Integers bytes(members_.size());
    std::map<int, std::size_t> furthest;  // the reader of each source
    for (std::size_t index = 0; index < members_.size(); ++index) {
      if (members_[index].rule->has_memory()) {
        for (const Value* state : memories_[index]) bytes[index] += state->bytes();
      }
      for (const int source : members_[index].sources) {
        if (source < 0 || !members_[source].is_read_later) continue;
        std::size_t& reader = furthest.try_emplace(source, index).first->second;
        if (Reading(members_[index]).first < Reading(members_[reader]).first) reader = index;
      }
    }
    for (const auto& [source, reader] : furthest)
      bytes[reader] += blocks_[source].ring.value().memory()->bytes();

    std::vector<StreamedLayer> layers;
    const auto add = [&](const Node& node, std::int64_t steps, std::int64_t kept) {
      const Origin* origin = known_as(node);
      if (origin == nullptr || steps + kept == 0) return;
      if (layers.empty() || layers.back().node != origin->name || layers.back().op != origin->op)
        layers.push_back({origin->name, origin->op});
      layers.back().look_ahead = std::max(layers.back().look_ahead, steps);
      layers.back().state_bytes += kept;
    };
    const auto steps_behind = [&](std::size_t index) {
      return ceil_div(members_[index].lag * timing_.chunk, timing_.rows_per_call[index]);
    };
    for (std::size_t index = 0; index < members_.size(); ++index) {
      std::int64_t before = 0;
      for (const int source : members_[index].sources)
        before = std::max(before, source >= 0 ? steps_behind(source) : 0);
      add(time_.node_of(members_[index]), max_of(steps_behind(index) - before, 0), bytes[index]);
    }
    for (std::size_t index = 0; index < windows_.size(); ++index)
      add(*time_.nodes[time_.heads[index].node], 0, windows_[index].memory()->bytes());
    return layers;
  }

  // The state has two counters here: the calls so far, and the steps by which flushes have fallen
  // short of a whole chunk. Together they give the stream's length so far.
  void read_counters() {
    const std::int64_t chunk = timing_.chunk;
    const std::int64_t most_missing = (timing_.flush_calls + 1) * chunk;
    Builder first(graph_, graph_.nodes.front());
    first.set_origin(nullptr, "");
    const auto steps = first.new_position("steps", {0, chunk});
    const Extent missing =
        counters_.keep(first, "missing", most_missing,
                       [&](const Extent& so_far) { return so_far + chunk - Extent(steps); });
    const std::string ended = "the stream has been flushed, and has to be reset";
    first.require_at_most(min_of(missing, Extent(steps)), 0, ended, status::invalid_value);
    first.require_at_most(missing, most_missing - chunk, ended, status::invalid_value);
    graph_.stream =
        Stream{chunk, timing_.delay, timing_.warm_up_calls, timing_.flush_calls, steps, nullptr};
    if (settings_.max_chunk > 0) {
      graph_.stream->chunks = first.new_position("chunks", {0, settings_.max_chunk / chunk});
      Control each(Control::Kind::begin_chunks, max_of(Extent(graph_.stream->chunks), 1));
      each.tick = first.new_position("chunk index", {0, settings_.max_chunk / chunk - 1});
      first.add_statement(each);
    }

    b_.set_origin(nullptr, "");
    call_ = counters_.calls_up_to(b_, timing_.last_call());
    blocks_.set_call(call_);
    const auto length =
        b_.new_position("length", {-most_missing, (timing_.last_call() + 1) * chunk});
    b_.set_size(length, call_ * chunk + Extent(steps) - missing);
    for (std::size_t index = 0; index < members_.size(); ++index)
      blocks_[index].height = timing_.heights[index].with_symbol_as(Extent(length));
  }

  Value* keep(const TensorType& type, const std::string& name) {
    Value* variable = b_.variable(Variable::Kind::state, type);
    variable->name = name;
    graph_.states.push_back({name, variable});
    return variable;
  }

  Ring ring_for(std::size_t index, std::int64_t rows, bool is_kept) {
    const Member& member = members_[index];
    const Value& whole = *time_.node_of(member).output();
    const int axis = member.rule->axis;
    const Ring::Form form{with_rows(whole, axis, rows), axis, ring_order(whole, axis)};
    const Extent first = blocks_.first_row(member);
    return is_kept ? Ring(b_, form, first, timing_.rows_per_call[index], counters_)
                   : Ring(b_, form, first);
  }

  void declare(std::size_t index) {
    const Member& member = members_[index];
    const Node& node = time_.node_of(member);
    const Value& whole = *node.output();
    const RowRule& rule = *member.rule;
    blocks_.take_origins_from(node);
    if (member.ring > 0) blocks_[index].ring = ring_for(index, member.ring, member.is_read_later);
    if (rule.kind == Kind::source) {
      Value* chunk = b_.variable(Variable::Kind::input, with_rows(whole, rule.axis, timing_.chunk));
      memories_[index] = {chunk};
      std::ranges::find(graph_.inputs, &whole, &Port::value)->value = chunk;
    } else if (rule.kind == Kind::running_sum) {
      memories_[index] = {keep(with_rows(whole, rule.axis, 1), whole.name)};
    } else if (rule.kind == Kind::recurrence) {
      for (const auto& [input, output] : rule.call->carried)
        memories_[index].push_back(carried(node.inputs[input], node.outputs[output]->name));
    }
  }

  // A state variable that holds `initial` in the first call.
  Value* carried(Value* initial, const std::string& name) {
    Value* state = keep(*initial, name);
    const auto same = uniform_element(initial);
    if (same && std::ranges::count(same->bytes(), std::byte{}) == std::ssize(same->bytes()))
      return state;
    b_.control(Control::Kind::begin_if, 1 - min_of(call_, 1));
    b_.store(state, initial, Store::Effect::provisional);
    b_.control(Control::Kind::end);
    return state;
  }

  // Declares the ring that holds a head's window. It needs spare rows, since the last block may run
  // past the end of the stream. With --yield it needs one more: a cancelled call may be followed by
  // a flush that adds no row, and so reads the whole window of the call before.
  void declare(const Head& head) {
    const Member& source = members_[head.source];
    const std::int64_t spare = source.rows - (settings_.yields ? 0 : 1);
    blocks_.take_origins_from(time_.node_of(source));
    windows_.push_back(ring_for(head.source, round_up(head.window + spare, source.rows), true));
  }

  void declare_output(const Node& store, int source) {
    const Member& member = members_[source];
    Port& port = *std::ranges::find(graph_.outputs, store.inputs[0], &Port::value);
    b_.set_origin(nullptr, port.name);
    port.value = b_.variable(Variable::Kind::output, with_rows(*port.value, member.rule->axis,
                                                               timing_.rows_per_call[source]));
    port.row_axis = member.rule->axis;
    port.delay = member.lag;
    port.length = blocks_[source].height;
    outputs_.emplace(source, &port);
  }

  // The slice of an input or output chunk that corresponds to the member's current block.
  Value* part_of_chunk(Value* chunk, const Member& member) {
    return b_.slice(chunk, member.rule->axis, blocks_.row_in_call(member), member.rows);
  }

  void make_block(std::size_t index) {
    const Member& member = members_[index];
    const Node& node = time_.node_of(member);
    const Kind kind = member.rule->kind;
    if (node.operation->can_fail() && kind == Kind::aligned && member.lag > 0)
      cannot_stream(node, "it looks up indices that are delayed");
    blocks_.take_origins_from(node);
    blocks_.keep(index, kind == Kind::source        ? part_of_chunk(memories_[index][0], member)
                        : kind == Kind::recurrence  ? recur(index)
                        : kind == Kind::running_sum ? accumulate(index)
                                                    : blocks_.compute(index));
    const BlockBuilder::Made& made = blocks_[index];
    const Extent first = blocks_.first_row(member);
    for (std::size_t head = 0; head < windows_.size(); ++head) {
      if (time_.heads[head].source != static_cast<int>(index)) continue;
      b_.control(Control::Kind::begin_if, max_of(made.height - first, 0));
      windows_[head].write(b_, first, made.block);
      b_.control(Control::Kind::end);
    }
    for (auto [next, end] = outputs_.equal_range(index); next != end; ++next) {
      const Port& port = *next->second;
      const Constant zero =
          port.scale ? Constant::from(made.block->type, {}, std::vector{port.scale->zero_point})
                     : zero_of(*made.block);
      b_.set_origin(nullptr, port.name);
      b_.store(part_of_chunk(port.value, member),
               member.lag > 0 ? blocks_.without_overhang(index, made.block, zero) : made.block);
    }
  }

  // Updates a carried state: at once if another block follows in this call, and otherwise at the
  // commit.
  void update(Value* state, Value* value) {
    if (has_loop_) return b_.store(state, value);
    updates_.emplace_back(state, value);
  }

  // One block of a recurrent layer. Rows before the start or past the end of the stream are
  // skipped, so that they cannot affect its state.
  Value* recur(std::size_t index) {
    const Member& member = members_[index];
    const Node& node = time_.node_of(member);
    const RowRule& rule = *member.rule;
    const bool skips = member.lag > 0 || time_.has_final_state(member);
    const auto [skipped, valid_count] = blocks_.valid_rows(index);
    Extent count = member.rows;
    if (skips) {
      const auto valid = b_.new_position("true steps", {0, member.rows});
      b_.set_size(valid, valid_count);
      count = Extent(valid);
    }
    Values inputs = blocks_.operands(index);
    for (std::size_t input = 0; skips && input < inputs.size(); ++input) {
      if (rule.input_axes[input] >= 0)
        inputs[input] = b_.slice(inputs[input], rule.input_axes[input], skipped, count);
    }
    for (auto state = memories_[index].begin(); const auto& [input, output] : rule.call->carried)
      inputs[input] = *state++;
    std::vector<TensorType> types;
    for (const Value* output : node.outputs) types.push_back(*output);
    types.front().shape[rule.axis] = count;
    const Values results = blocks_.apply(index, inputs, types);
    for (const auto& [input, output] : rule.call->carried) {
      update(inputs[input], results[output]);
      if (!has_loop_) graph_.replace(node.outputs[output], results[output]);
      if (!node.outputs[output]->users.empty())
        final_states_.emplace_back(node.outputs[output], inputs[input]);
    }
    if (!skips) return results.front();
    Value* block =
        b_.variable(Variable::Kind::patched, with_rows(types.front(), rule.axis, member.rows));
    b_.store(block, b_.constant(zero_of(*block)));
    b_.store(b_.slice(block, rule.axis, skipped, count), results.front());
    return block;
  }

  Value* accumulate(std::size_t index) {
    const Member& member = members_[index];
    Value* terms = blocks_.operands(index).front();
    if (member.lag > 0) terms = blocks_.without_overhang(index, terms, zero_of(*terms));
    Value* total = memories_[index][0];
    Value* sums = b_.add(b_.add_node(member.rule->operation, {terms}, *terms), b_.load(total));
    update(total, b_.slice(sums, member.rule->axis, member.rows - 1, 1));
    return sums;
  }

  // Gives a head the latest steps, in place of the whole sequence.
  void connect_window(std::size_t index) {
    const Head& head = time_.heads[index];
    const Ring& ring = windows_[index];
    const Member& source = members_[head.source];
    const int axis = source.rule->axis;
    Node& node = *time_.nodes[head.node];
    const Extent end = min_of(blocks_.first_row(source) + timing_.rows_per_call[head.source],
                              blocks_[head.source].height);
    const RingRows latest = ring.rows(end - head.window, end);
    const Constant zero = zero_of(*node.inputs[head.input]);
    Builder b(graph_, node);
    if (const auto* slice = node.as<Slice>()) {
      const std::int64_t count = node.output()->shape[axis].constant();
      Value* rows = read_rows(b, ring.memory(), axis, latest, (count - 1) * slice->step + 1, zero);
      graph_.replace(node.output(), b.slice(rows, axis, 0, count, slice->step));
      return graph_.erase(node);
    }
    const bool is_window = ring.memory()->shape[axis] == head.window && ignores_order(node, axis);
    node.set_input(head.input, is_window
                                   ? ring.memory()
                                   : read_rows(b, ring.memory(), axis, latest, head.window, zero));
  }

  // Removes the symbol for the stream's length. Checks on it are dropped, since a stream takes any
  // length. Any other remaining use is refused.
  void remove_length_symbol() {
    for (Node* node : numbered(graph_)) {
      if (node->as<Check>() != nullptr && has_endless(*node)) graph_.erase(*node);
    }
    remove_dead_nodes(graph_);
    for (const Node& node : graph_.nodes) {
      if (!has_endless(node)) continue;
      // Blame the node that uses the size, rather than the Shape node that computes it.
      const Node* user = &node;
      while (!user->outputs.empty() && user->output()->sizes && !user->output()->users.empty())
        user = user->output()->users.front();
      cannot_stream(*user, depends_on_length(
                               *std::ranges::find_if(graph_.symbols, &Symbol::is_endless)->get()));
    }
    std::erase_if(graph_.symbols, [](const auto& symbol) { return symbol->is_endless; });
  }

  static std::string depends_on_length(const Symbol& length) {
    return fmt::format(
        "it depends on the length {0}, which a stream does not know. If it is to work as for one "
        "length, give that with --dim {0}=N",
        length.name);
  }

  void commit() {
    Builder last(graph_);
    for (const auto& [state, value] : updates_) last.store(state, value);
    counters_.commit(last);
    if (settings_.max_chunk > 0) last.control(Control::Kind::end);
  }

  Graph& graph_;
  const TimeAxis& time_;
  const StreamTiming& timing_;
  const Settings& settings_;
  const Timetable& members_;
  bool has_loop_;
  BlockBuilder blocks_;
  Builder& b_;

  Counters counters_;
  Extent call_;
  std::map<std::size_t, Values> memories_;  // by member: its input chunk, or its carried states
  std::vector<Ring> windows_;               // by head
  std::multimap<std::size_t, const Port*> outputs_;      // by member
  std::vector<std::pair<Value*, Value*>> final_states_;  // each with the state that holds it
  std::vector<std::pair<Value*, Value*>> updates_;
};

}  // namespace

std::vector<StreamedLayer> build_stream(Graph& graph, const TimeAxis& time,
                                        const StreamTiming& timing, const Settings& settings) {
  return StreamBuilder(graph, time, timing, settings).build();
}

}  // namespace etch::importer
