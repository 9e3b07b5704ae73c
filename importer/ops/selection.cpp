// Operators whose data decides which elements they return: NonZero, TopK, Unique and the like.
#include "etch/ops/nonzero.hpp"
#include "graph/routines.hpp"
#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// A symbol for a data-dependent number of results, up to `most`.
std::shared_ptr<Symbol> count_up_to(OnnxNode& node, std::int64_t most) {
  return node.builder.new_symbol(node.source().label() + " count", {0, most});
}

Value* nothing(Builder& b, const Integers& shape) {
  return b.constant(Constant(DType::int64, shape));
}

Constant folded_nonzero(const Constant& x) {
  return with_type(x.type(), [&]<class T>(T) {
    const index_t count = detail::count_nonzero(x.elements<T>().data(), x.count());
    Constant result(DType::int64, {std::ssize(x.shape()), count});
    detail::list_nonzero(result.writable<std::int64_t>().data(), count, x.elements<T>().data(),
                         to_dims(x.shape()));
    return result;
  });
}

Value* nonzero(OnnxNode& node, Value* x) {
  Builder& b = node.builder;
  if (x->constant && b.may_fold({DType::int64, {x->rank(), x->count()}}))
    return b.constant(folded_nonzero(*x->constant));
  if (x->count().bound() == 0) return nothing(b, {x->rank(), 0});
  const Counting call(count_up_to(node, x->count().bound()), "nonzero");
  return b.add_node(call, {x}, {DType::int64, {x->rank(), Extent(call.count)}});
}

// The input and its axis; without the attribute, all its elements in a row.
std::pair<Value*, int> along_axis_or_flat(OnnxNode& node) {
  Value* x = node.input(0);
  if (node.has("axis")) return {x, checked_axis(node.integer("axis"), x->rank())};
  return {node.builder.reshape(x, {x->count()}), 0};
}

void compress(OnnxNode& node) {
  Builder& b = node.builder;
  if (node.input(1)->rank() != 1) refuse("the condition needs rank 1");
  const auto [x, axis] = along_axis_or_flat(node);
  node.set_output(b.gather(x, b.squeeze(nonzero(node, node.input(1)), {0}), axis));
}

void unique(OnnxNode& node) {
  Builder& b = node.builder;
  const auto [x, axis] = along_axis_or_flat(node);
  const Enumerator order{"listed", node.flag("sorted", true) ? "ascending" : "as_found"};
  Values lists(3, nothing(b, {0}));
  if (const Extent slices = x->shape[axis]; slices.bound() > 0) {
    const Counting call(count_up_to(node, slices.bound()), "unique", {{"order", order}});
    const TensorType distinct{DType::int64, {Extent(call.count)}};
    lists = b.call(call, {b.move_axis(x, axis, 0)}, {distinct, {DType::int64, {slices}}, distinct});
  }
  if (node.wants(0)) node.set_output(b.gather(x, lists[0], axis));
  for (int index = 0; index < 3; ++index) node.set_output(index + 1, lists[index]);
}

void top_k(OnnxNode& node) {
  Builder& b = node.builder;
  const std::int64_t axis = node.integer("axis", -1);
  Value* x = b.move_axis(node.input(0), axis, -1);
  const Extent length = x->shape.back();
  const Shape asked =
      node.has("k") ? Shape{node.integer("k")} : node.sizes_input(1, 0, length.bound());
  if (asked.size() != 1) refuse("K needs exactly one element");
  const Extent& k = asked.front();
  const std::string rule = fmt::format("k = {} must be from 0 to the axis's extent, {}", k, length);
  b.require_at_most(0, k, rule);
  b.require_at_most(k, length, rule);
  node.ignore("sorted");  // if it is 0, any order will do

  const TopK call(node.flag("largest", true));
  const Shape shape = joined({part_of(x->shape, 0, x->rank() - 1), {k}});
  const Values results = b.call(call, {x}, {{x->type, shape}, {DType::int64, shape}});
  for (int index = 0; index < 2; ++index)
    node.set_output(index, b.move_axis(results[index], -1, axis));
}

void non_max_suppression(OnnxNode& node) {
  Builder& b = node.builder;
  Value* boxes = node.input(0);
  Value* scores = node.input(1);
  const std::string rule = "the boxes must be [batch, box, 4] and the scores [batch, class, box]";
  if (boxes->rank() != 3 || scores->rank() != 3) throw Refusal(rule);
  b.require_equal(boxes->shape[0], scores->shape[0], rule);
  b.require_equal(boxes->shape[1], scores->shape[2], rule);
  b.require_equal(boxes->shape[2], 4, rule);
  const bool centred = node.flag("center_point_box");
  const auto scalar_input = [&](int index) -> Value* {
    Value* given = node.optional_input(index);
    return given == nullptr || given->count() == 0 ? nullptr : b.reshape(given, {});
  };

  const std::int64_t box_count = scores->shape[2].bound();
  const Extent asked = scalar_input(2) != nullptr ? node.sizes_input(2, 0, box_count, true)[0] : 0;
  const Extent per_class = min_of(max_of(asked, 0), box_count);
  const std::int64_t most = (scores->shape[0] * scores->shape[1] * per_class).bound();
  if (most == 0) return node.set_output(nothing(b, {0, 3}));

  Values inputs{boxes, scores, scalar_input(3)};
  if (inputs[2] == nullptr) inputs[2] = b.scalar(DType::float32, 0);
  if (Value* floor = scalar_input(4)) inputs.push_back(floor);
  Attributes settings{{"format", Enumerator{"box_format", centred ? "centre_and_size" : "corners"}},
                      {"per_class", per_class},
                      {"overlap_limit", ElementOf{2}}};
  if (inputs.size() > 3)
    settings.insert(settings.end(), {{"has_floor", true}, {"floor", ElementOf{3}}});
  const Suppression call(count_up_to(node, most), settings);
  node.set_output(b.add_node(call, inputs, {DType::int64, {Extent(call.count), 3}}));
}

const Family family(
    "Selection",
    {
        {"Compress", compress},
        {"NonMaxSuppression", non_max_suppression, "a score has to be above score_threshold"},
        {"NonZero", [](OnnxNode& node) { node.set_output(nonzero(node, node.input(0))); }},
        {"TopK", top_k, "NaN counts as the largest"},
        {"Unique", unique, "NaNs count as one value, the largest"},
    });

}  // namespace
}  // namespace etch::importer
