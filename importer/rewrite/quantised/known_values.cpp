// Evaluates constants that are still held behind a Dequantise, and quantises float constants.
#include "etch/simd/lanes.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

bool is_known(const Value* value) {
  for (int depth = 0; !is_constant(value); value = value->producer->inputs[0]) {
    const bool passes = made_by<Dequantise>(value) != nullptr || made_by<Cast>(value) != nullptr ||
                        (made_by<View>(value) != nullptr && made_by<Reinterpret>(value) == nullptr);
    if (!passes || !value->is_static() || ++depth == longest_search) return false;
  }
  return true;
}

Value* known_value(Builder& b, const Value* value) {
  if (is_constant(value)) return b.constant(*value->constant);
  if (!is_known(value)) return nullptr;
  const Node& node = *value->producer;
  const bool dequantises = node.as<Dequantise>() != nullptr;
  Value* operand = known_value(b, node.inputs[0]);
  if (operand == nullptr) return nullptr;
  Value* result =
      dequantises ? as_arithmetic(b, b.typed(operand, node.inputs[0]->quantisation), value->type)
                  : replay(b, node, {operand});
  return is_constant(result) ? result : nullptr;
}

std::int32_t Destination::nearest(float real, DType type) const {
  float steps = real / by.scale;
  if (type == DType::float16) steps = float16(steps);
  return limits.clamp(convert<std::int32_t>(simd::nearest(steps) + static_cast<float>(by.zero)));
}

Constant stored_constant(const Constant& reals, const Destination& to) {
  std::vector<std::int32_t> stored;
  for (const double real : reals.doubles())
    stored.push_back(to.nearest(static_cast<float>(real), reals.type()));
  return Constant::from(to.stored, reals.shape(), stored);
}

}  // namespace etch::importer
