// The Builder's views, and its other operations that only move elements: concat, pad and gather.
#include <algorithm>
#include <cstring>

#include "graph/elementwise.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

namespace {

// A broadcast of a constant is not folded if it has more elements than this.
constexpr std::int64_t most_expanded = 1 << 20;
// A gather by up to this many evenly spaced rows of indices becomes that many slices.
constexpr std::int64_t most_sliced_rows = 8;

}  // namespace

Constant concatenated(const std::vector<Constant>& parts, int axis, const TensorType& type) {
  Constant result(type.type, type.static_shape());
  const std::int64_t blocks = product_of(type.shape, 0, axis).constant();
  auto next = result.writable<std::byte>().begin();
  for (std::int64_t block = 0; block < blocks; ++block) {
    for (const Constant& part : parts) {
      const std::size_t length = part.bytes().size() / blocks;
      next = std::ranges::copy(part.bytes().subspan(block * length, length), next).out;
    }
  }
  return result;
}

Value* Builder::rearrange(Value* value, const dims& sources) {
  if (sources == row_major_order::of(value->rank())) return value;
  TensorType result{value->type, {}};
  for (const index_t source : sources)
    result.shape.push_back(source < 0 ? 1 : value->shape[source]);
  if (Value* folded = fold_movement(value, result, [&](const Constant& from) {
        const layout moved = rules::rearranged_layout({from.strides()}, sources);
        return rules::is_dense(moved, result.declared())
                   ? from.reshaped(result.static_shape())
                   : from.strided(result.static_shape(), moved.strides);
      })) {
    return folded;
  }
  if (const auto* earlier = made_by<Rearrange>(value)) {
    dims combined;
    for (const index_t source : sources)
      combined.push_back(source < 0 ? -1 : earlier->sources[source]);
    Value* original = value->producer->inputs[0];
    // A unit axis that was dropped and is now put back in its place changes nothing.
    for (int axis = 0; combined.rank == original->rank() && axis < combined.rank; ++axis) {
      if (combined[axis] < 0 && original->shape[axis] == 1 &&
          std::ranges::count(combined, axis) == 0)
        combined[axis] = axis;
    }
    return rearrange(original, combined);
  }
  return add_node(Rearrange(sources), {value}, result);
}

Value* Builder::shallow(Value* value) {
  int depth = 0;
  for (const Value* each = value; made_by<View>(each) != nullptr; each = each->producer->inputs[0])
    ++depth;
  if (depth < most_nested_views || value->constant) return value;
  return add_node(Copy(row_major_order::of(value->rank())), {value}, *value);
}

Value* Builder::transpose(Value* value, const Integers& axes) {
  if (std::ssize(axes) != value->rank()) {
    refuse("the permutation {} has {} axes, but the tensor has {}", axes, axes.size(),
           value->rank());
  }
  checked_axes(axes, value->rank());
  return rearrange(value, rules::permute(row_major_order::of(value->rank()), to_dims(axes)));
}

Value* Builder::move_axis(Value* value, std::int64_t from, std::int64_t to) {
  const int rank = value->rank();
  const int moved = checked_axis(from, rank);
  return rearrange(value,
                   rules::with_inserted(rules::without(row_major_order::of(rank), only(moved)),
                                        only(checked_axis(to, rank)), moved));
}

Value* Builder::squeeze(Value* value, const Integers& axes) {
  const axis_set dropped = checked_axes(axes, value->rank());
  for (const std::int64_t axis : axes) {
    const Extent& extent = value->shape[checked_axis(axis, value->rank())];
    require_equal(extent, 1,
                  fmt::format("axis {} has extent {}, and only an extent of 1 can be squeezed",
                              axis, extent));
  }
  return rearrange(value, rules::without(row_major_order::of(value->rank()), dropped));
}

Value* Builder::unsqueeze(Value* value, const Integers& axes) {
  const axis_set added = checked_axes(axes, value->rank() + static_cast<int>(axes.size()));
  return rearrange(value, rules::with_inserted(row_major_order::of(value->rank()), added, -1));
}

Value* Builder::reshape(Value* value, const Shape& shape) {
  if (provably_equal(value->shape, shape)) return value;
  const TensorType result{value->type, shape};
  if (result.rank() > max_rank)
    refuse("the result would have {} axes, and the limit is {}", result.rank(), max_rank);
  require_equal(value->count(), result.count(),
                fmt::format("{} has {} elements, but {} has {}", value->shape, value->count(),
                            shape, result.count()));

  dims sources;
  int next = 0;
  const auto skip_units = [&] {
    while (next < value->rank() && value->shape[next] == 1) ++next;
  };
  for (const Extent& extent : shape) {
    if (extent != 1) skip_units();
    const bool same =
        next < value->rank() && provably_equal(Shape{value->shape[next]}, Shape{extent});
    if (!same && extent != 1) break;
    sources.push_back(same ? next++ : -1);
  }
  skip_units();
  if (sources.rank == result.rank() && next == value->rank()) return rearrange(value, sources);

  if (Value* folded = fold_movement(value, result, [&](const Constant& from) {
        return from.reshaped(result.static_shape());
      })) {
    return folded;
  }
  if (made_by<Reshape>(value) != nullptr) return reshape(value->producer->inputs[0], shape);
  return add_node(Reshape{}, {value}, result);
}

Value* Builder::slice(Value* value, std::int64_t along, const Extent& start, const Extent& count,
                      std::int64_t step) {
  const int axis = checked_axis(along, value->rank());
  if (count == 1) step = 1;
  if (step == 1 && start == 0 && provably_equal(Shape{count}, Shape{value->shape[axis]}))
    return value;
  TensorType result = *value;
  result.shape[axis] = count;
  if (start.is_constant()) {
    if (Value* folded = fold_movement(value, result, [&](const Constant& from) {
          const dims strides =
              rules::sliced_layout({from.strides()}, axis, count.constant(), step).strides;
          return from.strided(result.static_shape(), strides,
                              start.constant() * from.strides()[axis]);
        })) {
      return folded;
    }
  }
  return add_node(Slice(axis, count == 0 ? 0 : start, step), {value}, result);
}

Value* Builder::ring_slice(Value* ring, int axis, const Extent& position, std::int64_t count) {
  Slice rows(axis, position, 1);
  rows.wraps = true;
  TensorType part = *ring;
  part.shape[axis] = count;
  return add_node(rows, {ring}, part);
}

Value* Builder::expand(Value* value, const Shape& shape) {
  const TensorType result{value->type, shape};
  const int added = result.rank() - value->rank();
  if (added < 0) refuse("the shape {} does not broadcast to {}", value->shape, shape);
  if (provably_equal(joined({Shape(added, 1), value->shape}), shape))
    return unsqueeze(value, sequence(0, added));
  for (int axis = 0; axis < value->rank(); ++axis) {
    const Extent& extent = value->shape[axis];
    const Extent& wanted = shape[axis + added];
    if (extent == 1 || (!wanted.is_constant() && broadcast_extent(wanted, extent) == wanted))
      continue;
    require({{extent, false, wanted}, {extent, false, 1}},
            fmt::format("the shape {} does not broadcast to {}", value->shape, shape),
            status::size_mismatch);
  }
  const auto stretch = [&](const Constant& from) {
    const layout stretched =
        rules::stretched_layout({from.strides()}, value->declared(), result.declared(), 0);
    return from.strided(result.static_shape(), stretched.strides);
  };
  if (value->sizes) {
    if (Value* folded = fold_movement(value, result, stretch)) return folded;
  }
  // The Expand node is kept even when it is folded, so that flash can hold just its small operand.
  Value* expanded = add_node(Expand{}, {value}, result);
  if (value->constant && !expanded->constant && result.count().bound() <= most_expanded &&
      may_fold(result)) {
    expanded->constant = stretch(*value->constant);
    charge(expanded->constant->count());
  }
  return expanded;
}

Value* Builder::concat(const Values& all_parts, std::int64_t along,
                       const std::optional<Extent>& total) {
  TensorType result = *all_parts.at(0);
  const int axis = checked_axis(along, result.rank());
  // Each part's offset is the sum of the extents before it. If many parts have run-time sizes, join
  // a few at a time, to keep those formulas short.
  constexpr std::ptrdiff_t few = 8;
  const auto has_own_size = [&](const Value* part) {
    return part->rank() == result.rank() && !part->shape[axis].is_constant();
  };
  if (std::ranges::count_if(all_parts, has_own_size) > few) {
    const std::ptrdiff_t share = ceil_div(std::ssize(all_parts), few);
    Values groups;
    for (auto first = all_parts.begin(); first != all_parts.end();) {
      const Values group(first, first + std::min(share, all_parts.end() - first));
      first += std::ssize(group);
      Extent length = 0;
      for (const Value* part : group)
        length = length + part->shape[checked_axis(axis, part->rank())];
      groups.push_back(concat(group, axis, group.size() > 1 ? named_size(length) : length));
    }
    return concat(groups, axis, total);
  }

  Extent sum = 0;
  Values parts;
  for (Value* part : all_parts) {
    const std::string rule = fmt::format("{} and {} must agree on all but axis {} to be joined",
                                         all_parts[0]->text(), part->text(), axis);
    if (part->rank() != result.rank() || part->type != result.type) throw Refusal(rule);
    for (int other = 0; other < result.rank(); ++other) {
      if (other == axis) continue;
      require_equal(result.shape[other], part->shape[other], rule);
      if (part->shape[other].is_constant()) result.shape[other] = part->shape[other];
    }
    sum = sum + part->shape[axis];
    if (part->shape[axis] != 0) parts.push_back(part);
  }
  result.shape[axis] = total.value_or(sum);
  if (parts.size() <= 1) return reshape(parts.empty() ? all_parts[0] : parts[0], result.shape);

  std::vector<Constant> pieces;
  if (std::ranges::all_of(parts, [](const Value* part) { return part->constant.has_value(); }) &&
      may_fold(result)) {
    for (const Value* part : parts) pieces.push_back(*part->constant);
    return constant(concatenated(pieces, axis, result));
  }
  std::vector<Extent> pool;
  for (const Value* part : parts) {
    const auto known = known_sizes(part);
    if (!known || !result.is_static()) return add_node(Concat(axis), parts, result);
    pieces.push_back(
        Constant::from(DType::int64, part->static_shape(),
                       sequence(std::ssize(pool), std::ssize(pool) + std::ssize(*known))));
    pool.insert(pool.end(), known->begin(), known->end());
  }
  std::vector<Extent> elements;
  for (const std::int64_t index :
       concatenated(pieces, axis, {DType::int64, result.shape}).integers())
    elements.push_back(pool[index]);
  return sizes(elements, result.static_shape(), result.type);
}

Value* Builder::pad(Value* value, std::int64_t along, const Extent& before, const Extent& after,
                    Operand filler) {
  const int axis = checked_axis(along, value->rank());
  const Extent extent = value->shape[axis];
  const Extent total = extent + before + after;
  require_at_most(0, total,
                  fmt::format("padding by {} and {} crops more than the {} elements of axis {}",
                              before, after, extent, axis));
  // Cropping on one side may go on into the padding of the other.
  const Extent front = min_of(max_of(before, 0), total);
  const Extent back = min_of(max_of(after, 0), total);
  Value* kept =
      slice(value, axis, min_of(max_of(before * -1, 0), extent), max_of(total - front - back, 0));
  Value* element =
      filler.value != nullptr ? reshape(filler.value, {}) : scalar(value->type, filler.number);
  const auto border = [&](const Extent& amount) {
    Shape shape = value->shape;
    shape[axis] = amount;
    return expand(element, shape);
  };
  return concat({border(front), kept, border(back)}, axis, total);
}

Value* Builder::gather_constant_indices(Value* data, const Constant& indices, int axis,
                                        const TensorType& result) {
  const Extent& extent = data->shape[axis];
  Integers list = indices.integers();
  if (list.empty()) return nullptr;
  const auto [lowest, highest] = std::ranges::minmax(list);
  const auto inside = [&](std::int64_t index) {
    const std::int64_t needed = index < 0 ? -rules::saturate(index, extent.bound())
                                          : rules::saturate(index, extent.bound()) + 1;
    require_at_most(
        needed, extent,
        fmt::format("the index {} is out of range for axis {}, of extent {}", index, axis, extent),
        status::index_out_of_range);
  };
  inside(lowest);
  inside(highest);
  if (!extent.is_constant() && lowest < 0 && highest >= 0) return nullptr;
  const Extent base = !extent.is_constant() && lowest < 0 ? extent : 0;
  for (std::int64_t& index : list)
    index += index < 0 && extent.is_constant() ? extent.constant() : 0;

  if (Value* folded = fold_movement(data, result, [&](const Constant& from) {
        Constant picked(from.type(), result.static_shape());
        const std::size_t block =
            product_of(data->shape, axis + 1, data->rank()).constant() * size_of(from.type());
        auto next = picked.writable<std::byte>().begin();
        for (std::size_t outer = 0; outer < from.bytes().size();
             outer += block * extent.constant()) {
          for (const std::int64_t index : list)
            next = std::ranges::copy(from.bytes().subspan(outer + index * block, block), next).out;
        }
        return picked;
      })) {
    return folded;
  }

  const auto sliced = [&](std::int64_t length) -> Value* {
    if (std::ssize(list) > length * most_sliced_rows) return nullptr;
    const std::int64_t step = length > 1 ? list[1] - list[0] : 1;
    for (std::int64_t at = 0; at < std::ssize(list); ++at) {
      if (step == 0 || (at % length != 0 && list[at] - list[at - 1] != step)) return nullptr;
    }
    Values rows;
    for (std::int64_t at = 0; at < std::ssize(list); at += length)
      rows.push_back(slice(data, axis, base + list[at], length, step));
    return reshape(concat(rows, axis), result.shape);
  };
  Value* whole = sliced(std::ssize(list));
  return whole != nullptr || indices.shape().size() < 2 ? whole : sliced(indices.shape().back());
}

Value* Builder::gather(Value* data, Value* indices, std::int64_t along) {
  const int axis = checked_axis(along, data->rank());
  const Extent extent = data->shape[axis];
  const TensorType result{data->type, joined({part_of(data->shape, 0, axis), indices->shape,
                                              part_of(data->shape, axis + 1, data->rank())})};
  if (indices->constant) {
    if (Value* simpler = gather_constant_indices(data, *indices->constant, axis, result))
      return simpler;
    // They are known to be in range, and take half the flash in 32 bits.
    if (indices->type == DType::int64 && extent.bound() <= INT32_MAX)
      indices = cast(indices, DType::int32);
  } else if (indices->sizes && indices->sizes->size() == 1) {
    const Extent index = indices->sizes->front();
    const std::string rule =
        fmt::format("the index {} must lie within axis {}, of extent {}", index, axis, extent);
    require_at_most(index + 1, extent, rule, status::index_out_of_range);
    require_at_most(extent * -1, index, rule, status::index_out_of_range);
    return reshape(slice(data, axis, index + is_less(index, 0) * extent, 1), result.shape);
  }
  return add_node(Gather(axis), {data, indices}, result);
}

}  // namespace etch::importer
