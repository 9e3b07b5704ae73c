// Streams overlap-add, the last step of an inverse STFT, which sums frames that start `hop` samples
// apart.
//
// If a frame is three hops long, with parts a, b and c, then hop t of the result is c[t - 2] + b[t
// - 1] + a[t]. That is computed as delay(delay(c) + b) + a, where each delay keeps one hop of
// partial sums.
#include "graph/routines.hpp"
#include "rewrite/rewrite.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

constexpr std::int64_t most_overlapping_frames = 64;

// From (..., frames, size) to (..., samples). The first sample is the sum's sample `start`.
Value* added_up(Builder& b, Value* frames, std::int64_t hop, std::int64_t start,
                const Extent& samples) {
  const int axis = frames->rank() - 2;
  const std::int64_t size = frames->shape.back().constant();
  const std::int64_t hops = ceil_div(size, hop);
  if (hops > most_overlapping_frames) return nullptr;
  // Not `Builder::pad`, which would clamp these amounts by an open length.
  const auto with_zeros = [&](Value* x, std::int64_t before, std::int64_t after) {
    const auto zeros = [&](std::int64_t rows) {
      return b.filled(x->type, 0, joined({part_of(x->shape, 0, axis), {rows, hop}}));
    };
    return b.concat({zeros(before), x, zeros(after)}, axis);
  };
  frames = b.pad(frames, -1, 0, hops * hop - size, 0);
  Value* sum = b.slice(frames, -1, (hops - 1) * hop, hop);
  for (std::int64_t later = 1; later < hops; ++later) {
    Value* part = b.slice(frames, -1, (hops - 1 - later) * hop, hop);
    sum = b.add(with_zeros(sum, 1, 0), with_zeros(part, 0, later));
  }
  const Extent made = sum->shape[axis] * hop;
  sum = b.reshape(sum, joined({part_of(sum->shape, 0, axis), {made}}));
  if (!provably_at_most(start + samples, made))
    sum = b.pad(sum, -1, 0, max_of(start + samples - made, 0), 0);
  return b.slice(sum, -1, start, samples);
}

Value* of_col2im(Builder& b, const Node& node) {
  const auto& window = std::get<rules::window>(node.as<Call>()->options.front().value);
  const Shape& image = node.output()->shape;
  std::optional<int> long_axis;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    if (image[axis + 2] == 1 && along.size == 1 && along.before + along.after == 0) continue;
    if (std::exchange(long_axis, axis) || along.dilation != 1) return nullptr;
  }
  if (!long_axis) return nullptr;
  const rules::window_axis& along = window.axis[*long_axis];
  Value* columns = node.inputs[0];
  columns = b.reshape(columns, {image[0], image[1], along.size, columns->shape[2]});
  Value* sum = added_up(b, b.transpose(columns, {0, 1, 3, 2}), along.stride, along.before,
                        image[*long_axis + 2]);
  return sum != nullptr ? b.reshape(sum, image) : nullptr;
}

// The indices have to be 0, 1 ... size - 1, and then the same plus one hop, plus two, and so on.
Value* of_scatter(Builder& b, const Node& node, const IndexedAccess& scatter) {
  Value* data = node.inputs[0];
  Value* indices = node.inputs[1];
  Value* updates = node.inputs[2];
  if (!indices->constant || !data->is_static() || indices->count() == 0) return nullptr;
  const int axis = scatter.axis.value_or(0);
  const Shape others = part_of(b.move_axis(data, axis, -1)->shape, 0, data->rank() - 1);
  if (scatter.axis) {
    indices = b.move_axis(indices, axis, -1);
    updates = b.move_axis(updates, axis, -1);
    if (!indices->constant || part_of(updates->shape, 0, data->rank() - 1) != others)
      return nullptr;
  } else {
    if (indices->shape.back() != 1) return nullptr;
    updates = b.move_axis(b.reshape(updates, joined({{indices->count()}, others})), 0, -1);
  }
  const Integers list = indices->constant->integers();
  const std::int64_t count = updates->shape.back().constant();
  std::int64_t size = 1;
  while (size < count && list[size] == size) ++size;
  if (size == count || count % size != 0) return nullptr;
  const std::int64_t hop = list[size];
  if (hop < 1 || list.back() >= data->shape[axis].constant()) return nullptr;
  for (std::int64_t at = 0; at < std::ssize(list); ++at) {
    if (hop > list.back() || list[at] != at % count / size * hop + at % size) return nullptr;
  }
  Value* frames = b.reshape(updates, joined({others, {count / size, size}}));
  Value* sum = added_up(b, frames, hop, 0, data->shape[axis]);
  if (sum == nullptr) return nullptr;
  sum = b.move_axis(sum, -1, axis);
  const std::optional<Constant> base = uniform_element(data);
  return base && base->doubles().front() == 0 ? sum : b.add(data, sum);
}

}  // namespace

void overlap_and_add(Graph& graph) {
  replace_nodes(graph, [&](Node& node) -> Value* {
    const auto* call = node.as<Call>();
    if (call == nullptr || !is_floating(node.output()->type)) return nullptr;
    Builder b(graph, node);
    if (call->routine == "col2im") return of_col2im(b, node);
    const auto* scatter = node.as<IndexedAccess>();
    return scatter != nullptr && scatter->scatters == Fn::add ? of_scatter(b, node, *scatter)
                                                              : nullptr;
  });
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
