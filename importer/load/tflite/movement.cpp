// Translates TensorFlow Lite's operators that only move elements or work on shapes. As in its
// runtimes, they move quantised values without rescaling them.
#include <algorithm>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

Integers joined(std::initializer_list<Integers> parts) {
  Integers all;
  for (const Integers& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::int64_t from_front(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + rank : axis;
}

Integers option_list(const Operation& op, int field) {
  const std::vector<std::int32_t> list = op.options.list<std::int32_t>(field);
  return {list.begin(), list.end()};
}

// The first `count` of the file's axes, in the operator's layout.
Name leading_axes(Operation& op, std::int64_t count) {
  Integers axes = sequence(0, std::min<std::int64_t>(count, max_rank + 1));
  for (std::int64_t& axis : axes) axis = op.axis(axis);
  return op.w.list(axes);
}

// The stored value that stands for 0 in the result.
Name zero_of(Operation& op) {
  return op.w.scalar(op.output().type(), static_cast<double>(op.output().zero()));
}

// ---- Shapes

void reshape(Operation& op) {
  // The shape is an input, or in old files an option, in which [0] means a scalar.
  Integers stated = op.options.has(0) ? option_list(op, 0) : op.output().shape;
  if (op.output().rank() == 0 && stated == Integers{0}) stated.clear();
  const bool is_input = op.has(1) && op.input(1).rank() == 1;
  op.set_stored(op.w.reshape(op.raw(0), {is_input ? op.indices(1) : op.w.list(stated)}));
}

void squeeze(Operation& op) {
  const Integers axes = option_list(op, 0);
  op.set_stored(axes.empty() ? op.w.add("Squeeze", {op.raw(0)}) : op.w.squeeze(op.raw(0), axes));
}

void transpose(Operation& op) {
  Integers axes = op.integers(1);
  for (std::int64_t& axis : axes) axis = from_front(axis, static_cast<int>(axes.size()));
  op.set_stored(op.w.transpose(op.raw(0), axes));
}

void expand_dims(Operation& op) { op.set_stored(op.w.unsqueeze(op.raw(0), {op.integer(1)})); }
void shape(Operation& op) {
  op.set_stored(op.w.cast(op.w.sizes(op.raw(0), 0), op.output().type()));
}
void broadcast(Operation& op) { op.set_stored(op.w.add("Expand", {op.raw(0), op.indices(1)})); }
void fill(Operation& op) { op.set_stored(op.w.add("Expand", {op.raw(1), op.indices(0)})); }
void tile(Operation& op) { op.set_stored(op.w.add("Tile", {op.raw(0), op.indices(1)})); }
void range(Operation& op) { op.set_stored(op.w.add("Range", {op.raw(0), op.raw(1), op.raw(2)})); }

void zeros_like(Operation& op) {
  op.set_stored(op.w.add("Expand", {op.w.scalar(op.output().type(), 0), op.w.sizes(op.raw(0), 0)}));
}

void broadcast_shapes(Operation& op) {
  Writer& w = op.w;
  const Name first = w.add("Expand", {w.scalar(DType::boolean, 0), op.indices(0)});
  op.set_stored(w.cast(w.sizes(w.add("Expand", {first, op.indices(1)}), 0), op.output().type()));
}

// ---- Joining and splitting

void concatenate(Operation& op) {
  if (op.options.byte(1) != 0) refuse("a fused activation is not supported here");
  op.set_chosen(sequence(0, op.input_count()), [&](const Names& parts) {
    return op.w.concat(parts, op.axis(op.options.integer(0)));
  });
}

void pack(Operation& op) {
  const int axis = op.options.integer(1);
  op.set_chosen(sequence(0, op.input_count()), [&](Names parts) {
    for (Name& part : parts) part = op.w.unsqueeze(part, {axis});
    return op.w.concat(parts, axis);
  });
}

// Cuts input `index` into one part for each output: equal ones, unless there are `lengths`.
Names split_up(Operation& op, int index, std::int64_t axis, const Name& lengths = {}) {
  if (op.output_count() == 0) refuse("it has no outputs");
  source::Attributes attributes{{"axis", op.axis(axis)}};
  if (lengths.empty()) attributes["num_outputs"] = op.output_count();
  return op.w.add("Split", {op.stored(index), lengths}, attributes, op.output_count());
}

void unpack(Operation& op) {
  const int axis = op.options.integer(1);
  int index = 0;
  for (const Name& part : split_up(op, 0, axis)) op.set_stored(op.w.squeeze(part, {axis}), index++);
}

void split(Operation& op) {
  int index = 0;
  for (const Name& part : split_up(op, 1, op.integer(0))) op.set_stored(part, index++);
}

void split_unevenly(Operation& op) {
  Integers lengths = op.integers(1);
  const std::int64_t axis = op.integer(2);
  if (const auto rest = std::ranges::find(lengths, -1); rest != lengths.end()) {
    std::int64_t left = op.input(0).extent(axis) - 1;
    for (const std::int64_t length : lengths) left -= length;
    *rest = left;
  }
  int index = 0;
  for (const Name& part : split_up(op, 0, axis, op.w.list(lengths))) op.set_stored(part, index++);
}

// ---- Slices

// One element of an input, as a list.
Name element(Operation& op, int index, std::int64_t at) {
  return op.w.slice(op.indices(index), 0, at, at + 1);
}

void slice(Operation& op) {
  Writer& w = op.w;
  Name x = op.stored(0);
  const std::int64_t rank = op.input(1).extent(0);
  if (!op.input(1).data && op.input(2).data && std::ranges::count(op.integers(2), -1) == 0) {
    // A constant size at a run-time start. A Gather keeps the shape static, where a Slice would
    // not.
    for (std::int64_t axis = 0; axis < std::ssize(op.integers(2)); ++axis) {
      const Name at = w.add("Add", {w.iota(element(op, 2, axis)), element(op, 1, axis)});
      x = w.add("Gather", {x, at}, {{"axis", op.axis(axis)}});
    }
    return op.set_stored(x);
  }
  const Name starts = op.indices(1);
  const Name sizes = op.indices(2);
  const Name takes_rest = w.add("Less", {sizes, w.list({0})});
  const Name ends =
      w.add("Where", {takes_rest, w.list({INT32_MAX}), w.add("Add", {starts, sizes})});
  op.set_stored(w.add("Slice", {x, starts, ends, leading_axes(op, rank)}));
}

// NumPy's indexing. Each mask has a bit for each entry of the lists of starts, ends and steps.
void strided_slice(Operation& op) {
  enum Field { open_start, open_end, ellipsis, new_axis, single, end_is_length };
  Writer& w = op.w;
  const Integers steps = op.integers(3);
  if (steps.size() > 2 * max_rank)
    refuse("it has {} entries, more than a tensor's axes", steps.size());
  const auto is = [&](Field field, std::int64_t entry) {
    return (op.options.integer(field) >> entry & 1) != 0;
  };
  if (op.options.integer(new_axis) != 0) op.use_file_layout();
  Name x = op.stored(0);
  Integers dropped;
  Integers added;
  std::int64_t axis = 0;
  for (std::int64_t entry = 0; entry < std::ssize(steps); ++entry) {
    if (is(ellipsis, entry)) {
      axis = op.input(0).rank();
      for (std::int64_t later = entry + 1; later < std::ssize(steps); ++later)
        axis -= is(new_axis, later) ? 0 : 1;
      continue;
    }
    if (is(new_axis, entry)) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
      continue;
    }
    const bool rises = steps[entry] > 0;
    const Name start = is(open_start, entry) ? w.list({rises ? 0 : -1}) : element(op, 1, entry);
    if (is(single, entry)) {
      x = w.add("Gather", {x, start}, {{"axis", op.axis(axis)}});
      dropped.push_back(axis);
    } else if (!is(open_start, entry) || !is(open_end, entry) || steps[entry] != 1) {
      Name end = element(op, 2, entry);
      if (op.options.flag(end_is_length)) end = w.add("Add", {start, end});
      if (is(open_end, entry)) end = w.list({rises ? INT64_MAX : INT64_MIN});
      x = w.add("Slice", {x, start, end, w.list({op.axis(axis)}), w.list({steps[entry]})});
    }
    ++axis;
  }
  if (!dropped.empty()) x = w.squeeze(op.into_file_layout(x), dropped);
  op.set_stored(w.unsqueeze(x, added));
}

void reverse(Operation& op) {
  Name x = op.stored(0);
  for (const std::int64_t axis : op.integers(1))
    x = op.w.slice(x, op.axis(axis), -1, INT64_MIN, -1);
  op.set_stored(x);
}

// The start is clamped so that the whole update lies inside the tensor.
void update_slice(Operation& op) {
  Writer& w = op.w;
  const Name x = op.raw(0);
  const Name update = op.raw(1);
  // The last axes, which the update covers whole, need no indices.
  int axes = op.input(0).rank();
  while (axes > 1 && op.input(1).rank() >= axes &&
         op.input(0).shape[axes - 1] == op.input(1).shape[axes - 1])
    --axes;
  if (axes == 0) return op.set_stored(update);
  const Name counts = w.sizes(update, 0, axes);
  Names positions;
  for (int axis = 0; axis < axes; ++axis) {
    const Name count = w.sizes(update, axis, axis + 1);
    const Name room = w.add("Sub", {w.sizes(x, axis, axis + 1), count});
    const Name start = w.add("Max", {w.add("Min", {element(op, 2, axis), room}), w.list({0})});
    const Name along = w.unsqueeze(w.add("Add", {w.iota(count), start}), sequence(1, axes - axis));
    positions.push_back(w.unsqueeze(w.add("Expand", {along, counts}), {-1}));
  }
  op.set_stored(w.add("ScatterND", {x, w.concat(positions, -1), update}));
}

// ---- Gathers

void gather(Operation& op) {
  Writer& w = op.w;
  op.set_chosen({0}, [&](const Names& data) {
    if (op.options.integer(1) == 0)
      return w.add("Gather", {data[0], op.raw(1)}, {{"axis", op.options.integer(0)}});
    // GatherND has batch axes too, but picks along the axis that follows them.
    const int rank = op.input(0).rank();
    const int index_rank = op.input(1).rank();
    const std::int64_t axis = from_front(op.options.integer(0), rank);
    const std::int64_t batch = op.options.integer(1) + (op.options.integer(1) < 0 ? index_rank : 0);
    if (batch < 0 || batch > std::min<std::int64_t>(axis, index_rank))
      refuse("it cannot have {} batch axes", batch);
    const Name moved = w.transpose(
        data[0],
        joined({sequence(0, batch), {axis}, sequence(batch, axis), sequence(axis + 1, rank)}));
    const Name picked =
        w.add("GatherND", {moved, w.unsqueeze(op.indices(1), {-1})}, {{"batch_dims", batch}});
    const std::int64_t rest = index_rank + axis - batch;
    return w.transpose(
        picked, joined({sequence(0, batch), sequence(index_rank, rest), sequence(batch, index_rank),
                        sequence(rest, rest + rank - axis - 1)}));
  });
}

void gather_tuples(Operation& op) {
  op.set_stored(op.w.add("GatherND", {op.raw(0), op.indices(1)}));
}

void look_up(Operation& op) {
  if (is_floating(op.output().type()))
    return op.set_stored(op.w.add("Gather", {op.weights(1), op.raw(0)}));
  op.set_chosen({1}, [&](const Names& table) { return op.w.add("Gather", {table[0], op.raw(0)}); });
}

// ---- Padding

// The file has a pair of amounts for each axis. ONNX lists those before, and then those after.
Name amounts(Operation& op, int index) {
  return op.w.reshape(op.w.transpose(op.indices(index), {1, 0}), {op.w.list({-1})});
}

void pad(Operation& op) {
  op.set_stored(op.w.add("Pad", {op.stored(0), amounts(op, 1), op.has(2) ? op.raw(2) : zero_of(op),
                                 leading_axes(op, op.input(1).extent(0))}));
}

void mirror_pad(Operation& op) {
  Writer& w = op.w;
  Name x = op.stored(0);
  if (const bool repeats_edge = op.options.flag(0); !repeats_edge) {
    return op.set_stored(w.add("Pad",
                               {x, amounts(op, 1), "", leading_axes(op, op.input(1).extent(0))},
                               {{"mode", "reflect"}}));
  }
  const Integers pairs = op.integers(1);
  for (std::int64_t own = 0; 2 * own + 1 < std::ssize(pairs); ++own) {
    const std::int64_t axis = op.axis(own);
    Names parts{x};
    if (pairs[2 * own] > 0)
      parts.insert(parts.begin(), w.slice(x, axis, pairs[2 * own] - 1, INT64_MIN, -1));
    if (pairs[2 * own + 1] > 0) parts.push_back(w.slice(x, axis, -1, -1 - pairs[2 * own + 1], -1));
    x = w.concat(parts, axis);
  }
  op.set_stored(x);
}

// ---- Blocks

Entry by_blocks(std::string_view name, const char* onnx) {
  return {name, Layout::channels_first, [=](Operation& op) {
            op.set_stored(op.w.add(onnx, {op.stored(0)}, {{"blocksize", op.options.integer(0)}}));
          }};
}

// The sizes of a block along the axes that lie between the batch and the channels.
Integers block_shape(const Operation& op) {
  const Integers block = op.integers(1);
  if (block.empty() || block.size() > 2 || std::ranges::min(block) < 1)
    refuse("the block is {}, but needs one or two positive sizes", block);
  return block;
}

// For two axes: (N, H, W, C) to (N, H / a, a, W / b, b, C) to (a * b * N, H / a, W / b, C).
void space_to_batch(Operation& op) {
  Writer& w = op.w;
  const Integers block = block_shape(op);
  const auto count = std::ssize(block);
  const Name x =
      w.add("Pad", {op.raw(0), amounts(op, 2), zero_of(op), w.list(sequence(1, count + 1))});
  const Name blocks = w.add("Div", {w.sizes(x, 1, -1), w.list(block)});
  Names apart{w.sizes(x, 0, 1)};
  for (std::int64_t axis = 0; axis < count; ++axis)
    apart.insert(apart.end(), {w.slice(blocks, 0, axis, axis + 1), w.list({block[axis]})});
  apart.push_back(w.sizes(x, -1));
  const Name moved = w.transpose(w.reshape(x, apart),
                                 count == 1 ? Integers{2, 0, 1, 3} : Integers{2, 4, 0, 1, 3, 5});
  op.set_stored(w.reshape(moved, {w.list({-1}), blocks, apart.back()}));
}

void batch_to_space(Operation& op) {
  Writer& w = op.w;
  const Integers block = block_shape(op);
  const auto count = std::ssize(block);
  const Name x = op.raw(0);
  const Name moved = w.transpose(w.reshape(x, {w.list(block), w.list({-1}), w.sizes(x, 1)}),
                                 count == 1 ? Integers{1, 2, 0, 3} : Integers{2, 3, 0, 4, 1, 5});
  const Name whole = w.reshape(
      moved, {w.list({-1}), w.add("Mul", {w.sizes(x, 1, -1), w.list(block)}), w.sizes(x, -1)});
  op.set_stored(
      w.add("Pad", {whole, w.add("Neg", {amounts(op, 2)}), "", w.list(sequence(1, count + 1))}));
}

}  // namespace

Entries movement_entries() {
  using enum Layout;
  return {
      {"BATCH_TO_SPACE_ND", channels_last, batch_to_space},
      {"BROADCAST_ARGS", channels_last, broadcast_shapes},
      {"BROADCAST_TO", channels_last, broadcast},
      {"CONCATENATION", either, concatenate},
      by_blocks("DEPTH_TO_SPACE", "DepthToSpace"),
      {"DYNAMIC_UPDATE_SLICE", channels_last, update_slice},
      {"EMBEDDING_LOOKUP", channels_last, look_up},
      {"EXPAND_DIMS", channels_last, expand_dims},
      {"FILL", channels_last, fill},
      {"GATHER", channels_last, gather},
      {"GATHER_ND", channels_last, gather_tuples},
      {"MIRROR_PAD", either, mirror_pad},
      {"PACK", channels_last, pack},
      {"PAD", either, pad},
      {"PADV2", either, pad},
      {"RANGE", channels_last, range},
      {"RESHAPE", channels_last, reshape},
      {"REVERSE_V2", either, reverse},
      {"SHAPE", channels_last, shape},
      {"SLICE", either, slice},
      {"SPACE_TO_BATCH_ND", channels_last, space_to_batch},
      by_blocks("SPACE_TO_DEPTH", "SpaceToDepth"),
      {"SPLIT", either, split},
      {"SPLIT_V", either, split_unevenly},
      {"SQUEEZE", channels_last, squeeze},
      {"STRIDED_SLICE", either, strided_slice},
      {"TILE", channels_last, tile},
      {"TRANSPOSE", channels_last, transpose},
      {"UNPACK", channels_last, unpack},
      {"ZEROS_LIKE", channels_last, zeros_like},
  };
}

}  // namespace etch::importer::tflite
