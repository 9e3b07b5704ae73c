// Packs constant float weights into the panels that the target's GEMM microkernels read, and
// drops the tables that its kernels do not read.
#include <map>
#include <tuple>

#include "cost/desktop_convolution.hpp"
#include "etch/kernels/planar/plan.hpp"
#include "etch/ops/fourier.hpp"
#include "graph/packing.hpp"
#include "graph/routines.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

namespace {

// `groups` is 0 for the right operand of a product.
Constant packed(const Builder& b, const Constant& weights, std::int64_t groups, int panel) {
  return with_type(weights.type(), [&]<class T>(T) {
    // A matrix of depth by columns is, transposed, a set of filters with no spatial axis.
    const dims axes = groups == 0 ? dims{2, {1, 0}}
                                  : row_major_order::of(static_cast<int>(weights.shape().size()));
    const dims filters = rules::permute(to_dims(weights.shape()), axes);
    groups = std::max<std::int64_t>(groups, 1);
    const std::int64_t size = kernels::matrices_of(filters, groups).packed_size(panel);
    b.require_room(size);
    Constant result(weights.type(), {size});
    kernels::pack_filters(result.writable<T>().data(), weights.elements<T>().data(), filters,
                          rules::permute(weights.strides(), axes), groups, panel);
    return result;
  });
}

// The 32-bit cores use an FFT kernel with twiddle factors of its own, for most lengths. The graph's
// table is then replaced with an empty one, whose shape still gives the frame's length.
void drop_twiddle_factors(Graph& graph, Node& transform) {
  const index_t length = transform.inputs[1]->declared()[0];
  const auto kind = detail::frame_kind_of(length, transform.inputs[0]->shape[2].constant());
  if (transform.output()->type != DType::float32 || !detail::has_built_in_twiddles(length, kind))
    return;
  transform.set_input(1, Builder(graph, transform).constant(Constant(DType::float32, {length, 0})));
}

}  // namespace

void pack_weights(Graph& graph, const Settings& settings) {
  std::map<std::tuple<int, std::int64_t, int>, Value*> done;
  for (Node& node : graph.nodes) {
    if (node.as<Fourier>() != nullptr && settings.target.address_bits == 32)
      drop_twiddle_factors(graph, node);
    const Conv* conv = node.as<Conv>();
    if (conv == nullptr && (node.as<MatMul>() == nullptr || node.inputs[1]->rank() != 2)) continue;
    Value* weights = node.inputs[1];
    if (!is_constant(weights) || weights->packing != nullptr) continue;
    const std::int64_t groups = conv != nullptr ? conv->groups : 0;
    const simd::description& backend = *settings.target.backend;
    const bool is_planar = conv != nullptr && backend.uses_planar_convolution &&
                           ConvolutionCycles(node).favours_planar();
    const int panel = is_planar ? planar_panel : backend.float_panel;
    Value*& result = done[{weights->id, groups, panel}];
    if (result == nullptr) {
      Builder b(graph, node);
      result = b.constant(packed(b, *weights->constant, groups, panel));
      result->name = weights->name;
      result->packing = std::make_shared<Packing>(weights->static_shape(), Packing::Panels{panel});
    }
    node.set_input(1, result);
    if (weights->users.empty()) weights->constant.reset();
  }
}

}  // namespace etch::importer
