// How a stream goes from call to call: the rows that each member makes, how far they lag behind the
// input, and how many calls bring out the tail. None of it depends on how a call is cut into
// blocks.
//
// A member lags by as much as it looks ahead. The end of the stream is padding like its start: each
// member knows its height so far, which stops growing when the caller flushes.
#pragma once

#include "base/settings.hpp"
#include "schedule/time_axis.hpp"

namespace etch::importer {

struct StreamTiming {
  std::int64_t chunk = 1;
  Integers rows_per_call;       // of each member
  std::vector<Extent> heights;  // of each member, in terms of the length of the stream
  std::int64_t delay = 0;       // in input steps
  std::int64_t flush_calls = 0;
  std::int64_t warm_up_calls = 0;  // after which no member sees the start of the stream

  // It also gives the members their lags.
  StreamTiming(TimeAxis& time, const Settings& settings);

  // The count of calls stops here, so that a stream can run for ever. Rows are then counted from a
  // start that is out of every member's sight.
  [[nodiscard]] std::int64_t last_call() const { return 2 * (warm_up_calls + flush_calls) + 4; }

 private:
  void find_heights(const TimeAxis& time);
  void find_chunk(const TimeAxis& time, const Settings& settings);
  void find_lags(TimeAxis& time);
  void find_ends(const TimeAxis& time);

  std::int64_t regular_from_ = 0;  // the length from which every height grows evenly
  std::int64_t late_call_ = 0;     // some call that is past it
};

}  // namespace etch::importer
