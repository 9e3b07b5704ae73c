// Turns a graph into a stream, and chooses how many blocks each chunk is divided into. With one
// block, each ring holds a whole chunk as well as its history. With more, the rings are shorter,
// but each statement runs more often.
#include "base/error.hpp"
#include "graph/verify.hpp"
#include "lower/ring.hpp"
#include "plan/cost.hpp"
#include "rewrite/rewrite.hpp"
#include "schedule/budget.hpp"
#include "schedule/schedule.hpp"
#include "schedule/stream_builder.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

// Tells the user if the stream's results differ from running the model on a sliding window of the
// input. A window would be padded at its ends and start from a fresh state, but a stream sees real
// history there.
void note_difference(Graph& graph, const TimeAxis& time) {
  const auto sees_further = [](const Member& member) {
    return member.rule->has_memory() || member.rule->pads();
  };
  const auto found = std::ranges::find_if(time.members, sees_further);
  if (found == time.members.end() || time.outputs.size() == graph.outputs.size()) return;
  const Node& node = time.node_of(*found);
  graph.notes.push_back(
      fmt::format("results differ from those of a sliding window: {:?} sees the stream's own steps "
                  "beyond the window, where that would have {}",
                  node.origins.empty() ? node.output()->name : node.origins.front()->name,
                  found->rule->has_memory() ? "a fresh state" : "padding"));
}

struct Division {
  std::int64_t parts;
  std::int64_t ring_bytes;
};

class Search {
 public:
  Search(const Graph& graph, TimeAxis& time, const StreamTiming& timing, const Settings& settings)
      : graph_(graph), settings_(settings) {
    Integers earlier;
    for (std::int64_t parts = 1; parts / 2 < std::ranges::max(timing.rows_per_call); parts *= 2) {
      if (!pace_stream(time.members, timing.rows_per_call, parts)) continue;
      Integers blocks;
      std::int64_t ring_bytes = 0;
      for (const Member& member : time.members) {
        const std::int64_t row =
            with_rows(*time.node_of(member).output(), member.rule->axis, 1).bytes();
        blocks.push_back(member.blocks);
        ring_bytes += member.ring * row;
        largest_tensor_ = std::max(largest_tensor_, member.blocks * member.rows * row);
      }
      if (std::exchange(earlier, blocks) != blocks) divisions_.push_back({parts, ring_bytes});
    }
  }

  std::int64_t choose() {
    if (divisions_.size() == 1) return 1;
    if (settings_.schedule == Schedule::chained)
      return divisions_[1 + graph_.nodes.size() % (divisions_.size() - 1)].parts;
    std::size_t best = first_within_window();
    const bool saves_ram =
        settings_.schedule == Schedule::smallest ||
        (settings_.schedule == Schedule::balanced && !settings_.target.backend->has_ample_ram);
    if (!saves_ram && !has_ram_budget(settings_)) return divisions_[best].parts;

    Trial chosen = planned(best);
    const double allowed = chosen.cycles * (1 + time_allowance);
    for (std::size_t next = best + 1; next < divisions_.size(); ++next) {
      if (chosen.fit.fits && !saves_ram) break;
      const Trial trial = planned(next);
      const bool is_balanced = settings_.schedule == Schedule::balanced && chosen.fit.fits;
      if (is_balanced && trial.cycles > allowed) break;
      const bool is_smaller =
          static_cast<double>(trial.fit.ram) <
          static_cast<double>(chosen.fit.ram) * (is_balanced ? 1 - least_saving : 1);
      if (trial.fit.fits == chosen.fit.fits ? is_smaller : trial.fit.fits)
        std::tie(best, chosen) = std::pair(next, trial);
    }
    return divisions_[best].parts;
  }

 private:
  struct Trial {
    Fit fit;
    double cycles;
  };

  // The fastest division whose rings exceed their minimum by at most half of the largest tensor
  // that a call computes.
  [[nodiscard]] std::size_t first_within_window() const {
    const std::int64_t least = std::ranges::min(divisions_, {}, &Division::ring_bytes).ring_bytes;
    std::size_t index = 0;
    while (divisions_[index].ring_bytes - least > largest_tensor_ / 2) ++index;
    return index;
  }

  [[nodiscard]] Trial planned(std::size_t division) const {
    Graph copy;
    graph_.copy_to(copy);
    TimeAxis time(copy);
    const StreamTiming timing(time, settings_);
    pace_stream(time.members, timing.rows_per_call, divisions_[division].parts);
    build_stream(copy, time, timing, settings_);
    rewrite(copy, settings_, late_rewrites());
    const Plan plan = make_plan(copy, settings_);
    return {fit_of(plan, settings_), cycles_of(plan, settings_)};
  }

  const Graph& graph_;
  const Settings& settings_;
  std::vector<Division> divisions_;  // from the fewest blocks to the most
  std::int64_t largest_tensor_ = 0;  // among those that one call computes
};

}  // namespace

std::vector<StreamedLayer> stream(Graph& graph, const Settings& settings) {
  if (std::ranges::all_of(graph.inputs, [](const Port& input) { return input.row_axis < 0; }))
    return {};
  make_streamable(graph);
  if (settings.verifies_passes) verify(graph, "make_streamable");
  TimeAxis time(graph);
  const StreamTiming timing(time, settings);
  note_difference(graph, time);
  pace_stream(time.members, timing.rows_per_call, Search(graph, time, timing, settings).choose());
  std::vector<StreamedLayer> layers = build_stream(graph, time, timing, settings);
  if (settings.verifies_passes) verify(graph, "stream");
  return layers;
}

}  // namespace etch::importer
