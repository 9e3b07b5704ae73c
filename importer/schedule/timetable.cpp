// Computes a timetable: rates first, then start ticks, stages and ring sizes.
#include "schedule/timetable.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

constexpr std::int64_t most_ticks = 1 << 24;
// Limits on planning time, since the plan's verifier simulates every row that is read.
constexpr std::int64_t most_rows_at_once = 1 << 16;
constexpr std::int64_t most_rows_read = 1 << 26;

// After this many blocks a reader and its source are in step again.
std::int64_t cycle_of(const Reading& reading, const Member& source) {
  return source.rows / std::gcd(reading.advance, source.rows);
}

// How many ticks after its source the reader has to start, so that its rows are always ready. The
// result is at least `wait`.
std::int64_t wait_for(const Member& reader, const Member& source, std::int64_t wait) {
  const Reading reading(reader);
  for (std::int64_t block = 0; block < cycle_of(reading, source); ++block) {
    const std::int64_t last = reading.first + block * reading.advance + reading.count - 1;
    wait = std::max(
        wait, floor_div(last + source.lag, source.rows) * source.period - block * reader.period);
  }
  return wait;
}

// A forward pass finds each member's earliest start. A backward pass then delays each source as far
// as its readers allow.
void set_offsets(Timetable& members, std::int64_t least_wait) {
  for (Member& member : members) {
    std::optional<std::int64_t> earliest;
    for (const int source : member.sources) {
      if (source < 0) continue;
      const std::int64_t ready =
          members[source].offset + wait_for(member, members[source], least_wait);
      earliest = std::max(earliest.value_or(ready), ready);
    }
    member.offset = earliest.value_or(0);
  }
  std::vector<bool> is_read(members.size());
  for (const Member& reader : std::views::reverse(members)) {
    for (const int source : reader.sources) {
      if (source < 0) continue;
      const std::int64_t latest = reader.offset - wait_for(reader, members[source], least_wait);
      members[source].offset = is_read[source] ? std::min(members[source].offset, latest) : latest;
      is_read[source] = true;
    }
  }
  const std::int64_t start = std::ranges::min(members | std::views::transform(&Member::offset));
  for (Member& member : members) member.offset -= start;
}

// Groups consecutive members that run on the same ticks into stages.
void form_stages(Timetable& members) {
  for (std::size_t index = 1, first = 0; index < members.size(); ++index) {
    Member& member = members[index];
    const Member& leader = members[first];
    const bool follows = member.rule->kind != Kind::window && member.rule->kind != Kind::pad &&
                         std::ranges::any_of(member.sources, [&](int source) {
                           return source >= 0 && Reading(member).never_wraps(members[source]) &&
                                  members[source].stage == leader.stage &&
                                  members[source].period == member.period &&
                                  Reading(member).first == -members[source].lag;
                         });
    const bool joins =
        member.period == leader.period && member.offset == leader.offset &&
        (follows || (member.is_static && leader.is_static && member.blocks == leader.blocks));
    member.stage = leader.stage + (joins ? 0 : 1);
    if (!joins) first = index;
  }
}

void size_rings(Timetable& members) {
  Integers multiples(members.size(), 1);
  for (const Member& reader : members) {
    const Reading reading(reader);
    for (const int index : reader.sources) {
      if (index < 0 || reading.is_within_block(reader, members[index])) continue;
      Member& source = members[index];
      source.is_read_later = source.is_read_later || reading.first + source.lag < 0;
      for (std::int64_t block = 0; block < cycle_of(reading, source); ++block) {
        const std::int64_t made =
            floor_div(reader.offset + block * reader.period - source.offset, source.period) + 1;
        source.ring = std::max(
            source.ring, made * source.rows - source.lag - reading.first - block * reading.advance);
      }
      if (reading.count == reading.advance && reading.count % source.rows == 0)
        multiples[index] = std::max(multiples[index], reading.count);
    }
  }
  for (std::size_t index = 0; index < members.size(); ++index)
    members[index].ring =
        round_up(members[index].ring, std::max(multiples[index], members[index].rows));
}

// Completes a timetable whose `rows`, `lag` and `blocks` are set.
bool pace(Timetable& members, std::int64_t least_wait) {
  const std::optional<Integers> ticks = ticks_per_row(members);
  if (!ticks) return false;
  std::int64_t unit = 0;
  for (std::size_t index = 0; index < members.size(); ++index) {
    Member& member = members[index];
    member.period = member.rows * (*ticks)[index];
    member.stage = 0;
    member.ring = 0;
    member.is_read_later = false;
    unit = std::gcd(unit, member.period);
  }
  const bool has_loop = std::ranges::max(members, {}, &Member::blocks).blocks > 1;
  for (Member& member : members) {
    member.period /= unit;
    const std::int64_t read = Reading(member).count;
    if (has_loop && (member.period > most_ticks / member.blocks || read > most_rows_at_once ||
                     read * member.blocks > most_rows_read))
      return false;
  }
  set_offsets(members, least_wait);
  form_stages(members);
  size_rings(members);
  return true;
}

}  // namespace

Reading::Reading(const Member& reader) {
  const rules::window_axis& along = reader.rule->along();
  const std::int64_t windows = reader.rows / reader.rule->copies;
  first =
      -reader.lag / reader.rule->copies * along.stride - along.before - reader.rule->rows_behind();
  count = (windows - 1) * along.stride + along.span() + reader.rule->rows_behind() +
          reader.rule->rows_ahead();
  advance = windows * along.stride;
}

bool Reading::is_within_block(const Member& reader, const Member& source) const {
  return reader.stage == source.stage && first >= -source.lag &&
         first + count <= source.rows - source.lag;
}

bool Reading::never_wraps(const Member& source) const {
  return (first + source.lag) % count == 0 && advance % count == 0 && source.ring % count == 0;
}

std::optional<Integers> ticks_per_row(std::span<const Member> members) {
  Integers ticks;
  std::vector<std::size_t> group;  // for each member, its connected component so far
  bool is_too_long = false;
  const auto stretch = [&](std::size_t stretched, std::int64_t factor, std::size_t into) {
    for (std::size_t index = 0; index < ticks.size(); ++index) {
      if (group[index] != stretched) continue;
      is_too_long = is_too_long || factor > most_ticks / ticks[index];
      if (!is_too_long) ticks[index] *= factor;
      group[index] = into;
    }
  };
  int first_input = -1;
  for (const Member& member : members) {
    const std::size_t own = ticks.size();
    ticks.push_back(1);
    group.push_back(own);
    const bool is_input = member.rule->kind == Kind::source;
    for (const int source : is_input ? std::vector{first_input} : member.sources) {
      if (source < 0) continue;
      const std::int64_t theirs = ticks[source] * member.rule->along().stride;
      const std::int64_t mine = ticks[own] * member.rule->copies;
      if (group[source] == group[own] && theirs != mine) return {};
      if (group[source] == group[own]) continue;
      const std::int64_t common = std::gcd(theirs, mine);
      const std::size_t joined = group[source];
      if (mine != common) stretch(joined, mine / common, joined);
      if (group[own] == own) {
        ticks[own] = theirs / common;
        group[own] = joined;
      } else {
        stretch(group[own], theirs / common, joined);
      }
      if (is_too_long || ticks[own] > most_ticks) return {};
    }
    if (is_input && first_input < 0) first_input = static_cast<int>(own);
  }
  return ticks;
}

bool pace_chain(Timetable& members, std::int64_t rows) {
  for (Member& member : members) {
    const Kind kind = member.rule->kind;
    const int source = member.source();
    const bool follows = source >= 0 && kind != Kind::window && kind != Kind::pad;
    member.rows = (follows                ? members[source].rows
                   : kind == Kind::source ? 1
                                          : std::min(rows, member.height)) *
                  member.rule->copies;
    member.lag =
        follows ? members[source].lag * member.rule->copies - member.rule->along().before : 0;
    member.blocks = ceil_div(member.height + member.lag, member.rows);
    if (member.rows > most_ticks || Reading(member).count > most_rows_at_once) return false;
  }
  return pace(members, std::numeric_limits<std::int64_t>::min());
}

bool pace_stream(Timetable& members, const Integers& rows_per_call, std::int64_t parts) {
  for (std::size_t index = 0; index < members.size(); ++index) {
    Member& member = members[index];
    const std::int64_t windows = rows_per_call[index] / member.rule->copies;
    for (member.blocks = std::min(parts, windows); windows % member.blocks != 0;) --member.blocks;
    member.rows = rows_per_call[index] / member.blocks;
  }
  // A call starts with every member's earlier blocks made, so no reader gains by running early.
  return pace(members, 0);
}

}  // namespace etch::importer
