// Inserts the boundary steps into a graph, and works out which memory a failed call has to restore.
#include "plan/boundary.hpp"

#include <algorithm>

#include "lower/builder.hpp"

namespace etch::importer {
namespace {

using Kind = Span::Kind;

template <class Operation>
void add(Builder& b, Operation operation, Values inputs = {}) {
  b.set_origin(nullptr, "");
  b.add_statement(std::move(operation), std::move(inputs));
}

Extent bytes_of(const Value* tensor) { return tensor->count() * size_of(tensor->type); }

std::int64_t lines_of(const Port& port) {
  return product_of(port.value->shape, 0, port.row_axis).constant();
}

bool is_layer(const Plan& plan, const Node& node) {
  const Role role = node.operation->role();
  if (node.outputs.empty()) return node.as<Store>() != nullptr;
  return role != Role::view && role != Role::variable && !plan[node.output()].fused;
}

// Tracks which blocks are open during a pass over the nodes.
class Nesting {
 public:
  // Advances past `node`. If it ends a block, returns the Control that opened that block.
  const Control* pass(const Node& node) {
    const auto* control = node.as<Control>();
    if (control == nullptr || control->depth_change() == 0) return nullptr;
    if (control->opens()) open_.push_back(control);
    if (control->opens()) return nullptr;
    const Control* closed = open_.back();
    open_.pop_back();
    return closed;
  }
  [[nodiscard]] bool is_in(Control::Kind kind) const {
    return std::ranges::count(open_, kind, &Control::kind) > 0;
  }
  [[nodiscard]] const std::vector<const Control*>& open() const { return open_; }

 private:
  std::vector<const Control*> open_;
};

class BoundaryBuilder {
 public:
  BoundaryBuilder(Graph& graph, const Settings& settings, const Plan& plan)
      : graph_(graph), settings_(settings), plan_(plan), first_(graph, graph.nodes.front()) {
    for (const Port& port : graph.inputs) {
      // Leave out a --by-rows input, unless this is the scheduler's baseline plan, where it is
      // whole.
      if (port.name != settings.by_rows || port.value->producer != nullptr)
        inputs_.push_back(&port);
    }
    for (const Port& port : graph.outputs) outputs_.push_back(&port);
    for (Node& node : graph.nodes) {
      const auto* control = node.as<Control>();
      if (control != nullptr && control->kind == Control::Kind::begin_chunks) chunk_loop_ = &node;
    }
  }

  void build() {
    if (settings_.yields) add_yields();
    const std::vector<Span> at_risk = memory_at_risk();
    take_sizes();
    if (graph_.has_weights_file) add(first_, CheckWeights());
    check_overlaps();

    Builder before_layers = chunk_loop_ != nullptr ? Builder(graph_, *chunk_loop_) : first_;
    Values saved;
    for (const Span& span : at_risk) {
      before_layers.set_origin(nullptr, span.tensor->name + " before the call");
      saved.push_back(before_layers.add_node(Save(span), {}, {DType::uint8, {span.bytes.bound()}}));
    }
    Builder last(graph_);
    if (chunk_loop_ != nullptr) {
      copy_ports(Builder(graph_, *std::next(chunk_loop_->position)), inputs_);
      copy_ports(Builder(graph_, graph_.nodes.back()), outputs_);
    } else if (settings_.io_in_arena) {
      copy_ports(first_, inputs_);
      copy_ports(last, outputs_);
    }
    for (const Port* port : outputs_) {
      if (!port->value->is_static()) add(last, ReportShape(), {port->value});
    }
    if (!saved.empty()) add(last, Undo(), saved);
  }

 private:
  using Ports = std::vector<const Port*>;

  [[nodiscard]] bool is_input(const Port* port) const {
    return std::ranges::count(inputs_, port) > 0;
  }
  [[nodiscard]] bool is_cut(const Port* port) const {
    return chunk_loop_ != nullptr && port->row_axis >= 0;
  }
  [[nodiscard]] const Control& each_chunk() const { return *chunk_loop_->as<Control>(); }

  // On entry an output's size is not known yet, so it counts at its bound.
  [[nodiscard]] Span argument(const Port* port) const {
    const Extent bytes = is_input(port) ? bytes_of(port->value) : port->value->bytes();
    return {Kind::argument, port->value, is_cut(port) ? bytes * each_chunk().condition : bytes};
  }
  [[nodiscard]] std::vector<Span> arguments(const Ports& ports) const {
    std::vector<Span> spans;
    for (const Port* port : ports) spans.push_back(argument(port));
    return spans;
  }
  [[nodiscard]] std::vector<Span> arena() const {
    std::vector<Span> regions;
    for (int region = 0; region < std::max<int>(std::ssize(settings_.memories), 1); ++region)
      regions.push_back({.kind = Kind::arena, .region = region});
    return regions;
  }
  // Whether the output may be written over the input, chunk by chunk.
  [[nodiscard]] bool may_replace(const Port* output, const Port* input) const {
    return is_cut(output) && is_cut(input) && lines_of(*output) == lines_of(*input) &&
           output->value->bytes() == input->value->bytes();
  }

  // Adds a yield after every layer until the state starts to be committed. A yield can cancel the
  // call, and a commit must not be interrupted.
  void add_yields() {
    Nesting nesting;
    for (auto next = graph_.nodes.begin(); next != graph_.nodes.end();) {
      const Node& node = *next++;
      nesting.pass(node);
      if (!nesting.is_in(Control::Kind::begin_chain) &&
          !std::ranges::all_of(writes_to_state(plan_, node), &StateWrite::is_provisional))
        return;
      if (!is_layer(plan_, node)) continue;
      Builder after = next == graph_.nodes.end() ? Builder(graph_) : Builder(graph_, *next);
      add(after, Yield());
    }
  }

  // The memory that may already have changed when the call fails, and so needs a backup. Most calls
  // change nothing before they commit, but a stream that computes several blocks or chunks in one
  // call advances its rings as it goes.
  [[nodiscard]] std::vector<Span> memory_at_risk() const {
    Nesting nesting;
    std::vector<const Value*> changed;
    std::size_t at_risk = 0;  // how many of `changed` precede a possible failure
    std::set<const Control*> may_fail;
    for (const Node& node : graph_.nodes) {
      const Control* closed = nesting.pass(node);
      if (node.operation->can_fail()) may_fail.insert(nesting.open().begin(), nesting.open().end());
      if (node.operation->can_fail() || (may_fail.contains(closed) && closed->repeats()))
        at_risk = changed.size();
      const bool repeats = std::ranges::any_of(nesting.open(), &Control::repeats);
      for (const auto& [variable, is_provisional] : writes_to_state(plan_, node)) {
        if ((repeats || !is_provisional) && std::ranges::count(changed, variable) == 0)
          changed.push_back(variable);
      }
    }
    std::vector<Span> spans;
    for (const Value* variable : std::span(changed).first(at_risk))
      spans.push_back({Kind::buffer, variable, variable->bytes()});
    // A failed call has to be repeatable, so an input that is overwritten in place is saved too.
    for (const Port* output : outputs_) {
      const auto replaces = [&](const Port* input) { return may_replace(output, input); };
      if (at_risk > 0 && std::ranges::any_of(inputs_, replaces)) spans.push_back(argument(output));
    }
    return spans;
  }

  void take_sizes() {
    for (const auto& symbol : graph_.given_sizes)
      add(first_, TakeSize(symbol, range_rule(*symbol)));
    if (!graph_.stream) return;
    const Stream& stream = *graph_.stream;
    add(first_, TakeSize(stream.steps, range_rule(*stream.steps)));
    if (stream.chunks != nullptr)
      add(first_, TakeSize(stream.chunks, fmt::format("steps must be a multiple of {} up to {}",
                                                      stream.chunk, settings_.max_chunk)));
  }

  void keep_apart(std::vector<Span> written, const std::vector<Span>& read, std::string rule) {
    const std::size_t count = written.size();
    written.insert(written.end(), read.begin(), read.end());
    if (count > 0 && written.size() > 1)
      add(first_, CheckApart(std::move(written), count, std::move(rule)));
  }

  void check_overlaps() {
    std::vector<Span> written(graph_.states.empty() ? 0 : 1, Span{Kind::state});
    std::vector<Span> read;
    // With --io-in-arena, the caller's tensors are only copied, so they may overlap the arena.
    std::vector<Span>& others = settings_.io_in_arena ? read : written;
    std::ranges::copy(arena(), std::back_inserter(others));
    std::ranges::copy(arguments(outputs_), std::back_inserter(others));
    std::ranges::copy(arguments(inputs_), std::back_inserter(read));
    keep_apart(written, read, "the arena, the state or an output overlaps another tensor");
    if (!settings_.io_in_arena) return;
    const bool copies_several = inputs_.size() > 1 || outputs_.size() > 1;
    if (chunk_loop_ != nullptr) {
      first_.control(Control::Kind::begin_if, Extent(graph_.stream->chunks));
      check_overlaps_of_chunks();
      if (copies_several) first_.control(Control::Kind::begin_else);
    }
    check_moves(inputs_);
    check_moves(outputs_);
    if (chunk_loop_ != nullptr) first_.control(Control::Kind::end);
  }

  void check_moves(const Ports& ports) {
    std::vector<Move> moves;
    for (const Port* port : ports) {
      const Span given = argument(port);
      const Span place{Kind::buffer, port->value, given.bytes};
      moves.push_back(is_input(port) ? Move{place, given} : Move{given, place});
    }
    if (moves.size() > 1) add(first_, CheckMoves(std::move(moves)));
  }

  // In `run_steps`, later chunks are read after earlier ones have been computed and written.
  void check_overlaps_of_chunks() {
    std::vector<Span> tensors = arguments(inputs_);
    std::ranges::copy(arguments(outputs_), std::back_inserter(tensors));
    keep_apart(arena(), tensors, "a tensor overlaps the arena");
    keep_apart(arguments(outputs_), {}, "an output overlaps another");
    for (const Port* output : outputs_) {
      for (const Port* input : inputs_) {
        CheckApart check({argument(output), argument(input)}, 1, "an output overlaps an input");
        check.may_coincide = may_replace(output, input);
        add(first_, check);
      }
    }
  }

  void copy_ports(Builder b, const Ports& ports) {
    for (const Port* port : ports) {
      std::optional<CopyPort::Cut> cut;
      if (is_cut(port)) cut = {lines_of(*port), each_chunk().condition, Extent(each_chunk().tick)};
      add(b, CopyPort(is_input(port), cut), {port->value});
    }
  }

  Graph& graph_;
  const Settings& settings_;
  const Plan& plan_;
  Builder first_;  // inserts before all of the model's own nodes
  Ports inputs_;   // except one that is delivered by rows
  Ports outputs_;
  Node* chunk_loop_ = nullptr;  // its end is the last node
};

}  // namespace

std::vector<StateWrite> writes_to_state(const Plan& plan, const Node& node) {
  if (node.as<StoreCounter>() != nullptr) return {{node.inputs[0], false}};
  if (!is_layer(plan, node)) return {};
  const Store* store = node.as<Store>();
  std::vector<StateWrite> writes;
  for (const Value* target : store != nullptr ? Values{node.inputs[0]} : node.outputs) {
    const Value* owner = plan.owner(target);
    const Variable* variable = made_by<Variable>(owner);
    if (variable == nullptr || !variable->is_kept()) continue;
    writes.push_back(
        {owner, variable->kind == Variable::Kind::kept_ring ||
                    (store != nullptr && store->effect == Store::Effect::provisional)});
  }
  return writes;
}

void add_boundary(Graph& graph, const Settings& settings, Plan& plan) {
  BoundaryBuilder(graph, settings, plan).build();
  plan.placements.resize(graph.values.size());
}

}  // namespace etch::importer
