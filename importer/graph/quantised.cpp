#include "graph/quantised.hpp"

#include <algorithm>

#include "etch/kernels/quantised/matmul.hpp"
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
                                            const Settings& /*settings*/) const {
  const Shape& right = node.inputs[1]->shape;
  return kernels::int8::matmul_sizes{1, right[right.size() - 2].bound(), right.back().bound()}
      .scratch();
}

std::int64_t QuantisedResize::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                            const Settings& /*settings*/) const {
  const Shape& image = node.inputs[0]->shape;
  return scratch_for<std::int32_t>((image[2] * image[3]).constant());
}

}  // namespace etch::importer
