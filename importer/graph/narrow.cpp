// Dequantises constants that have scales per tensor, per axis or per block.
#include "graph/narrow.hpp"

namespace etch::importer {

Integers scale_indices(const Value& stored) {
  const Quantisation& by = *stored.quantisation;
  Integers positions(stored.constant->count());
  if (by.is_per_tensor()) return positions;
  const std::int64_t extent = stored.constant->shape()[by.axis];
  std::int64_t inner = 1;
  for (int axis = by.axis + 1; axis < stored.rank(); ++axis)
    inner *= stored.constant->shape()[axis];
  for (std::int64_t at = 0; at < std::ssize(positions); ++at) {
    const std::int64_t along = at / inner % extent;
    const std::int64_t outer = at / inner / extent;
    positions[at] =
        by.block == 0
            ? along
            : (outer * ceil_div(extent, by.block) + along / by.block) * inner + at % inner;
  }
  return positions;
}

Constant real_values(const Value& stored) {
  const Quantisation& by = *stored.quantisation;
  const Integers positions = scale_indices(stored);
  Constant reals(DType::float32, stored.constant->shape());
  for (std::size_t at = 0; at < positions.size(); ++at) {
    reals.writable<float>()[at] = static_cast<float>(stored.constant->elements<std::int8_t>()[at] -
                                                     by.zero_points[positions[at]]) *
                                  static_cast<float>(by.scales[positions[at]]);
  }
  return reals;
}

}  // namespace etch::importer
