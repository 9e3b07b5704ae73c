// The search for the best set of chains. Given a limit on the arena, the fastest sequence of
// candidates is a shortest path over the cuts. Candidates have only estimates, so the paths for a
// few promising limits are then planned in full and compared.
#include "schedule/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.hpp"
#include "graph/layers.hpp"
#include "graph/verify.hpp"
#include "schedule/budget.hpp"
#include "schedule/candidates.hpp"

namespace etch::importer {
namespace {

// What the cache in front of a microcontroller's flash commonly holds.
constexpr double cached_weights = 16 << 10;
// On a desktop, an arena of this size fits in the caches, so chains would gain nothing.
constexpr std::int64_t cached_bytes = 16 << 20;

struct Route {
  std::vector<const Candidate*> chains;
  double added_cycles = std::numeric_limits<double>::infinity();

  [[nodiscard]] bool exists() const { return std::isfinite(added_cycles); }
};

struct Trial : Fit {
  Route route;
};

class Search {
 public:
  Search(Graph& graph, const Settings& settings)
      : graph_(graph), settings_(settings), candidates_(graph, settings) {
    for (const Candidate& candidate : candidates_.all()) limits_.push_back(candidate.bytes);
    std::ranges::sort(limits_);
    limits_.erase(std::ranges::unique(limits_).begin(), limits_.end());
  }

  std::vector<Chain> choose() {
    const Route fastest = cheapest(limits_.back());
    if (!fastest.exists())
      refuse("--by-rows {}: the layers that read it cannot do so a row at a time",
             settings_.by_rows);
    if (settings_.schedule == Schedule::chained) return chains_of(fastest);
    best_ = planned(fastest);
    const bool has_ample_ram = settings_.target.backend->has_ample_ram;
    if (settings_.schedule == Schedule::smallest) {
      try_from(lowest_limit(std::numeric_limits<double>::max()), 0);
    } else if (settings_.schedule == Schedule::balanced) {
      const std::int64_t limit =
          lowest_limit(fastest.added_cycles + time_allowance * candidates_.plain_cycles());
      try_from(has_ample_ram ? std::max(limit, cached_bytes) : limit, least_saving);
    }
    if (!best_.fits) make_fit();
    drop_needless_chains();
    return chains_of(best_.route);
  }

 private:
  [[nodiscard]] Route cheapest(std::int64_t limit) const {
    std::vector<double> work(candidates_.last_cut() + 1, std::numeric_limits<double>::infinity());
    std::vector<const Candidate*> arrival(work.size());
    work[0] = 0;
    for (const Candidate& candidate : candidates_.all()) {
      const auto length = static_cast<double>(candidate.to - candidate.from);
      const bool is_forced = settings_.schedule == Schedule::chained && candidate.rows > 0;
      const double total =
          work[candidate.from] + (is_forced ? -length * length : candidate.added_cycles);
      if (candidate.bytes > limit || total >= work[candidate.to]) continue;
      work[candidate.to] = total;
      arrival[candidate.to] = &candidate;
    }
    Route route{{}, work.back()};
    for (const Candidate* last = arrival.back(); last != nullptr; last = arrival[last->from]) {
      if (last->rows > 0) route.chains.push_back(last);
    }
    std::ranges::reverse(route.chains);
    return route;
  }

  [[nodiscard]] std::int64_t lowest_limit(double allowed_cycles) const {
    return *std::ranges::partition_point(
        limits_, [&](std::int64_t limit) { return cheapest(limit).added_cycles > allowed_cycles; });
  }

  [[nodiscard]] std::vector<Chain> chains_of(const Route& route) const {
    std::vector<Chain> chains;
    for (const Candidate* candidate : route.chains)
      chains.push_back(candidates_.chain_of(*candidate));
    return chains;
  }

  [[nodiscard]] double weight_bytes(const Route& route) const {
    double bytes = cached_weights;
    for (const Candidate* chain : route.chains)
      bytes = std::max(bytes, static_cast<double>(candidates_.weight_bytes(*chain)));
    return bytes;
  }

  [[nodiscard]] Trial planned(const Route& route) const {
    if (route.chains.empty()) return {fit_of(candidates_.plain_plan(), settings_), route};
    Graph copy;
    graph_.copy_to(copy);
    build_chains(copy, chains_of(route));
    return {fit_of(make_plan(copy, settings_), settings_), route};
  }

  void try_limit(std::int64_t limit, double saving) {
    const Route route = cheapest(limit);
    if (!route.exists() || route.chains == best_.route.chains) return;
    Trial trial = planned(route);
    // A chain rereads its weights for every block, which is slow once they outgrow the flash cache.
    // So demand a further saving of RAM for each doubling of the weights.
    if (saving > 0 && !best_.route.chains.empty() && !settings_.target.backend->has_caches) {
      const double doublings = std::log2(weight_bytes(route) / weight_bytes(best_.route));
      saving = std::max(saving, 1 - std::pow(1 - least_saving, doublings));
    }
    const bool is_smaller =
        static_cast<double>(trial.ram) < static_cast<double>(best_.ram) * (1 - saving);
    if (trial.fits == best_.fits ? is_smaller : trial.fits) best_ = std::move(trial);
  }

  // The limits to try. A slightly looser one is faster, and may need no more RAM once it is
  // planned.
  static Integers down_to(std::int64_t limit) {
    return {limit + limit / 4, limit + limit / 12, limit};
  }

  void try_from(std::int64_t limit, double saving) {
    const std::int64_t before = best_.ram;
    for (const std::int64_t each : down_to(limit))
      try_limit(each, best_.ram == before ? saving : saving / 8);
  }

  void drop_needless_chains() {
    const Route route = cheapest(best_.arena);
    if (best_.route.chains.empty() || route.added_cycles >= best_.route.added_cycles) return;
    if (Trial trial = planned(route); trial.ram <= best_.ram && trial.fits)
      best_ = std::move(trial);
  }

  void make_fit() {
    const std::int64_t lowest = lowest_limit(std::numeric_limits<double>::max());
    std::int64_t limit = best_.arena + std::min<std::int64_t>(best_.spare, 0);
    std::int64_t regions = 0;
    for (const Memory& memory : settings_.memories) regions += memory.bytes;
    if (regions > 0) limit = std::min(limit, regions);
    for (std::int64_t step = limit / 32 + 1; !best_.fits && limit > lowest; step += step / 2 + 1) {
      try_limit(limit, 0);
      limit -= step;
    }
    for (const std::int64_t each : down_to(lowest)) {
      if (!best_.fits) try_limit(each, 0);
    }
  }

  Graph& graph_;
  const Settings& settings_;
  Candidates candidates_;
  Integers limits_;
  Trial best_;
};

// The axis of `value` that is the first spatial axis of a layer that reads it.
std::optional<int> row_axis_of(const Value* value, int depth) {
  for (const Node* user : value->users) {
    const auto index =
        static_cast<int>(std::ranges::find(user->inputs, value) - user->inputs.begin());
    const auto* layer = user->as<WindowLayer>();
    if (layer != nullptr && layer->window.rank > 0 && index == 0) return 2;
    if (user->outputs.empty() || depth == 0) continue;
    const std::optional<int> axis = row_axis_of(user->output(), depth - 1);
    const auto rule = axis ? rule_for_result(*user, *axis) : std::nullopt;
    if (rule && rule->input_axes[index] >= 0) return static_cast<int>(rule->input_axes[index]);
  }
  return {};
}

// Finds the row axis of the --by-rows input. It also moves the input's node to just before its
// first user, so that a chain can start with it.
void mark_row_input(Graph& graph, const std::string& name) {
  const auto port = std::ranges::find(graph.inputs, name, &Port::name);
  if (port == graph.inputs.end()) refuse("--by-rows {0}: the model has no input {0:?}", name);
  if (graph.stream) refuse("--by-rows and --stream cannot be used together");
  const Value* image = port->value;
  const std::optional<int> axis = row_axis_of(image, 16);
  if (!axis) refuse("--by-rows {}: no convolution or pooling reads its rows", name);
  if (!image->is_static() || image->shape[0] != 1 || *axis < 1 || *axis > 2)
    refuse("--by-rows {} needs one image of a fixed size, NCHW or NHWC, but it is {}", name,
           image->text());
  port->row_axis = *axis;
  const auto user = std::ranges::find_if(
      graph.nodes, [&](const Node& node) { return std::ranges::count(node.inputs, image) > 0; });
  if (user->region != image->producer->region)
    refuse("--by-rows {}: it is first read in or after a branch or a loop", name);
  graph.nodes.splice(user, graph.nodes, image->producer->position);
}

bool may_gain(const Graph& graph, const Settings& settings) {
  if (!settings.by_rows.empty() || has_ram_budget(settings)) return true;
  if (settings.schedule != Schedule::balanced) return settings.schedule != Schedule::fastest;
  return !settings.target.backend->has_ample_ram ||
         std::ranges::any_of(graph.nodes, [](const Node& node) {
           return !node.outputs.empty() && node.output()->bytes() > cached_bytes / 2;
         });
}

}  // namespace

void schedule(Graph& graph, const Settings& settings) {
  if (!settings.by_rows.empty()) mark_row_input(graph, settings.by_rows);
  if (graph.nodes.empty() || graph.stream || !may_gain(graph, settings)) return;
  order_branches(graph, settings);
  Search search(graph, settings);
  const std::vector<Chain> chains = search.choose();
  if (!chains.empty()) build_chains(graph, chains);
  if (settings.verifies_passes) verify(graph, "schedule");
}

}  // namespace etch::importer
