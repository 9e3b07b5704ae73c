// The overheads of running layers depth-first, a block of rows at a time. The scheduler compares
// thousands of possible chains, too many to plan each. So it adds these few prices to the cycles
// that the layers take when they run whole.
#pragma once

#include <algorithm>

#include "base/settings.hpp"

namespace etch::importer {

// In the units of `Resource::time`.
struct BlockPrices {
  double statement = 110;  // to find a block's rows, and call a kernel on them
  double idle_stage = 8;   // to skip a stage that has no block to make at this tick
  double copied_byte;      // a kernel copies a byte in half the time of one multiplication
  double staged_element;   // to copy one element with a general, strided loop
  // Each block loads the weights again, and its last tile may be partly empty. That costs as much
  // as computing this many more pixels. The faster the microkernel, the more pixels that is.
  double pixels_per_restart;

  explicit BlockPrices(const Settings& settings)
      : copied_byte(0.5 / std::max(settings.target.backend->byte_speed, 1.0F)),
        staged_element(settings.target.backend->has_caches ? 0.5 : 6),
        pixels_per_restart(settings.target.backend->has_caches
                               ? 4
                               : std::max(0.4, settings.target.backend->byte_speed / 15.0)) {}
};

}  // namespace etch::importer
