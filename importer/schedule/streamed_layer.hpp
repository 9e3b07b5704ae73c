// What a layer of a stream costs in delay and in state, for `etch inspect`.
#pragma once

#include <cstdint>
#include <string>

namespace etch::importer {

struct StreamedLayer {
  std::string node;
  std::string op;
  std::int64_t look_ahead = 0;   // the latency that it adds, in input steps
  std::int64_t state_bytes = 0;  // for its history and its carried state
};

}  // namespace etch::importer
