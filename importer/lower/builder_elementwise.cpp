// The Builder's element-wise functions and casts, with ONNX's rules for broadcasting and types.
#include <algorithm>

#include "graph/elementwise.hpp"
#include "graph/quantised.hpp"
#include "graph/views.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

namespace {

// The operand of an Expand, if implicit broadcasting would have the same effect; otherwise `value`.
Value* unexpanded(Value* value) {
  if (made_by<Expand>(value) == nullptr) return value;
  Value* source = value->producer->inputs[0];
  for (int back = 1; back <= source->rank(); ++back) {
    const Extent& extent = source->shape[source->rank() - back];
    if (extent != 1 && extent != value->shape[value->rank() - back]) return value;
  }
  return source;
}

bool is_all(const Value* value, double number) {
  return value->constant && value->constant->count() == 1 && value->constant->is_all(number);
}

// Algebraic identities, such as x * 1. Returns the operand that equals the result, or null.
Value* passed_through(Fn function, const Values& operands) {
  const bool exact_zero =
      operands.size() == 2 && !is_floating(operands[0]->type);  // -0 + 0 is not -0
  if (function == Fn::where && operands[0]->constant && operands[0]->count() == 1) {
    return operands[is_all(operands[0], 1) ? 1 : 2];
  }
  if (function == Fn::multiply && is_all(operands[0], 1)) return operands[1];
  if ((function == Fn::multiply || function == Fn::divide) && is_all(operands[1], 1))
    return operands[0];
  if ((function == Fn::add || function == Fn::subtract) && exact_zero && is_all(operands[1], 0))
    return operands[0];
  return nullptr;
}

}  // namespace

Value* Builder::map(Fn name, const std::vector<Operand>& operands) {
  const Function& function = describe(name);
  const auto typed = std::ranges::find_if(operands.begin() + (name == Fn::where ? 1 : 0),
                                          operands.end(), &Operand::value);
  if (std::ssize(operands) != function.arity || typed == operands.end()) {
    throw std::logic_error(fmt::format("{} was given the wrong operands", name));
  }
  const DType type = typed->value->type;
  const Function::Row row = function.row_for(type);
  if (row == nullptr) refuse("{} is not defined for {}", name, type);

  // Compute on the operands before any Expand, and broadcast the result afterward.
  Values inputs;
  Shape full;
  TensorType result{function.is_predicate ? DType::boolean : type, {}};
  for (const Operand& operand : operands) {
    Value* value = operand.value != nullptr ? operand.value : scalar(type, operand.number);
    const DType wanted = name == Fn::where && inputs.empty() ? DType::boolean : type;
    if (value->type != wanted) {
      refuse("the operands are {} and {}, and ONNX never promotes: one needs a Cast", wanted,
             value->type);
    }
    full = broadcast_shape(full, value->shape);
    value = unexpanded(value);
    if (value->constant && value->count() == 1) value = reshape(value, {});
    result.shape = broadcast_shape(result.shape, value->shape);
    inputs.push_back(value);
  }

  Value* computed = passed_through(name, inputs);
  if (computed == nullptr &&
      std::ranges::all_of(inputs, [](const Value* input) { return input->constant.has_value(); }) &&
      may_fold(result)) {
    std::vector<const Constant*> constants;
    for (const Value* input : inputs) constants.push_back(&*input->constant);
    computed = constant(fold_rows(row, constants, result.type, result.static_shape()));
    computed->name = (*std::ranges::max_element(inputs, {}, &Value::bytes))->name;
  }
  if (computed == nullptr) computed = fold_sizes(name, inputs, result);
  if (computed == nullptr) computed = add_node(Map(name), inputs, result);
  return expand(computed, full);
}

Value* Builder::cast(Value* value, DType type) {
  if (value->type == type) return value;
  if (Value* source = unexpanded(value); source != value)
    return expand(cast(source, type), value->shape);
  const TensorType result{type, value->shape};
  if (value->constant && may_fold(result)) {
    const Constant* const operands[] = {&*value->constant};
    Value* folded =
        constant(fold_rows(cast_row(value->type, type), operands, type, result.static_shape()));
    folded->name = value->name;
    return folded;
  }
  if (Value* folded = fold_sizes(std::nullopt, {value}, result)) return folded;
  return add_node(Cast{}, {value}, result);
}

Value* Builder::typed(Value* stored, const SharedQuantisation& quantisation) {
  if (same_quantisation(stored->quantisation, quantisation)) return stored;
  // ONNX gives a scale where a tensor is read, so a tensor takes that of its first reader.
  if (stored->constant) {
    const std::string name = stored->name;
    stored = constant(*stored->constant);
    stored->name = name;
  } else if (stored->quantisation != nullptr) {
    return add_node(Reinterpret{}, {stored}, {stored->type, stored->shape, quantisation});
  }
  stored->quantisation = quantisation;
  return stored;
}

Value* Builder::flip_sign(Value* bytes) {
  const bool is_wide = size_of(bytes->type) == 2;
  const DType with_sign = is_wide ? DType::int16 : DType::int8;
  const DType without = is_wide ? DType::uint16 : DType::uint8;
  const DType other = bytes->type == with_sign ? without : with_sign;
  if (made_by<FlipSign>(bytes) != nullptr) return bytes->producer->inputs[0];
  if (bytes->constant) {
    Value* top_bit = cast(scalar(without, is_wide ? 32768 : 128), bytes->type);
    return cast(map(Fn::bitwise_xor, {bytes, top_bit}), other);
  }
  return add_node(FlipSign{}, {bytes}, {other, bytes->shape});
}

}  // namespace etch::importer
