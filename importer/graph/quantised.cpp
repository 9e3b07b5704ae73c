// Scratch sizes and other properties of the integer-only operations.
#include "graph/quantised.hpp"

#include <algorithm>

#include "etch/kernels/quantised/packed_matmul.hpp"
#include "graph/resample.hpp"
#include "graph/views.hpp"

namespace etch::importer {

bool computes_in_float(const Node& node) {
  const bool only_moves = node.as<Quantise>() != nullptr || node.as<View>() != nullptr ||
                          node.as<Cast>() != nullptr || node.as<Concat>() != nullptr ||
                          node.as<Copy>() != nullptr || node.as<Store>() != nullptr ||
                          node.as<Load>() != nullptr;
  return !only_moves && std::ranges::any_of(node.inputs, [](const Value* input) {
    return is_floating(input->type);
  });
}

// A few rows at a time would pack the right operand again for each, so only batches are cut.
std::optional<CallAxis> QuantisedMatMul::along(const Node& node, int result) const {
  if (result >= node.output()->rank() - 2) return {};
  const auto own = [&](const Value* input) { return input->shape[result] == 1 ? -1 : result; };
  return CallAxis{{own(node.inputs[0]), own(node.inputs[1])}};
}

std::int64_t QuantisedMatMul::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                            const Settings& settings) const {
  using kernels::int8::packed_matmul_plan;
  const Shape& left = node.inputs[0]->shape;
  const Shape& right = node.inputs[1]->shape;
  const std::int64_t depth = right[right.size() - 2].bound();
  const std::int64_t columns = right.back().bound();
  const std::int64_t least = kernels::int8::matmul_sizes{1, depth, columns}.scratch();
  if (!node.inputs[0]->is_static() || !node.inputs[1]->is_static() ||
      left[left.size() - 2].bound() < packed_matmul_plan::fewest_rows)
    return least;
  const simd::byte_tile& tile = settings.target.backend->microkernels.first->tile;
  return std::max<std::int64_t>(least, packed_matmul_plan(tile, depth, columns).scratch());
}

std::int64_t QuantisedResize::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                            const Settings& /*settings*/) const {
  const Shape& image = node.inputs[0]->shape;
  return scratch_for<std::int32_t>((image[2] * image[3]).constant());
}

}  // namespace etch::importer
