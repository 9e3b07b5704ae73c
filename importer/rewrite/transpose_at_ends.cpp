// A model's inputs and outputs are planar (NCHW), and layers work channels-last. Where a layer
// would have to gather or scatter single elements, this rewrite adds a tiled transpose, which is
// faster on a desktop.
#include "graph/elementwise.hpp"
#include "graph/packing.hpp"
#include "graph/planar.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

constexpr std::int64_t fewest_elements = 4096;

bool is_worth_a_copy(const Value* value) {
  return value->rank() > 2 && value->shape[1].bound() >= 4 &&
         value->count().bound() >= std::max(fewest_elements, 16 * value->shape[1].bound());
}

// An identity view, which acts as a barrier to fusion.
Value* fusion_barrier(Builder& b, Value* value) {
  return b.add_node(Rearrange(row_major_order::of(value->rank())), {value}, *value);
}

Value* copied(Builder& b, Value* value, const dims& order) {
  return b.add_node(Copy(order), {fusion_barrier(b, value)}, *value);
}

// Keeps the conversion to uint8 out of the layer's epilogue, since it is faster as its own pass.
void unfuse_conversion(Graph& graph, Value* bytes) {
  Node& user = *bytes->sole_user();
  if (user.as<Store>() != nullptr || user.inputs.size() > 1 || user.output()->type != DType::uint8)
    return;
  Builder b(graph, user);
  user.set_input(0, fusion_barrier(b, bytes));
}

}  // namespace

void transpose_at_ends(Graph& graph, const Settings& settings) {
  if (!spends_ram_on_speed(graph, settings)) return;
  for (Node& node : graph.nodes) {
    const Conv* conv = node.as<Conv>();
    if (conv == nullptr || is_packed_planar(node.inputs[1])) continue;
    // The other float layers transpose as they fill their line buffers.
    const bool gathers = is_integer_layer(node) || conv->is_depthwise(node) ||
                         packed_as<kernels::winograd_sizes>(node.inputs[1]) != nullptr;
    Value* image = node.inputs[0];
    if (gathers && will_be_planar(image) && is_worth_a_copy(image)) {
      Builder b(graph, node);
      node.set_input(0, copied(b, image, channels_last_order::of(image->rank())));
    }
    Node* store = planar_store(node.output());
    if (store != nullptr && node.output()->type == DType::int8 &&
        node.output()->count().bound() >= fewest_elements)
      unfuse_conversion(graph, node.output());
    if (store != nullptr && is_worth_a_copy(store->inputs[1])) {
      Builder b(graph, *store);
      store->set_input(1, copied(b, store->inputs[1], row_major_order::of(image->rank())));
    }
  }
}

}  // namespace etch::importer
