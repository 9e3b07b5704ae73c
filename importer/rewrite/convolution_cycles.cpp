#include "rewrite/convolution_cycles.hpp"

#include <algorithm>
#include <limits>

#include "etch/kernels/planar/plan.hpp"
#include "graph/elementwise.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {
namespace {

constexpr index_t lanes = 16;

bool is_copy_to_planes(const Node* node) {
  const Copy* copy = node->as<Copy>();
  return copy != nullptr && copy->order == row_major_order::of(node->output()->rank());
}

// Where the element-wise work on `value` ends, if it does so in one place.
Node* last_user(const Value* value) {
  Node* user = value->sole_user();
  for (int depth = 0; depth < 8 && user != nullptr && user->as<Copy>() == nullptr; ++depth) {
    if (user->operation->role() != Role::elementwise ||
        !provably_equal(user->output()->shape, value->shape))
      break;
    user = user->output()->sole_user();
  }
  return user;
}

double real(index_t count) { return static_cast<double>(count); }

}  // namespace

bool lies_planar(const Value* value, int depth) {
  const Node* maker = value->producer;
  if (maker == nullptr || depth == 0) return false;
  if (const auto* variable = maker->as<Variable>()) return variable->kind == Variable::Kind::input;
  if (maker->as<Copy>() != nullptr) return is_copy_to_planes(maker);
  const bool keeps_order = maker->operation->role() == Role::elementwise ||
                           maker->as<Slice>() != nullptr || maker->as<Reshape>() != nullptr;
  return keeps_order && std::ranges::all_of(maker->inputs, [&](const Value* input) {
           return is_constant(input) || lies_planar(input, depth - 1);
         });
}

Node* planar_store(const Value* value) {
  Node* user = last_user(value);
  if (user == nullptr || user->as<Store>() == nullptr) return nullptr;
  const Variable* variable = made_by<Variable>(user->inputs[0]);
  return variable != nullptr && variable->kind == Variable::Kind::output ? user : nullptr;
}

ConvolutionCycles::ConvolutionCycles(const Node& node)
    : along_filters(0), planar(std::numeric_limits<double>::infinity()) {
  const Conv& conv = *node.as<Conv>();
  const dims extents = bounds_of(node.inputs[0]->declared());
  const auto geometry = kernels::laid_flat(kernels::geometry_of(extents, extents, conv.window));
  const auto matrices = kernels::matrices_of(to_dims(Conv::filter_shape(node)), conv.groups);
  const index_t filters = matrices.count * matrices.columns;
  const double pixels = real(geometry.lines() * geometry.output[2]);
  const double depth = real(matrices.depth());
  const bool is_planar = geometry.channels == 1 || lies_planar(node.inputs[0]);

  // A tile that is one vector wide waits on its own sums.
  const double vectors = real(ceil_div(matrices.columns, lanes));
  along_filters =
      pixels * real(matrices.count) * vectors * (depth * (vectors > 1 ? 0.52 : 0.65) + 2);
  const Node* user = last_user(node.output());
  const bool scatters = user != nullptr && is_copy_to_planes(user);
  const bool stays_planar = filters == 1 || scatters || planar_store(node.output()) != nullptr;
  if (stays_planar) along_filters += pixels * real(filters) * (filters < 4 || scatters ? 1.5 : 0.5);
  const double steps = real(geometry.axis[1].stride * geometry.axis[2].stride);
  if (is_planar) along_filters += pixels * steps * real(geometry.channels) * 0.35;

  const index_t columns = filters / conv.groups;
  if (node.output()->type != DType::float32 || conv.rows || conv.window.rank == 0 ||
      (columns >= lanes && !stays_planar) || pixels == 0 || depth == 0)
    return;
  const kernels::planar_block block = kernels::planar_block_for(geometry, filters);
  const double blocks = pixels / real(block.lines * block.width);
  const double run = real(std::max<index_t>(ceil_div(block.run(), lanes), 8 / columns));
  const bool is_scalar = !is_planar && geometry.channels < 4 && geometry.axis[2].stride > 1;
  const bool is_compact = geometry.axis[2].stride * geometry.axis[2].dilation == 1;
  const double copied = real(block.input_size(geometry.channels));
  const double copies = real(block.channel_size) / real(block.pitch) *
                        (is_planar ? 1 + 0.4 * real(geometry.channels) : 1);
  planar =
      blocks * (run * real(filters) *
                    (depth * (columns > 1  ? 0.58
                              : is_compact ? 0.75
                                           : 1.4) +
                     (stays_planar ? 2 : 6)) +
                copied * (is_scalar   ? 1.0
                          : is_planar ? 0.15
                                      : 0.3) +
                copies * 25 + real(block.lines * (stays_planar ? filters : 3)) * 6 + depth + 100);
}

}  // namespace etch::importer
