// The timing of a stream from call to call: how many rows each member computes, how far they lag
// behind the input, and how many calls flush out the rest. None of it depends on how a call is
// divided into blocks.
//
// A member lags by as many rows as it looks ahead. The end of the stream is padded just as its
// start is: each member knows its height so far, which stops growing when the caller flushes.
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
  std::int64_t warm_up_calls = 0;  // after this many, no member reads the padding at the start

  // Also sets each member's `lag`.
  StreamTiming(TimeAxis& time, const Settings& settings);

  // The call counter saturates here, so that a stream can run for ever. By then the start of the
  // stream is too far back to affect any member.
  [[nodiscard]] std::int64_t last_call() const { return 2 * (warm_up_calls + flush_calls) + 4; }

 private:
  void find_heights(const TimeAxis& time);
  void find_chunk(const TimeAxis& time, const Settings& settings);
  void find_lags(TimeAxis& time);
  void find_ends(const TimeAxis& time);

  std::int64_t regular_from_ = 0;  // the length from which every height is regular (see Regularity)
  std::int64_t late_call_ = 0;     // the number of a call beyond that length
};

}  // namespace etch::importer
