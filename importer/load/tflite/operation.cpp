// How an operator's translation reads its operands and sets its results, with the conversions of
// layout and quantisation that those need.
#include <algorithm>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {

Operation::Operation(Translator& translator, Translator::Scope& scope, const Operator& op,
                     Layout layout)
    : translator(translator), w(translator.writer), options(op.options), scope_(scope), op_(op) {
  const auto any_tensor = [&](const auto& matches) {
    return std::ranges::any_of(op.inputs, matches) || std::ranges::any_of(op.outputs, matches);
  };
  const auto is_image = [&](int index) { return scope.images.contains(index); };
  // A tensor with no axes may be one whose shape the file leaves out.
  const auto may_be_larger = [&](int index) {
    if (index < 0 || is_image(index)) return false;
    const Tensor& tensor = scope.graph.tensors[index];
    return tensor.rank() > 4 || (tensor.rank() == 0 && !tensor.data);
  };
  is_channels_first_ =
      layout == Layout::channels_first ||
      (layout == Layout::either && any_tensor(is_image) && !any_tensor(may_be_larger));
}

int Operation::input_index(int index) const {
  if (!has(index)) refuse("input {} is missing", index);
  return op_.inputs[index];
}

const Tensor& Operation::input(int index) const { return scope_.graph.tensors[input_index(index)]; }

const Tensor& Operation::output(int index) const {
  if (index >= output_count()) refuse("output {} is missing", index);
  return scope_.graph.tensors[op_.outputs[index]];
}

const std::string& Operation::variable_key(int index) {
  if (!input(index).is_variable) refuse("input {} has to be a variable tensor", index);
  return translator.variable_key(input(index));
}

Name Operation::arranged(const Name& x, int index) {
  const Tensor& tensor = input(index);
  const bool is_number = tensor.data && tensor.rank() < 2 && checked_count(tensor.shape) == 1;
  if (!is_channels_first_ || is_number) return x;
  // An operand of lower rank broadcasts from the last axis, so give it four first. A tensor that is
  // marked as an image already has four, even if the file gives it no shape.
  const bool is_image = scope_.images.contains(input_index(index));
  return w.transpose(is_image ? x : w.unsqueeze(x, sequence(0, 4 - tensor.rank())), {0, 3, 1, 2});
}

Name Operation::stored(int index) { return arranged(raw(index), index); }

Name Operation::real(int index) {
  const Tensor& tensor = input(index);
  if (!tensor.is_quantised()) return stored(index);
  if (tensor.quantisation.scales.size() > 1)
    return arranged(w.dequantise(raw(index), tensor.type(), tensor.quantisation), index);
  return w.dequantise(stored(index), tensor.type(), tensor.quantisation);
}

Name Operation::weights(int index) {
  const Tensor& tensor = input(index);
  if (!tensor.is_quantised()) return raw(index);
  // Before the format had int8, weights under float activations were int8 labelled as uint8.
  if (tensor.type() == DType::uint8 && tensor.zero() == 0 && output().type() == DType::float32)
    return w.dequantise(w.cast(raw(index), DType::int8), DType::int8, tensor.quantisation);
  return w.dequantise(raw(index), tensor.type(), tensor.quantisation);
}

Name Operation::bias(int index, const Tensor& left, const Tensor& right) {
  if (!has(index)) return {};
  if (!is_integral(input(index).type()) || !left.is_quantised() || !right.is_quantised())
    return weights(index);
  // The runtimes add the bias to the accumulator, so its real scale is input scale * weight scale,
  // whatever the file says.
  std::vector<double> units;
  for (const float scale : right.quantisation.scales)
    units.push_back(double{scale} * left.quantisation.scales.front());
  const Name unit = w.constant(Constant::from(DType::float32, {std::ssize(units)}, units), "scale");
  return w.add("Mul", {w.cast(raw(index), DType::float32), unit});
}

Integers Operation::integers(int index) const {
  const Tensor& tensor = input(index);
  if (!tensor.data || scope_.values.contains(input_index(index)) || !is_integral(tensor.type()))
    refuse("input {}, {:?}, has to be a constant of whole numbers", index, tensor.name);
  if (tensor.data->get().count() > 1 << 16) refuse("input {} is far too long", index);
  // Nothing that a model can hold is this large, and the limit keeps sums of them from overflowing.
  Integers values = tensor.data->get().integers();
  for (std::int64_t& value : values) value = std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX);
  return values;
}

std::int64_t Operation::integer(int index) const {
  const Integers values = integers(index);
  if (values.size() != 1) refuse("input {} has to be one number, but is {}", index, values);
  return values.front();
}

Name Operation::number(double value) {
  return w.scalar(output().is_quantised() ? DType::float32 : output().type(), value);
}

Name Operation::activated(const Name& x, int field) {
  switch (const int code = options.byte(field)) {
    case 0:
      return x;
    case 1:
      return w.add("Relu", {x});
    case 2:
      return w.add("Clip", {x, number(-1), number(1)});
    case 3:
      return w.add("Clip", {x, number(0), number(6)});
    default:
      refuse(
          "the fused activation number {} is not supported; it can be RELU, RELU_N1_TO_1 or RELU6",
          code);
  }
}

std::int64_t Operation::axis(std::int64_t axis) const {
  constexpr std::int64_t places[] = {0, 2, 3, 1};
  return is_channels_first_ && axis >= -4 && axis < 4 ? places[(axis + 4) % 4] : axis;
}

Name Operation::into_file_layout(const Name& x) {
  return std::exchange(is_channels_first_, false) ? w.transpose(x, {0, 2, 3, 1}) : x;
}

void Operation::alias(const Name& value, int index) {
  const Tensor& tensor = output(index);
  if (!tensor.is_variable) {
    scope_.values[op_.outputs[index]] = value;
    return;
  }
  scope_.values.erase(op_.outputs[index]);
  translator.variables.assign(translator.variable_key(tensor), tensor, value);
}

void Operation::set_stored(const Name& value, int index) {
  const Name name = translator.name_for(output(index));
  if (is_channels_first_) mark_as_image(index);
  alias(w.rename(is_channels_first_ ? w.transpose(value, {0, 2, 3, 1}) : value, name), index);
}

void Operation::set_real(const Name& value) {
  const Tensor& tensor = output(0);
  if (!tensor.is_quantised()) return set_stored(value, 0);
  Quantisation by = tensor.quantisation;
  by.axis = axis(by.axis);
  set_stored(w.quantise(value, tensor.type(), by), 0);
}

void Operation::set_chosen(const Integers& inputs,
                           const std::function<Name(const Names&)>& choose) {
  const Tensor& result = output();
  const bool converts = std::ranges::any_of(inputs, [&](std::int64_t index) {
    const Tensor& part = input(static_cast<int>(index));
    return part.is_quantised() && (result.is_quantised() ? part.quantisation != result.quantisation
                                                         : is_floating(result.type()));
  });
  Names values;
  for (const std::int64_t index : inputs)
    values.push_back(converts ? real(static_cast<int>(index)) : stored(static_cast<int>(index)));
  converts ? set_real(choose(values)) : set_stored(choose(values));
}

}  // namespace etch::importer::tflite
