// Stores float weights that are mostly zeros in a sparse format, as suits a mel filter bank or a
// pruned layer. `pack_integer_layers` does the same for int8.
#include <algorithm>
#include <map>

#include "etch/kernels/sparse/layout.hpp"
#include "graph/packing.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

std::int64_t nonzeros_of(const Constant& weights) {
  return weights.count() - std::ranges::count(weights.elements<float>(), 0.0F);
}

// Whether sparse weights take at most half of the flash and, unless flash is all that counts, no
// more time.
bool gains_by_sparsity(const Constant& weights, std::int64_t depth, std::int64_t pixels,
                       const Settings& settings) {
  // Fewer weights would not pay for the kernel's code.
  constexpr std::int64_t fewest_weights = 1024;
  if (weights.count() < fewest_weights || depth > kernels::sparse::greatest_depth) return false;
  const std::int64_t nonzeros = nonzeros_of(weights);
  if (3 * nonzeros > weights.count()) return false;
  if (settings.saves_flash) return true;
  const simd::description& backend = *settings.target.backend;
  if (backend.widens_weights) return false;
  // A back end with vectors of floats has wider panels. Its dense kernels fill every lane, and the
  // sparse one has only a lane for each pixel that it takes.
  const int dense_lanes = backend.float_panel > 4 ? backend.float_panel / 2 : 1;
  return 2 * nonzeros * dense_lanes <=
         weights.count() * kernels::sparse::pixels_at_once(pixels, depth);
}

// `filters` is (count, channels, window...).
Value* packed(Builder& b, const Constant& filters, const std::string& name) {
  const dims shape = to_dims(filters.shape());
  const std::int64_t nonzeros = nonzeros_of(filters);
  std::vector<std::uint32_t> words(kernels::sparse::most_words(shape[0], nonzeros));
  words.resize(kernels::sparse::pack(words.data(), filters.elements<float>().data(), shape));
  Value* result = b.constant(Constant::from(DType::uint32, {std::ssize(words)}, words));
  result->name = name;
  result->packing = std::make_shared<Packing>(filters.shape(), Packing::Sparse{nonzeros});
  return result;
}

}  // namespace

void skip_zero_weights(Graph& graph, const Settings& settings) {
  // By the id of the weights, and whether they are transposed.
  std::map<std::pair<int, bool>, Value*> done;
  const auto sparse_filters = [&](Node& node, const Value* weights, bool transposed) -> Value* {
    if (weights->fixed() == nullptr || weights->packing != nullptr ||
        weights->type != DType::float32 || node.output()->count().bound() == 0)
      return nullptr;
    const std::int64_t count = weights->shape[transposed ? 1 : 0].constant();
    if (!gains_by_sparsity(*weights->fixed(), weights->count().constant() / count,
                           node.output()->count().bound() / count, settings))
      return nullptr;
    Builder b(graph, node);
    Value*& filters = done[{weights->id, transposed}];
    if (filters == nullptr) {
      filters =
          packed(b, transposed ? weights->fixed()->transposed({2, {1, 0}}) : *weights->fixed(),
                 weights->name);
    }
    return filters;
  };

  replace_nodes(graph, [&](Node& node) -> Value* {
    Builder b(graph, node);
    if (const Conv* conv = node.as<Conv>(); conv != nullptr && conv->groups == 1) {
      Value* filters = sparse_filters(node, node.inputs[1], false);
      return filters == nullptr ? nullptr
                                : b.add_node(*conv, {node.inputs[0], filters}, *node.output());
    }
    if (node.as<MatMul>() == nullptr) return nullptr;
    Value* left = node.inputs[0];
    Value* right = node.inputs[1];
    if (Value* filters = right->rank() == 2 ? sparse_filters(node, right, true) : nullptr)
      return dense_layer(b, left, filters);
    if (Value* filters = left->rank() == 2 ? sparse_filters(node, left, false) : nullptr)
      return b.move_axis(dense_layer(b, b.move_axis(right, -2, -1), filters), -2, -1);
    return nullptr;
  });
}

}  // namespace etch::importer
