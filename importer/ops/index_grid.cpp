// Recognises indices that are built from ranges, as a meshgrid is.
#include "ops/index_grid.hpp"

#include "graph/routines.hpp"
#include "graph/views.hpp"

namespace etch::importer {

namespace {

// A tensor of one number, or one that counts up from 0 along `axis` and repeats along the others.
struct Coordinate {
  Extent first;
  std::optional<int> axis;
};

std::optional<Coordinate> coordinate_in(const Value* value) {
  if (value->count() == 1 && Builder::known_sizes(value))
    return Coordinate{Builder::known_sizes(value)->front(), {}};
  if (made_by<Iota>(value) != nullptr) return Coordinate{0, 0};
  const Rearrange* rearrange = made_by<Rearrange>(value);
  if (rearrange == nullptr && made_by<Expand>(value) == nullptr) return std::nullopt;

  const Value* source = value->producer->inputs[0];
  const auto inner = coordinate_in(source);
  if (!inner || !inner->axis) return inner;
  for (int axis = 0; axis < value->rank(); ++axis) {
    const index_t from =
        rearrange != nullptr ? rearrange->sources[axis] : axis - (value->rank() - source->rank());
    if (from == *inner->axis && value->shape[axis] == source->shape[from])
      return Coordinate{0, axis};
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Run>> block_of_ranges(const Value* data, const Value* indices) {
  const Concat* concat = made_by<Concat>(indices);
  if (concat == nullptr || concat->axis != indices->rank() - 1) return std::nullopt;
  std::vector<Run> runs;
  int last_axis = -1;
  Extent tuples = 1;
  for (const Value* part : indices->producer->inputs) {
    const auto coordinate = part->shape.back() == 1 ? coordinate_in(part) : std::nullopt;
    if (!coordinate) return std::nullopt;
    const Extent& extent = data->shape[runs.size()];
    Run run{coordinate->first + is_less(coordinate->first, 0) * extent, 1, 1};
    if (coordinate->axis) {
      // With the axes in any other order, the updates would not be laid out as the slice is.
      if (*coordinate->axis <= std::exchange(last_axis, *coordinate->axis)) return std::nullopt;
      run.count = part->shape[last_axis];
    }
    if (!provably_at_most(0, run.start) || !provably_at_most(run.start + run.count, extent))
      return std::nullopt;
    tuples = tuples * run.count;
    runs.push_back(run);
  }
  const bool each_once = tuples == product_of(indices->shape, 0, indices->rank() - 1);
  return each_once ? std::optional(runs) : std::nullopt;
}

}  // namespace etch::importer
