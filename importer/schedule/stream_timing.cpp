// Derives a stream's chunk size, lags, delay and number of flush calls from its members' row rules.
#include "schedule/stream_timing.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace etch::importer {
namespace {

// The counts of a stream stay far within 32 bits.
constexpr std::int64_t most_rows = 1 << 26;

Extent any_number_up_to(std::int64_t highest) {
  return Extent(std::make_shared<Symbol>(Symbol{0, "n", 1, highest}));
}

[[noreturn]] void falls_out_of_step(const Node& node) {
  cannot_stream(node, fmt::format("its result, {}, does not keep step with the stream",
                                  node.output()->text()));
}

}  // namespace

StreamTiming::StreamTiming(TimeAxis& time, const Settings& settings) {
  find_heights(time);
  find_chunk(time, settings);
  find_lags(time);
  find_ends(time);
  if (std::ranges::max(rows_per_call) > most_rows / last_call())
    refuse("--stream: the chunk and the layers' reach pass the limit of {} steps", most_rows);
}

// If the length is symbolic, the graph's shapes give each height. If it is fixed, the row rules do.
void StreamTiming::find_heights(const TimeAxis& time) {
  for (const Member& member : time.members) {
    const RowRule& rule = *member.rule;
    const Extent& own = time.node_of(member).output()->shape[rule.axis];
    if (own.is_endless() || member.source() < 0) {
      heights.push_back(own.is_endless() ? own : any_number_up_to(limits::proved_length));
      continue;
    }
    const Extent& input = heights[member.source()];
    const rules::window_axis& along = rule.along();
    // Not clamped at zero, since that would nest another max() in the formula for each layer.
    const Extent room = input + along.before + along.after - along.span();
    heights.push_back(rule.window.ceil_mode ? rule.height(input)
                                            : (floor_div(room, along.stride) + 1) * rule.copies);
  }
}

// The smallest chunk that gives every member whole rows, and is a multiple of every height's
// period.
void StreamTiming::find_chunk(const TimeAxis& time, const Settings& settings) {
  const std::span members(time.members);
  const std::optional<Integers> ticks = ticks_per_row(members);
  for (std::size_t count = 1; !ticks; ++count) {
    if (!ticks_per_row(members.first(count)))
      cannot_stream(time.node_of(members[count - 1]),
                    "its operands advance at different rates, or its strides are too long");
  }
  const std::int64_t step = ticks->front();
  for (std::size_t index = 0; index < members.size(); ++index) {
    const std::optional<Regularity> regular = heights[index].regularity();
    if (!regular) falls_out_of_step(time.node_of(members[index]));
    regular_from_ = std::max(regular_from_, regular->from);
    const std::int64_t row = (*ticks)[index] * members[index].rule->pattern.period;
    chunk = std::lcm(std::lcm(chunk, regular->period), row / std::gcd(row, step));
    if (chunk > limits::chunk)
      refuse("--stream: the strides need a chunk past the limit of {} steps", limits::chunk);
  }
  if (settings.chunk % chunk != 0)
    refuse("--chunk {}: the model's strides need a multiple of {}", settings.chunk, chunk);
  chunk = std::max(chunk, settings.chunk);
  if (settings.max_chunk % chunk != 0)
    refuse("--max-chunk {} is not a multiple of the chunk, {}", settings.max_chunk, chunk);
  for (const std::int64_t row : *ticks) rows_per_call.push_back(chunk * step / row);
  late_call_ = ceil_div(regular_from_, chunk) + 1;
}

void StreamTiming::find_lags(TimeAxis& time) {
  const Extent calls = any_number_up_to(late_call_);
  for (std::size_t index = 0; index < time.members.size(); ++index) {
    Member& member = time.members[index];
    const Extent& height = heights[index];
    const std::int64_t rows = rows_per_call[index];
    const std::int64_t late = height.at(late_call_ * chunk);
    // Rows cannot be taken back, so the height has to grow steadily with the length.
    if (height.at((late_call_ + 1) * chunk) - late != rows ||
        (height.is_endless() &&
         !provably_at_most(height, height.with_symbol_as(heights.front() + 1))))
      falls_out_of_step(time.node_of(member));
    // A row of a pattern can be output only once it is known not to be in the tail.
    const RowRule::Pattern& pattern = member.rule->pattern;
    member.lag =
        round_up((calls * rows - height.with_symbol_as(calls * chunk) + pattern.tail).bound(),
                 member.rule->copies);
    const rules::window_axis& along = member.rule->along();
    for (const int source : member.sources) {
      if (source < 0) continue;
      const std::int64_t ahead = time.members[source].lag - along.before + along.span() -
                                 along.stride + member.rule->rows_ahead();
      member.lag = std::max(member.lag, ceil_div(ahead, along.stride) * member.rule->copies);
    }
    // How many of its output rows are affected by the start of the stream.
    const std::int64_t reach =
        ceil_div(std::max<std::int64_t>(along.before, 0) + member.rule->rows_behind(),
                 along.stride) +
        pattern.head + pattern.tail;
    warm_up_calls = std::max(
        {warm_up_calls, late_call_, ceil_div(member.lag + reach * member.rule->copies, rows) + 1});
  }
}

// The delay and the flush calls depend only on members that feed an output, a head or a final
// state.
void StreamTiming::find_ends(const TimeAxis& time) {
  const auto leaves = [&](std::size_t index, bool is_given_by_steps) {
    const std::int64_t rows = rows_per_call[index];
    const std::int64_t lag = time.members[index].lag;
    // The rows still to be output if the input ends after this many whole calls and `steps` more.
    const auto tail = [&](std::int64_t calls, std::int64_t steps) {
      const std::int64_t height = heights[index].at(calls * chunk + steps);
      return height > 0 ? height + lag - calls * rows : 0;
    };
    const std::int64_t late_call = late_call_ + ceil_div(lag, rows);
    delay = std::max(delay, ceil_div((is_given_by_steps ? lag : tail(late_call, 0)) * chunk, rows));
    flush_calls = std::max(flush_calls, ceil_div(tail(late_call, chunk - 1), rows));
    for (std::int64_t calls = chunk > 1 ? 0 : 1; calls < late_call_; ++calls)
      flush_calls = std::max(flush_calls, ceil_div(tail(calls, chunk - 1), rows));
  };
  for (const auto& [store, source] : time.outputs) leaves(source, true);
  for (const Head& head : time.heads) {
    leaves(head.source, false);
    warm_up_calls = std::max(warm_up_calls, ceil_div(time.members[head.source].lag + head.window,
                                                     rows_per_call[head.source]));
  }
  for (std::size_t index = 0; index < time.members.size(); ++index) {
    if (time.has_final_state(time.members[index])) leaves(index, false);
  }
}

}  // namespace etch::importer
