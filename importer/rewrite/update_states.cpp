// Lowering copies each state into the arena and back. These rewrites update it in place instead.
// Until the last nodes of a call they write only to parts of it that no call reads again, so a call
// that fails still leaves the state unchanged.
#include <algorithm>

#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "lower/state.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

// A state that is read once at the start, and written once at the end.
struct Update {
  Node* load;
  Node* store;

  [[nodiscard]] Value* variable() const { return beneath_views(load->inputs[0]); }
};

std::vector<Update> updates_of(Graph& graph) {
  std::map<Value*, Node*> loads;
  std::vector<Update> updates;
  for (Node& node : graph.nodes) {
    if (node.inputs.empty()) continue;
    Value* variable = beneath_views(node.inputs[0]);
    if (!is_variable(variable, Variable::Kind::state)) continue;
    if (node.as<Load>() != nullptr) loads[variable] = &node;
    if (node.as<Store>() != nullptr && loads.contains(variable))
      updates.push_back({loads[variable], &node});
  }
  return updates;
}

// If a float state is quantised when read and dequantised when written, store the integers instead.
void keep_as_integers(Graph& graph, const Update& update) {
  Node* quantise = update.load->output()->sole_user();
  Value* variable = update.variable();
  if (quantise == nullptr || quantise->as<Quantise>() == nullptr ||
      variable != update.load->inputs[0])
    return;
  Value* next = update.store->inputs[1];
  if (made_by<Dequantise>(next) == nullptr) return;
  const TensorType bytes = *quantise->output();
  if (!bytes.quantisation->is_per_tensor()) return;
  const std::int64_t zero_point = bytes.quantisation->zero_points.front();
  variable->type = update.load->output()->type = bytes.type;
  Builder first(graph, *quantise);
  Value* held = update.load->output();
  quantise->set_inputs({});
  graph.replace(quantise->output(),
                first.typed(about_zero_point(first, held, zero_point), bytes.quantisation));
  graph.erase(*quantise);
  Builder last(graph, *next->producer);
  Value* source = next->producer->inputs[0];
  if (source->type != bytes.type || !same_quantisation(source->quantisation, bytes.quantisation)) {
    Builder later(graph, *std::next(next->producer->position));
    return update.store->set_input(
        1, about_zero_point(later, later.add_node(Quantise{}, {next}, bytes), zero_point));
  }
  update.store->set_input(1, about_zero_point(last, source, zero_point));
}

// What is stored, without the XOR by a zero point, and that zero point.
std::pair<Value*, std::optional<double>> undo_zero_point(Value* value) {
  const auto [constant, rest] = split_operands(mapped_by(value, Fn::bitwise_xor), is_number);
  if (constant == nullptr) return {value, {}};
  return {rest, current_number_in(constant)};
}

// The node that appends new rows to the state's value, if that is all that reads it.
Node* appender_of(const Update& update, std::optional<double> zero_point) {
  Value* held = update.load->output();
  Node* user = held->sole_user();
  if (zero_point) {
    if (user == nullptr || user->outputs.empty() ||
        undo_zero_point(user->output()) != std::pair(held, zero_point))
      return nullptr;
    held = user->output();
  }
  while (held->sole_user() != nullptr && held->sole_user()->as<Reinterpret>() != nullptr)
    held = held->sole_user()->output();
  user = held->sole_user();
  const bool appends = user != nullptr && user->as<Concat>() != nullptr &&
                       user->inputs.size() == 2 && user->inputs[0] == held;
  // Outside any block, since it has to run once in every call.
  int depth = 0;
  for (auto node = update.load->position; appends && node != user->position; ++node) {
    if (const auto* control = node->as<Control>()) depth += control->depth_change();
  }
  return appends && depth == 0 ? user : nullptr;
}

// Erases the state's store and load, and the nodes that only served them.
void retire(Graph& graph, const Update& update) {
  Value* stored = update.store->inputs[1];
  Value* destination = update.store->inputs[0];
  graph.erase(*update.store);
  prune(graph, stored);
  prune(graph, destination);
  graph.erase(*update.load);
}

// A cache that grows is only appended to.
bool append_in_place(Graph& graph, const Update& update) {
  Node* concat = appender_of(update, {});
  const Slice* grown = made_by<Slice>(update.store->inputs[0]);
  if (concat == nullptr || grown == nullptr || concat->as<Concat>()->axis != grown->axis ||
      beneath_reinterprets(update.store->inputs[1]) != concat->output())
    return false;
  Builder b(graph, *concat);
  const int axis = grown->axis;
  Value* added = concat->inputs[1];
  b.store(b.slice(update.variable(), axis, concat->inputs[0]->shape[axis], added->shape[axis]),
          added, Store::Effect::provisional);
  graph.replace(concat->output(),
                b.typed(b.add_node(*grown, {update.variable()}, *concat->output()),
                        concat->output()->quantisation));
  prune(graph, concat->output());
  retire(graph, update);
  return true;
}

// A depthwise convolution that covers its whole input makes one dot product for each channel. Its
// kernel is made for many outputs, and would spend most of its time on setting up each row.
void sum_whole_window(Graph& graph, Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr || conv->window.rank != 1 || node.inputs[0]->type != DType::float32) return;
  Value* image = node.inputs[0];
  Value* filters = node.inputs[1];
  if (filters->fixed() == nullptr || filters->packing != nullptr || filters->type != image->type ||
      filters->shape != Shape{image->shape[1], 1, image->shape[2]} || is_padded(conv->window) ||
      conv->window.axis[0].dilation != 1)
    return;
  Builder b(graph, node);
  graph.replace(node.output(),
                b.reduce(Reduction::sum, b.multiply(image, b.squeeze(filters, {1})), {2}));
  graph.erase(node);
}

// Turns a sliding-window cache, which drops as many rows as it gains, into a ring buffer.
bool turn_into_ring(Graph& graph, const Update& update) {
  const auto [stored, zero_point] = undo_zero_point(update.store->inputs[1]);
  Node* concat = appender_of(update, zero_point);
  const Value* kept = beneath_reinterprets(stored);
  const Slice* latest = made_by<Slice>(kept);
  if (concat == nullptr || latest == nullptr || kept->producer->inputs[0] != concat->output() ||
      !concat->output()->is_static() || update.variable() != update.load->inputs[0])
    return false;
  Value* whole = concat->output();
  const int axis = concat->as<Concat>()->axis;
  const std::int64_t added = concat->inputs[1]->shape[axis].constant();
  const std::int64_t height = whole->shape[axis].constant();
  if (latest->axis != axis || latest->step != 1 || latest->start != added || added == 0)
    return false;
  for (Node* user : std::vector(whole->users)) sum_whole_window(graph, *user);
  const auto reads_rings = [&](const Node* user) {
    const Conv* conv = user->as<Conv>();
    return conv != nullptr && conv->reads_rings(*whole, axis) && user->inputs[0] == whole &&
           user->inputs[1] != whole;
  };

  // Set the ring up at the start of the call, since the layer that computes the new rows may write
  // them directly into it.
  Builder first(graph, *update.load);
  Builder b(graph, *concat);
  for (Builder* each : {&first, &b}) each->set_origins(concat->origins, update.variable()->name);
  const bool is_image = std::ranges::any_of(whole->users, reads_rings);
  const Ring::Form form{
      with_rows(*whole, axis, round_up(height, added)), axis,
      is_image ? std::optional(channels_last_order::of(whole->rank())) : std::nullopt};
  std::erase_if(graph.states, [&](const Port& state) { return state.value == update.variable(); });
  Counters counters;
  const Ring ring(first, form, height - added, added, counters);
  if (zero_point) {
    first.control(Control::Kind::begin_if, 1 - counters.calls_up_to(first, 1));
    first.store(ring.memory(), first.scalar(whole->type, *zero_point));
    first.control(Control::Kind::end);
  }
  ring.write(b, height - added, concat->inputs[1]);
  const RingRows rows = ring.rows(0, height);
  for (Node* user : std::vector(whole->users)) {
    if (!reads_rings(user)) continue;
    const auto conv = std::make_shared<Conv>(*user->as<Conv>());
    conv->rows = rows;
    user->operation = conv;
    user->set_input(0, ring.memory());
  }
  graph.replace(whole, read_rows(b, ring.memory(), axis, rows, height, {whole->type, {}}));
  prune(graph, whole);
  Builder last(graph, *update.store);
  counters.commit(last);
  Node& declaration = *update.variable()->producer;
  retire(graph, update);
  graph.erase(declaration);
  return true;
}

// Whether the expression of `value`, once fused into a store, may read elements of `held` that the
// store has already overwritten. It cannot if `keeps_places`: each element affects only its own
// position.
bool reads_late(const Value* value, const Value* held, bool keeps_places) {
  if (value == held) return !keeps_places;
  if (value->producer == nullptr) return false;
  const Role role = value->producer->operation->role();
  if (role != Role::view &&
      (value->sole_user() == nullptr || (role != Role::elementwise && role != Role::producer)))
    return false;
  const bool moves = role != Role::elementwise && made_by<Reinterpret>(value) == nullptr;
  return std::ranges::any_of(value->producer->inputs, [&](const Value* input) {
    return reads_late(input, held, keeps_places && !moves && input->shape == value->shape);
  });
}

}  // namespace

void shrink_states(Graph& graph) {
  split_states(graph);
  const std::vector<Update> updates = updates_of(graph);
  for (const Update& update : updates) {
    Value* stored = update.store->inputs[1];
    keep_as_integers(graph, update);
    prune(graph, stored);
    if (!append_in_place(graph, update)) turn_into_ring(graph, update);
  }
  if (updates.empty()) return;
  remove_dead_nodes(graph);
  renumber_regions(graph);
}

void read_states_in_place(Graph& graph) {
  const std::vector<Update> updates = updates_of(graph);
  for (const Update& update : updates) {
    Value* held = update.load->output();
    bool is_needed = false;
    for (auto node = update.store->position; node != graph.nodes.end(); ++node) {
      const bool is_own =
          node == update.store->position && node->inputs[0] == update.load->inputs[0];
      is_needed = is_needed || std::ranges::any_of(node->inputs, [&](const Value* input) {
                    return reads_late(input, held, is_own);
                  });
    }
    if (is_needed) continue;
    Value* in_place = update.load->inputs[0];
    if (held->quantisation != nullptr)
      in_place = Builder(graph, *update.load).typed(in_place, held->quantisation);
    graph.replace(held, in_place);
    graph.erase(*update.load);
  }
}

}  // namespace etch::importer
