#include "schedule/candidates.hpp"

#include "graph/packing.hpp"
#include "graph/views.hpp"
#include "schedule/block_builder.hpp"
#include "schedule/total.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

constexpr int most_cuts_in_chain = 96;
// In instructions: to start a statement, and to pass a stage that is not due.
constexpr double statement_work = 110;
constexpr double idle_work = 8;

// The axis along which a layer's rows lie if nothing says otherwise.
std::optional<RowRule> natural_rule(const Node& node) {
  if (const auto* layer = node.as<WindowLayer>()) {
    std::optional<RowRule> rule = rule_for_result(node, layer->window.rank > 0 ? 2 : 0);
    return rule || layer->window.rank < 2 ? rule : rule_for_result(node, 3);
  }
  return node.as<MatMul>() != nullptr ? rule_for_result(node, node.output()->rank() - 2)
                                      : std::nullopt;
}

}  // namespace

Candidates::Candidates(Graph& graph, const Settings& settings)
    : settings_(settings),
      nodes_(numbered(graph)),
      producers_(graph.values.size(), -1),
      sites_(nodes_.size()) {
  graph.copy_to(planned_);
  plain_ = make_plan(planned_, settings);
  for (const Port& port : graph.inputs) {
    if (port.row_axis < 0) continue;
    source_ = static_cast<int>(std::distance(graph.nodes.begin(), port.value->producer->position));
    sites_[source_].rule = RowRule{Kind::source, port.row_axis, {}};
  }
  survey();
  choose_rules();
  find_cuts();

  const Integers live = plain_.live_bytes();
  Integers plain_bytes;
  for (int cut = 0; cut < last_cut(); ++cut) {
    const auto steps =
        std::span(live).subspan(cuts_[cut].step, cuts_[cut + 1].step - cuts_[cut].step);
    plain_bytes.push_back(steps.empty() ? 0 : std::ranges::max(steps));
  }
  const bool tries_all = settings.schedule == Schedule::chained;
  const std::int64_t worthwhile = tries_all ? 0 : std::ranges::max(live) / 64;
  for (int cut = 0; cut < last_cut(); ++cut) {
    const bool holds_source = cuts_[cut].node <= source_ && source_ < cuts_[cut + 1].node;
    if (!holds_source) all_.push_back({cut, cut + 1, 0, plain_bytes[cut], 0});
    add_chains_from(cut, plain_bytes, worthwhile);
  }
}

void Candidates::survey() {
  std::vector<std::int64_t> scratch(planned_.values.size());
  for (const Step& step : plain_.steps) {
    if (step.scratch >= 0 && !step.leader().outputs.empty())
      scratch[step.leader().output()->id] = plain_.buffers[step.scratch].bytes;
  }
  const simd::description& core = *settings_.target.backend;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    const Node& node = *nodes_[index];
    for (const Value* input : node.inputs) {
      if (producers_[input->id] >= 0) sites_[producers_[input->id]].last_user = index;
    }
    for (const Value* output : node.outputs) producers_[output->id] = index;
    if (node.outputs.empty()) continue;
    Site& site = sites_[index];
    const Value* result = twin(node.output());
    site.bytes = result->bytes();
    site.scratch = scratch[result->id];
    site.is_fused = plain_[result].fused;
    const Role role = node.operation->role();
    site.copies = role == Role::view && result->producer != nullptr &&
                  result->producer->inputs[0]->id >= std::ssize(producers_) &&
                  made_by<Variable>(result->producer->inputs[0]) == nullptr;
    if (role == Role::variable || (role == Role::view && !site.copies)) continue;
    const bool on_bytes = !node.inputs.empty() && size_of(node.inputs[0]->type) == 1;
    const double speed = on_bytes ? core.byte_speed : core.float_speed;
    site.products = static_cast<double>(node.operation->multiply_accumulates(node)) / speed;
    site.work =
        site.products + static_cast<double>(result->count().bound()) * (on_bytes ? 14 : 3) / speed;
    plain_work_ += site.work;
  }
}

// Rows run on from the layers that have an axis of their own, and then back from them.
void Candidates::choose_rules() {
  const auto usable = [](const Node& node, std::optional<RowRule> rule) {
    const bool stands_alone =
        node.outputs.size() == 1 && !node.operation->can_fail() && !node.operation->has_effects();
    return rule && stands_alone && !rule->has_memory() ? rule : std::nullopt;
  };
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const Node& node = *nodes_[index];
    std::optional<RowRule>& rule = sites_[index].rule;
    if (!rule) rule = usable(node, natural_rule(node));
    for (int input = 0; !rule && input < std::ssize(node.inputs); ++input) {
      const int source = producers_[node.inputs[input]->id];
      if (source < 0 || !sites_[source].rule || sites_[source].rule->kind == Kind::total) continue;
      const int axis = sites_[source].rule->axis;
      rule = usable(node, rule_for_input(node, input, axis));
      if (!rule && Total::of(node, axis)) rule = Total::rule(axis);
    }
  }
  for (int index = static_cast<int>(nodes_.size()) - 1; index >= 0; --index) {
    const std::optional<RowRule>& rule = sites_[index].rule;
    for (std::size_t input = 0; rule && input < rule->input_axes.size(); ++input) {
      const int source = producers_[nodes_[index]->inputs[input]->id];
      const auto axis = static_cast<int>(rule->input_axes[input]);
      if (source >= 0 && !sites_[source].rule && axis >= 0)
        sites_[source].rule = usable(*nodes_[source], rule_for_result(*nodes_[source], axis));
    }
  }
}

void Candidates::find_cuts() {
  // The planner adds nodes and takes some out, but keeps the order of the rest.
  Integers steps_by(nodes_.size());
  for (int step = 0; step < std::ssize(plain_.steps); ++step) {
    const Node& root = plain_.steps[step].root();
    const Value* known = root.as<Store>() != nullptr ? root.inputs[1]
                         : root.outputs.empty()      ? nullptr
                                                     : root.output();
    if (known != nullptr && known->id < std::ssize(producers_) && producers_[known->id] >= 0 &&
        (root.as<Store>() == nullptr || plain_[known].fused))
      steps_by[producers_[known->id]] = step + 1;
  }
  int step = 0;
  int spanned = -1;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    if (index > spanned) cuts_.push_back({index, step});
    step = std::max(step, static_cast<int>(steps_by[index]));
    const int user = sites_[index].last_user;
    if (sites_[index].is_fused && !nodes_[user]->outputs.empty() &&
        nodes_[user]->as<Concat>() == nullptr)
      spanned = std::max(spanned, user);
  }
  cuts_.push_back({static_cast<int>(nodes_.size()), static_cast<int>(plain_.steps.size())});
}

bool Candidates::extend(Timetable& members, std::vector<int>& member_of, int first,
                        int index) const {
  const Node& node = *nodes_[index];
  const Site& site = sites_[index];
  std::vector<int> sources;
  for (const Value* input : node.inputs) {
    const int producer = producers_[input->id];
    sources.push_back(producer < first ? -1 : member_of[producer - first]);
  }
  const bool follows = std::ranges::any_of(sources, [](int source) { return source >= 0; });
  const Role role = node.operation->role();
  const bool is_free =
      role == Role::view ? !site.copies : role == Role::variable && index != source_;
  // Work that does not depend on the chain, and is no part of it, would need room of its own.
  if (!follows &&
      (is_free || (!site.rule && site.bytes <= 1024 && !node.outputs.empty() &&
                   !node.operation->has_effects() && node.operation->defines().empty()))) {
    member_of.push_back(-1);
    return true;
  }
  if (!site.rule) return false;
  for (std::size_t input = 0; input < sources.size(); ++input) {
    if (sources[input] < 0) continue;
    const RowRule& theirs = *members[sources[input]].rule;
    if (theirs.axis != site.rule->input_axes[input] || theirs.kind == Kind::total) return false;
  }
  const bool is_total = site.rule->kind == Kind::total;
  if (is_total && !follows) return false;
  const Extent& height = (is_total ? node.inputs[0] : node.output())->shape[site.rule->axis];
  member_of.push_back(static_cast<int>(members.size()));
  members.push_back({index, &*site.rule, height.bound(), std::move(sources), height.is_constant()});
  return true;
}

Integers Candidates::block_sizes(const Timetable& members) const {
  if (settings_.schedule == Schedule::chained)
    return {1 + (members.front().node + std::ssize(members)) % 3};
  // Of the narrowest layer that multiplies.
  std::int64_t width = std::numeric_limits<std::int64_t>::max();
  for (const Member& member : members) {
    const Node& node = *nodes_[member.node];
    if (node.operation->role() != Role::producer || member.rule->kind == Kind::total) continue;
    const Shape& shape = node.output()->shape;
    const std::int64_t pixels = node.as<MatMul>() != nullptr
                                    ? shape[shape.size() - 2].bound()
                                    : node.output()->count().bound() / shape[1].bound();
    width = std::min(width, std::max<std::int64_t>(pixels / member.height, 1));
  }
  if (width == std::numeric_limits<std::int64_t>::max()) width = 1;
  Integers sizes;
  for (const std::int64_t pixels :
       settings_.target.backend->has_caches ? Integers{48, 192, 768} : Integers{1, 12, 48}) {
    // One that divides the result's rows spares a copy of them.
    const std::int64_t least = ceil_div(pixels, width);
    std::int64_t rows = least;
    while (rows <= least * 3 / 2 && members.back().height % rows != 0) ++rows;
    if (rows > least * 3 / 2) rows = least;
    if (sizes.empty() || sizes.back() != rows) sizes.push_back(rows);
  }
  return sizes;
}

void Candidates::add_chains_from(int cut, const Integers& plain_bytes, std::int64_t worthwhile) {
  const int first = cuts_[cut].node;
  Timetable members;
  std::vector<int> member_of;
  std::optional<std::vector<const Buffer*>> held;
  std::int64_t plain_peak = 0;
  for (int to = cut + 1; to < last_cut() && to <= cut + most_cuts_in_chain; ++to) {
    for (int index = cuts_[to - 1].node; index < cuts_[to].node; ++index) {
      if (!extend(members, member_of, first, index)) return;
    }
    plain_peak = std::max(plain_peak, plain_bytes[to - 1]);
    if (members.empty()) return;
    const bool has_source = first <= source_ && source_ < cuts_[to].node;
    if (members.back().node + 1 != cuts_[to].node || (plain_peak < worthwhile && !has_source))
      continue;
    if (!held) {
      held.emplace();
      for (const Buffer& buffer : plain_.buffers) {
        const bool is_source = source_ >= 0 && buffer.value == twin(nodes_[source_]->output());
        if (buffer.space == Buffer::Space::arena && buffer.first < cuts_[cut].step &&
            buffer.last >= cuts_[cut].step && !is_source)
          held->push_back(&buffer);
      }
    }
    for (Member& member : members) member.is_exit = sites_[member.node].last_user >= cuts_[to].node;
    for (const std::int64_t rows : block_sizes(members)) {
      if (!pace_chain(members, rows)) return;
      const Candidate chain = estimate(members, {cut, to, rows, 0, 0}, *held);
      if (chain.bytes < plain_peak || has_source || worthwhile == 0) all_.push_back(chain);
    }
  }
}

dims Candidates::order_of(const Member& member) const {
  const Value* value = twin(nodes_[member.node]->output());
  // A concatenation has become a variable, which its users read.
  if (value->producer == nullptr && sites_[member.node].last_user >= 0) {
    const Node& user = *nodes_[sites_[member.node].last_user];
    const auto index =
        std::ranges::find(user.inputs, nodes_[member.node]->output()) - user.inputs.begin();
    if (!user.outputs.empty() && twin(user.output())->producer != nullptr)
      value = twin(user.output())->producer->inputs[index];
  }
  const layout& strides = plain_[value].strides;
  const int rank = nodes_[member.node]->output()->rank();
  if (member.rule->kind == Kind::source)
    return member.rule->axis == 2 ? channels_last_order::of(rank) : row_major_order::of(rank);
  return strides.strides.rank == rank ? order_like(strides, rank) : row_major_order::of(rank);
}

Candidate Candidates::estimate(const Timetable& members, Candidate chain,
                               const std::vector<const Buffer*>& held) const {
  const simd::description& core = *settings_.target.backend;
  const double copied_per_instruction = 2 * std::max(core.byte_speed, 1.0F);
  // A copy whose sizes or strides are not those of a plain block.
  const auto staging_work = [&](const TensorType& value) {
    return static_cast<double>(value.count().bound()) * (core.has_caches ? 0.5 : 6);
  };
  const auto row_bytes = [&](const Member& member) {
    return sites_[member.node].bytes / member.height;
  };
  const auto block_bytes = [&](const Member& member) {
    const bool is_view =
        nodes_[member.node]->operation->role() == Role::view && !sites_[member.node].copies;
    return member.ring > 0 || member.is_exit || is_view || sites_[member.node].is_fused
               ? 0
               : row_bytes(member) * member.rows;
  };
  std::int64_t passing = 0;
  std::int64_t largest_exit = 0;
  std::int64_t ticks = 0;
  for (const Member& member : members) {
    const Site& site = sites_[member.node];
    const Node& node = *nodes_[member.node];
    const auto blocks = static_cast<double>(member.blocks);
    const Reading reading(member);
    std::int64_t own = block_bytes(member) + site.scratch;
    for (std::size_t input = 0; input < member.sources.size(); ++input) {
      if (member.rule->input_axes[input] < 0) continue;
      if (member.sources[input] >= 0) own += block_bytes(members[member.sources[input]]);
      const bool overhangs = !member.is_static || member.height % member.rows != 0;
      if (member.sources[input] < 0 && overhangs && !member.rule->reads_rings) {
        chain.added_work += blocks * static_cast<double>(reading.count) * statement_work +
                            staging_work(*node.inputs[input]);
      }
      if (member.rule->kind != Kind::window) continue;
      const Value& operand = *node.inputs[input];
      const std::int64_t input_row =
          operand.bytes() / operand.shape[member.rule->input_axes[input]].bound();
      if (!member.rule->reads_rings) own += reading.count * input_row;
      const std::int64_t again = std::min(reading.count, member.rows * member.rule->along().size) -
                                 (member.rule->reads_rings ? reading.advance : 0);
      chain.added_work += blocks *
                          static_cast<double>(std::max<std::int64_t>(again, 0) * input_row) /
                          copied_per_instruction;
    }
    passing = std::max(passing, own);
    chain.bytes += member.ring * row_bytes(member);
    ticks = std::max(ticks, member.offset + member.blocks * member.period);
    if (site.work > 0 && !site.is_fused) chain.added_work += blocks * statement_work;
    chain.added_work +=
        site.work *
        (blocks * static_cast<double>(member.rows) / static_cast<double>(member.height) - 1);
    if (site.products > 0) {
      // Each block reads the weights again, and may end in a part of a tile.
      const Shape& shape = node.output()->shape;
      const std::int64_t channels =
          shape[node.as<MatMul>() != nullptr ? shape.size() - 1 : 1].bound();
      const auto pixels =
          static_cast<double>(node.output()->count().bound()) / static_cast<double>(channels);
      chain.added_work += site.products * (blocks - 1) * (core.has_caches ? 4 : 0.4) / pixels;
      if (packed_as<kernels::winograd_sizes>(node.inputs[1]) != nullptr)
        chain.added_work += site.products *
                            static_cast<double>(round_up(member.rows, 4) - member.rows) /
                            static_cast<double>(member.rows);
    }
    if (member.rule->kind == Kind::total) {
      const TensorType running = Total::of(node, member.rule->axis).value().running_type();
      chain.bytes += running.bytes();
      passing = std::max(passing, own + running.bytes());
      chain.added_work +=
          blocks * (statement_work + staging_work(running)) + staging_work(*node.inputs[0]);
    }
    if (!member.is_exit || member.rule->kind == Kind::total) continue;
    if (!member.is_static || member.lag != 0 || member.height % member.rows != 0 ||
        node.operation->role() == Role::view) {
      chain.added_work += blocks * statement_work + staging_work(*node.output());
    } else if (member.ring > 0) {
      chain.added_work += static_cast<double>(site.bytes) / copied_per_instruction;
    }
    const Value* result = twin(node.output());
    const Value* owner = result->producer != nullptr ? plain_.owner(result) : result;
    const Buffer* buffer =
        made_by<Variable>(owner) != nullptr ? &plain_.buffers[plain_[owner].buffer] : nullptr;
    const bool is_counted = buffer != nullptr && (buffer->space != Buffer::Space::arena ||
                                                  std::ranges::count(held, buffer) > 0);
    const bool is_output = nodes_[site.last_user]->as<Store>() != nullptr && !settings_.io_in_arena;
    if ((is_counted && member.rule->kind != Kind::source) || is_output) continue;
    chain.bytes += site.bytes;
    largest_exit = std::max(largest_exit, member.is_static ? site.bytes : 0);
  }
  chain.added_work += static_cast<double>(ticks * (members.back().stage + 1)) * idle_work;

  // The result follows an input that dies, if that lies row after row.
  std::int64_t followed = 0;
  for (const Buffer* buffer : held) chain.bytes += buffer->bytes;
  for (const Member& member : members) {
    for (std::size_t input = 0; input < member.sources.size(); ++input) {
      const auto axis = static_cast<int>(member.rule->input_axes[input]);
      const Value* operand = twin(nodes_[member.node]->inputs[input]);
      if (member.sources[input] >= 0 || axis < 0 || operand->producer == nullptr ||
          !operand->is_static())
        continue;
      const int index = plain_[plain_.owner(operand)].buffer;
      if (index < 0) continue;
      const Buffer& buffer = plain_.buffers[index];
      const std::int64_t spanned = plain_[operand].strides.strides[axis] *
                                   operand->shape[axis].constant() * size_of(operand->type);
      if (buffer.space == Buffer::Space::arena && buffer.last < cuts_[chain.to].step &&
          spanned == buffer.bytes)
        followed = std::max(followed, buffer.bytes);
    }
  }
  chain.bytes += passing - std::min(followed, largest_exit) * 15 / 16;
  return chain;
}

std::int64_t Candidates::weight_bytes(const Candidate& candidate) const {
  std::int64_t bytes = 0;
  for (int index = cuts_[candidate.from].node; index < cuts_[candidate.to].node; ++index) {
    for (const Value* input : nodes_[index]->inputs) bytes += input->constant ? input->bytes() : 0;
  }
  return bytes;
}

Chain Candidates::chain_of(const Candidate& candidate) const {
  Chain chain{cuts_[candidate.to].node, {}, {}};
  std::vector<int> member_of;
  for (int index = cuts_[candidate.from].node; index < chain.end; ++index)
    extend(chain.members, member_of, cuts_[candidate.from].node, index);
  for (Member& member : chain.members) {
    member.is_exit = sites_[member.node].last_user >= chain.end;
    chain.orders.push_back(order_of(member));
  }
  pace_chain(chain.members, candidate.rows);
  return chain;
}

}  // namespace etch::importer
