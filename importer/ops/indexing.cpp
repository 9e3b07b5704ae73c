// Gathers and scatters by tuples of indices and by single elements.
#include "ops/indexing.hpp"

#include <algorithm>

#include "etch/ops/gather.hpp"
#include "graph/routines.hpp"
#include "ops/index_grid.hpp"

namespace etch::importer {

namespace {

bool has_known_elements(const Value* value) { return value->constant || value->sizes; }

// The flat position in `data` of each constant index, computed by the library's own loop.
template <template <class> class Walk>
Integers targets_of(const Builder& b, const Value* data, const Value* indices, int axis) {
  // Empty index tuples take no space in the file, so check their number against the budget.
  if (indices->count() == 0)
    b.require_room(product_of(indices->shape, 0, indices->rank() - 1).constant());
  const Integers list = indices->constant->integers();
  Integers targets;
  const Walk<std::int64_t> walk{data->declared(), {list.data(), indices->declared()}, axis};
  if (walk([&](index_t /*at*/, index_t target) { targets.push_back(target); }) != status::ok)
    refuse("an index is out of range for the shape {}", data->shape);
  return targets;
}

// Merges the first `leading` axes and uses a plain Gather, which can be constant-folded.
Value* pick(Builder& b, Value* data, int leading, const Integers& targets, const Shape& result) {
  Value* rows = b.reshape(
      data, {product_of(data->shape, 0, leading), product_of(data->shape, leading, data->rank())});
  return b.reshape(b.gather(rows, b.integers(targets), 0), result);
}

Value* replace_known(Builder& b, Value* data, int leading, const Integers& targets,
                     Value* updates) {
  const std::int64_t rows = product_of(data->shape, 0, leading).constant();
  const Extent width = product_of(data->shape, leading, data->rank());
  Integers sources = sequence(0, rows);
  for (std::int64_t at = 0; at < std::ssize(targets); ++at) sources[targets[at]] = rows + at;
  Value* both = b.concat(
      {b.reshape(data, {rows, width}), b.reshape(updates, {std::ssize(targets), width})}, 0);
  return pick(b, both, 1, sources, data->shape);
}

void check_element_indices(Builder& b, const Value* data, const Value* indices, int axis) {
  if (indices->rank() != data->rank())
    refuse("the indices have rank {}, and the data {}", indices->rank(), data->rank());
  for (int other = 0; other < data->rank(); ++other) {
    if (other == axis) continue;
    b.require_at_most(indices->shape[other], data->shape[other],
                      fmt::format("the indices {} are longer than the data {} on axis {}",
                                  indices->shape, data->shape, other));
  }
}

int tuple_width(const Value* data, const Value* indices, std::int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(data->rank(), indices->rank())) {
    refuse("the data and the indices need more axes than the {} batch axes, but have {} and {}",
           batch_axes, data->rank(), indices->rank());
  }
  const std::int64_t width = indices->shape.back().constant();
  if (batch_axes + width > data->rank()) {
    refuse("each index names {} axes, but the data has only {}", width, data->rank() - batch_axes);
  }
  return static_cast<int>(width);
}

// The slice of each leading axis, if the tuples list a strided block in row-major order. This is
// how exporters write an assignment to a slice.
std::optional<std::vector<Run>> strided_block(const Value* data, const Value* indices, int width) {
  const TensorType leading{data->type, part_of(data->shape, 0, width)};
  if (!indices->constant) return block_of_ranges(data, indices);
  if (!leading.is_static()) return std::nullopt;
  const Integers extents = leading.static_shape();
  const Integers list = indices->constant->integers();
  const std::int64_t tuples = product_of(indices->shape, 0, indices->rank() - 1).constant();
  const auto position = [&](std::int64_t tuple, int axis) {
    const index_t found = detail::resolve_index(list[tuple * width + axis], extents[axis]);
    if (found < 0) {
      refuse("the index {} is out of range for axis {}, of extent {}", list[tuple * width + axis],
             axis, extents[axis]);
    }
    return found;
  };
  std::vector<Run> runs(width);
  std::int64_t period = 1;
  for (int axis = width - 1; axis >= 0; --axis) {
    const std::int64_t start = position(0, axis);
    const auto continues = [&](std::int64_t tuple) {
      return tuple < tuples &&
             std::ranges::all_of(
                 sequence(0, axis),
                 [&](int outer) { return position(tuple, outer) == position(0, outer); });
    };
    std::int64_t count = 1;
    while (continues(count * period)) ++count;
    const std::int64_t step = count > 1 ? position(period, axis) - start : 1;
    for (std::int64_t tuple = 0; tuple < tuples; ++tuple) {
      if (step == 0 || position(tuple, axis) != start + tuple / period % count * step)
        return std::nullopt;
    }
    runs[axis] = {start, count, step};
    period *= count;
  }
  return period == tuples ? std::optional(runs) : std::nullopt;
}

Value* assign_block(Builder& b, Value* data, const std::vector<Run>& runs, Value* updates,
                    Fn combine) {
  const auto block_of = [&](Value* whole) {
    for (int axis = 0; axis < std::ssize(runs); ++axis)
      whole = b.slice(whole, axis, runs[axis].start, runs[axis].count, runs[axis].step);
    return whole;
  };
  Value* old = block_of(data);
  updates = b.reshape(updates, old->shape);
  if (combine != Fn::replace) updates = b.map(combine, {old, updates});
  if (old == data) return updates;
  Value* result = b.variable(Variable::Kind::patched, *data);
  b.store(result, data);
  b.store(block_of(result), updates);
  return result;
}

Fn combining_function(const std::string& reduction, DType type) {
  if (reduction == "none") return Fn::replace;
  if (type == DType::boolean)
    return reduction == "add" || reduction == "max" ? Fn::logical_or : Fn::logical_and;
  if (reduction == "add" || reduction == "mul") return reduction == "add" ? Fn::add : Fn::multiply;
  return reduction == "max" ? Fn::max : Fn::min;
}

// The entry for a scatter, given the function that does one.
auto scattering(Value* (*scatter)(OnnxNode&, Value* data, Value* updates, Fn combine)) {
  return [scatter](OnnxNode& node) {
    Builder& b = node.builder;
    Value* data = node.input(0);
    Value* updates = node.input(2);
    const std::string reduction =
        node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    if (reduction != "mean")
      return node.set_output(
          scatter(node, data, updates, combining_function(reduction, data->type)));
    if (data->type == DType::boolean || data->type == DType::uint64)
      refuse("a mean of {} is not supported", data->type);
    // The old value counts as one of those averaged. Integers round down.
    const DType wide = is_floating(data->type) ? b.widened(data)->type : DType::int64;
    Value* sums = scatter(node, b.cast(data, wide), b.cast(updates, wide), Fn::add);
    Value* counts =
        scatter(node, b.filled(wide, 1, data->shape), b.filled(wide, 1, updates->shape), Fn::add);
    if (!is_floating(wide)) sums = b.subtract(sums, b.map(Fn::mod, {sums, counts}));
    node.set_output(b.cast(b.divide(sums, counts), data->type));
  };
}

Value* scatter_nd(OnnxNode& node, Value* data, Value* updates, Fn combine) {
  Builder& b = node.builder;
  Value* indices = node.input(1);
  const int width = tuple_width(data, indices, 0);
  require_shape(b, updates,
                joined({part_of(indices->shape, 0, indices->rank() - 1),
                        part_of(data->shape, width, data->rank())}),
                "updates");
  if (updates->count() == 0) return data;
  if (indices->constant && data->is_static()) {
    const Integers targets = targets_of<detail::index_tuples>(b, data, indices, 0);
    if (combine == Fn::replace && has_known_elements(data) && has_known_elements(updates))
      return replace_known(b, data, width, targets, updates);
  }
  if (const auto runs = strided_block(data, indices, width))
    return assign_block(b, data, *runs, updates, combine);
  return b.add_node(IndexedAccess::scatter_nd(combine), {data, indices, updates}, *data);
}

int read_axis(OnnxNode& node) { return checked_axis(node.integer("axis"), node.input(0)->rank()); }

Value* scatter_by_element(OnnxNode& node, Value* data, Value* updates, Fn combine) {
  return scatter_elements(node.builder, data, node.input(1), updates, read_axis(node), combine);
}

void gather_by_element(OnnxNode& node) {
  node.set_output(gather_elements(node.builder, node.input(0), node.input(1), read_axis(node)));
}

void gather_by_tuple(OnnxNode& node) {
  node.set_output(
      gather_nd(node.builder, node.input(0), node.input(1), node.integer("batch_dims", 0)));
}

const Family family("Indexing", {
                                    {"GatherElements", gather_by_element},
                                    {"GatherND", gather_by_tuple},
                                    {"Scatter", scattering(scatter_by_element)},
                                    {"ScatterElements", scattering(scatter_by_element)},
                                    {"ScatterND", scattering(scatter_nd)},
                                });

}  // namespace

Value* gather_nd(Builder& b, Value* data, Value* indices, std::int64_t batch_dims) {
  const int width = tuple_width(data, indices, batch_dims);
  const int batch_axes = static_cast<int>(batch_dims);
  for (int axis = 0; axis < batch_axes; ++axis) {
    b.require_equal(data->shape[axis], indices->shape[axis],
                    fmt::format("the data {} and the indices {} differ on batch axis {}",
                                data->shape, indices->shape, axis));
  }
  const Shape shape = joined({part_of(indices->shape, 0, indices->rank() - 1),
                              part_of(data->shape, batch_axes + width, data->rank())});
  if (indices->constant && data->is_static()) {
    const Integers targets = targets_of<detail::index_tuples>(b, data, indices, batch_axes);
    return pick(b, data, batch_axes + width, targets, shape);
  }
  return b.add_node(IndexedAccess::gather_nd(static_cast<int>(batch_axes)), {data, indices},
                    {data->type, shape});
}

Value* gather_elements(Builder& b, Value* data, Value* indices, int axis) {
  check_element_indices(b, data, indices, axis);
  if (indices->constant && data->is_static()) {
    const Integers targets = targets_of<detail::index_elements>(b, data, indices, axis);
    if (has_known_elements(data)) return pick(b, data, data->rank(), targets, indices->shape);
  }
  return b.add_node(IndexedAccess::gather_elements(axis), {data, indices},
                    {data->type, indices->shape});
}

Value* scatter_elements(Builder& b, Value* data, Value* indices, Value* updates, int axis,
                        Fn combine) {
  check_element_indices(b, data, indices, axis);
  require_shape(b, updates, indices->shape, "updates");
  if (updates->count() == 0) return data;
  if (indices->constant && data->is_static()) {
    const Integers targets = targets_of<detail::index_elements>(b, data, indices, axis);
    if (combine == Fn::replace && has_known_elements(data) && has_known_elements(updates))
      return replace_known(b, data, data->rank(), targets, updates);
  }
  return b.add_node(IndexedAccess::scatter_elements(axis, combine), {data, indices, updates},
                    *data);
}

Value* positions_along(Builder& b, const Shape& shape, int axis, DType type) {
  return b.unsqueeze(b.iota(type, shape[axis]), sequence(1, std::ssize(shape) - axis));
}

void require_shape(Builder& b, const Value* value, const Shape& shape, std::string_view name) {
  const std::string rule =
      fmt::format("{} has the shape {}, but needs {}", name, value->shape, shape);
  if (value->shape.size() != shape.size()) throw Refusal(rule);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    b.require_equal(value->shape[axis], shape[axis], rule);
}

}  // namespace etch::importer
