// Speeds up pixel shuffles on a desktop. A transposed convolution or a DepthToSpace moves channels
// into the spatial axes, which in channels-last layout copies runs of channels. If those runs are
// short, it is faster for the convolution to write planes, and for one copy to interleave their
// rows.
#include <algorithm>

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

// One factor of an axis of the source. `stride` is its stride if the source is row-major.
struct Factor {
  std::int64_t extent;
  std::int64_t stride;
};
using Axes = std::vector<std::vector<Factor>>;  // outermost first

// Regroups the factors for a reshape. Empty if a new axis does not end at a factor's boundary.
std::optional<Axes> regrouped(const Axes& axes, const Integers& shape) {
  std::vector<Factor> rest;
  for (const auto& axis : axes) rest.insert(rest.end(), axis.begin(), axis.end());
  Axes result;
  auto next = rest.begin();
  for (std::int64_t wanted : shape) {
    auto& axis = result.emplace_back();
    while (wanted > 1) {
      const std::int64_t taken = std::min(wanted, next->extent);
      if (std::max(wanted, next->extent) % taken != 0) return {};
      wanted /= taken;
      next->extent /= taken;
      axis.push_back({taken, next->stride * next->extent});
      if (next->extent == 1) ++next;
    }
  }
  return result;
}

std::optional<Axes> after(const Node& view, const Axes& axes) {
  if (view.as<Reshape>() != nullptr) return regrouped(axes, view.output()->static_shape());
  const Rearrange* rearrange = view.as<Rearrange>();
  if (rearrange == nullptr) return {};
  Axes result;
  for (const index_t source : rearrange->sources)
    result.push_back(source < 0 ? std::vector<Factor>{} : axes[source]);
  return result;
}

// Rebuilds `result` from `source` with one copy. `axes` are the factors of its axes.
void interleave(Graph& graph, Value* source, Value* result, const Axes& axes) {
  std::vector<Factor> factors;
  for (const auto& axis : axes) factors.insert(factors.end(), axis.begin(), axis.end());
  if (std::ssize(factors) > max_rank) return;
  std::vector<Factor> sorted = factors;
  std::ranges::sort(sorted, std::greater{}, &Factor::stride);
  Shape split;
  for (const Factor& factor : sorted) split.emplace_back(factor.extent);
  Integers order;
  for (const Factor& factor : factors)
    order.push_back(std::ranges::find(sorted, factor.stride, &Factor::stride) - sorted.begin());

  Builder b(graph, *result->producer);
  const auto in_planes = [&](Value* value) {
    return b.add_node(Copy(row_major_order::of(value->rank())), {value}, *value);
  };
  Value* moved = b.transpose(b.reshape(in_planes(source), split), order);
  graph.replace(result, b.reshape(in_planes(moved), result->shape));
}

void shuffle_after(Graph& graph, const Node& conv) {
  Value* source = conv.output();
  while (source->sole_user() != nullptr &&
         source->sole_user()->operation->role() == Role::elementwise &&
         provably_equal(source->sole_user()->output()->shape, source->shape))
    source = source->sole_user()->output();
  const Integers shape = source->static_shape();
  Axes axes(shape.size());
  std::int64_t stride = checked_count(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes[axis].push_back({shape[axis], stride /= shape[axis]});
  }
  Value* result = source;
  while (result->sole_user() != nullptr) {
    std::optional<Axes> next = after(*result->sole_user(), axes);
    if (!next) break;
    axes = std::move(*next);
    result = result->sole_user()->output();
  }
  // The last axis has to be the source's, with some of its channels inside.
  if (result->rank() != source->rank() || axes.back().size() != 2 || axes.back()[0].stride != 1 ||
      axes.back()[1].stride < checked_count(shape) / shape[0] / shape[1])
    return;
  if (result->shape[1].constant() / conv.as<Conv>()->groups < 8)
    interleave(graph, source, result, axes);
}

}  // namespace

void shuffle_planes(Graph& graph, const Settings& settings) {
  if (!spends_ram_on_speed(graph, settings)) return;
  for (const Node& node : graph.nodes) {
    if (node.as<Conv>() != nullptr && node.inputs[1]->packing == nullptr &&
        node.output()->type == DType::float32 && node.output()->is_static() &&
        node.output()->shape.back().constant() >= 16 && node.output()->count().bound() > 0 &&
        node.output()->rank() > 2)
      shuffle_after(graph, node);
  }
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
