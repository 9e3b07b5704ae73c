// Enumerates candidate chains: from each cut, every run of nodes that can be split into rows, at a
// few block heights.
#include "schedule/candidates.hpp"

#include "graph/layers.hpp"
#include "graph/statements.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

constexpr int most_cuts_in_chain = 96;

}  // namespace

Candidates::Candidates(Graph& graph, const Settings& settings)
    : settings_(settings), survey_(graph, settings), prices_(settings) {
  find_cuts();

  const Integers live = survey_.plain.live_bytes();
  Integers plain_bytes;
  for (int cut = 0; cut < last_cut(); ++cut) {
    const auto steps =
        std::span(live).subspan(cuts_[cut].step, cuts_[cut + 1].step - cuts_[cut].step);
    plain_bytes.push_back(steps.empty() ? 0 : std::ranges::max(steps));
  }
  const bool tries_all = settings.schedule == Schedule::chained;
  const std::int64_t worthwhile = tries_all ? 0 : std::ranges::max(live) / 64;
  for (int cut = 0; cut < last_cut(); ++cut) {
    const bool holds_source =
        cuts_[cut].node <= survey_.source && survey_.source < cuts_[cut + 1].node;
    if (!holds_source) all_.push_back({cut, cut + 1, 0, plain_bytes[cut], 0});
    add_chains_from(cut, plain_bytes, worthwhile);
  }
}

void Candidates::find_cuts() {
  // The planner adds nodes and takes some out, but keeps the order of the rest.
  Integers steps_by(survey_.sites.size());
  for (int step = 0; step < std::ssize(survey_.plain.steps); ++step) {
    const Node& root = survey_.plain.steps[step].root();
    const Value* known = root.as<Store>() != nullptr ? root.inputs[1]
                         : root.outputs.empty()      ? nullptr
                                                     : root.output();
    if (known != nullptr && survey_.producer(known) >= 0 &&
        (root.as<Store>() == nullptr || survey_.plain[known].fused))
      steps_by[survey_.producer(known)] = step + 1;
  }
  int step = 0;
  int spanned = -1;
  for (int index = 0; index < std::ssize(survey_.sites); ++index) {
    if (index > spanned) cuts_.push_back({index, step});
    step = std::max(step, static_cast<int>(steps_by[index]));
    const int user = survey_.sites[index].last_user;
    if (survey_.sites[index].is_fused && !survey_.sites[user].node->outputs.empty() &&
        survey_.sites[user].node->as<Concat>() == nullptr)
      spanned = std::max(spanned, user);
  }
  cuts_.push_back(
      {static_cast<int>(survey_.sites.size()), static_cast<int>(survey_.plain.steps.size())});
}

bool Candidates::extend(Timetable& members, std::vector<int>& member_of, int first,
                        int index) const {
  const Node& node = *survey_.sites[index].node;
  const Site& site = survey_.sites[index];
  std::vector<int> sources;
  for (const Value* input : node.inputs) {
    const int producer = survey_.producer(input);
    sources.push_back(producer < first ? -1 : member_of[producer - first]);
  }
  const bool follows = std::ranges::any_of(sources, [](int source) { return source >= 0; });
  const Role role = node.operation->role();
  const bool is_free =
      role == Role::view ? !site.copies : role == Role::variable && index != survey_.source;
  // A view or a small node that does not depend on the chain can run before it. Anything larger
  // would take RAM that the estimate does not count.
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
    if (theirs.axis != site.rule->input_axes[input] || theirs.kind == Kind::reduction) return false;
  }
  const bool is_reduction = site.rule->kind == Kind::reduction;
  if (is_reduction && !follows) return false;
  const Extent& height = (is_reduction ? node.inputs[0] : node.output())->shape[site.rule->axis];
  member_of.push_back(static_cast<int>(members.size()));
  members.push_back({index, &*site.rule, height.bound(), std::move(sources), height.is_constant()});
  return true;
}

Integers Candidates::block_sizes(const Timetable& members) const {
  if (settings_.schedule == Schedule::chained)
    return {1 + (members.front().node + std::ssize(members)) % 3};
  // The pixels per row of the narrowest convolution or matrix product.
  std::int64_t width = std::numeric_limits<std::int64_t>::max();
  for (const Member& member : members) {
    const Node& node = *survey_.sites[member.node].node;
    if (node.operation->role() != Role::producer || member.rule->kind == Kind::reduction) continue;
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
    // Prefer a block height that divides the result's height, which avoids copying the last block.
    const std::int64_t least = ceil_div(pixels, width);
    std::int64_t rows = least;
    while (rows <= least * 3 / 2 && members.back().height % rows != 0) ++rows;
    if (rows > least * 3 / 2) rows = least;
    if (sizes.empty() || sizes.back() != rows) sizes.push_back(rows);
  }
  return sizes;
}

std::vector<const Buffer*> Candidates::held_at(int step) const {
  const Value* source =
      survey_.source >= 0 ? survey_.twin(survey_.sites[survey_.source].node->output()) : nullptr;
  std::vector<const Buffer*> held;
  for (const Buffer& buffer : survey_.plain.buffers) {
    const bool is_source = source != nullptr && buffer.value == source;
    if (buffer.space == Buffer::Space::arena && buffer.first < step && buffer.last >= step &&
        !is_source)
      held.push_back(&buffer);
  }
  return held;
}

void Candidates::add_chains_from(int cut, const Integers& plain_bytes, std::int64_t worthwhile) {
  const int first = cuts_[cut].node;
  Timetable members;
  std::vector<int> member_of;
  std::optional<Stretch> stretch;
  std::int64_t plain_peak = 0;
  for (int to = cut + 1; to < last_cut() && to <= cut + most_cuts_in_chain; ++to) {
    for (int index = cuts_[to - 1].node; index < cuts_[to].node; ++index) {
      if (!extend(members, member_of, first, index)) return;
    }
    plain_peak = std::max(plain_peak, plain_bytes[to - 1]);
    if (members.empty()) return;
    const bool has_source = first <= survey_.source && survey_.source < cuts_[to].node;
    if (members.back().node + 1 != cuts_[to].node || (plain_peak < worthwhile && !has_source))
      continue;
    if (!stretch) stretch = {held_at(cuts_[cut].step), 0};
    stretch->end_step = cuts_[to].step;
    for (Member& member : members)
      member.is_exit = survey_.sites[member.node].last_user >= cuts_[to].node;
    for (const std::int64_t rows : block_sizes(members)) {
      if (!pace_chain(members, rows)) return;
      const std::int64_t bytes = chain_bytes(survey_, members, *stretch, settings_);
      if (bytes < plain_peak || has_source || worthwhile == 0)
        all_.push_back({cut, to, rows, bytes, added_cycles(survey_, members, prices_)});
    }
  }
}

dims Candidates::order_of(const Member& member) const {
  const Value* value = survey_.twin(survey_.sites[member.node].node->output());
  // The planner has replaced a Concat with a variable, so find that through one of its users.
  if (value->producer == nullptr && survey_.sites[member.node].last_user >= 0) {
    const Node& user = *survey_.sites[survey_.sites[member.node].last_user].node;
    const auto index = std::ranges::find(user.inputs, survey_.sites[member.node].node->output()) -
                       user.inputs.begin();
    if (!user.outputs.empty() && survey_.twin(user.output())->producer != nullptr)
      value = survey_.twin(user.output())->producer->inputs[index];
  }
  const layout& strides = survey_.plain[value].strides;
  const int rank = survey_.sites[member.node].node->output()->rank();
  if (member.rule->kind == Kind::source)
    return member.rule->axis == 2 ? channels_last_order::of(rank) : row_major_order::of(rank);
  return strides.strides.rank == rank ? order_like(strides, rank) : row_major_order::of(rank);
}

std::int64_t Candidates::weight_bytes(const Candidate& candidate) const {
  std::int64_t bytes = 0;
  for (int index = cuts_[candidate.from].node; index < cuts_[candidate.to].node; ++index) {
    for (const Value* input : survey_.sites[index].node->inputs)
      bytes += input->constant ? input->bytes() : 0;
  }
  return bytes;
}

Chain Candidates::chain_of(const Candidate& candidate) const {
  Chain chain{cuts_[candidate.to].node, {}, {}};
  std::vector<int> member_of;
  for (int index = cuts_[candidate.from].node; index < chain.end; ++index)
    extend(chain.members, member_of, cuts_[candidate.from].node, index);
  for (Member& member : chain.members) {
    member.is_exit = survey_.sites[member.node].last_user >= chain.end;
    chain.orders.push_back(order_of(member));
  }
  pace_chain(chain.members, candidate.rows);
  return chain;
}

}  // namespace etch::importer
