// What it costs to run layers a block of rows at a time. The scheduler weighs thousands of chains,
// so it prices their overheads with these few figures, against the layers' fitted cycles.
#pragma once

#include <algorithm>

#include "base/settings.hpp"

namespace etch::importer {

// In the units of `Resource::time`.
struct BlockPrices {
  double statement = 110;  // to find a block's rows, and call a kernel on them
  double idle_stage = 8;   // to pass a stage that is not due
  double copied_byte;      // by a kernel, which moves two bytes for each that it can multiply
  double staged_element;   // of a copy whose sizes or strides are not those of a plain block
  // Each block reads the weights again, and may end in a part of a tile. That costs as much as the
  // products of this many pixels, which is more the faster those are.
  double pixels_per_restart;

  explicit BlockPrices(const Settings& settings)
      : copied_byte(0.5 / std::max(settings.target.backend->byte_speed, 1.0F)),
        staged_element(settings.target.backend->has_caches ? 0.5 : 6),
        pixels_per_restart(settings.target.backend->has_caches
                               ? 4
                               : std::max(0.4, settings.target.backend->byte_speed / 15.0)) {}
};

}  // namespace etch::importer
