// What a layer of a stream costs in delay and in state, for `etch inspect`.
#pragma once

#include <cstdint>
#include <string>

namespace etch::importer {

struct StreamedLayer {
  std::string node;
  std::string op;
  std::int64_t look_ahead = 0;   // the input steps by which it is later than its operands
  std::int64_t state_bytes = 0;  // of the earlier steps that it reads, and of what it carries
};

}  // namespace etch::importer
