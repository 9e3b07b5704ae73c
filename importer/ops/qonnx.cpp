// QONNX's quantisers, which Brevitas exports. Each is a fake quantisation: it rounds floats to a
// few bits and gives floats again. Where QuantizeLinear and DequantizeLinear are equivalent it
// becomes those, so that the layers around it can run on integers and keep their weights quantised.
#include <algorithm>
#include <cmath>

#include "ops/quantisation.hpp"

namespace etch::importer {
namespace {

Value* sign_of(Builder& b, Value* x) {
  return b.where(b.map(Fn::greater_equal, {x, 0}), b.scalar(x->type, 1), -1);
}

// The one axis of `x` along which the scales vary, or 0 if there is one scale.
std::optional<std::int64_t> axis_of_scales(const Value* x, const Value* scale) {
  if (scale->rank() > x->rank()) return std::nullopt;
  if (scale->count() == 1) return 0;
  const auto along = std::ranges::find(scale->shape, scale->count());
  if (along == scale->shape.end() || !x->constant) return std::nullopt;
  return x->rank() - (scale->shape.end() - along);
}

// The narrowest of ONNX's quantised types that holds the values. Only constants are kept in fewer
// than 8 bits.
DType type_for(double bits, bool is_signed, bool is_constant) {
  if (is_constant && bits <= 2) return is_signed ? DType::int2 : DType::uint2;
  if (is_constant && bits <= 4) return is_signed ? DType::int4 : DType::uint4;
  if (bits <= 8) return is_signed ? DType::int8 : DType::uint8;
  return is_signed ? DType::int16 : DType::uint16;
}

void quant(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  if (x->type != DType::float32) refuse("the input has to be float");
  Value* scale = b.cast(node.input(1), x->type);
  Value* zero = b.cast(node.input(2), x->type);
  const std::vector<double> widths = node.constant_input(3).doubles();
  const double bits = widths.size() == 1 ? widths.front() : 0;
  if (bits < 1 || bits > 64 || bits != std::floor(bits))
    refuse("the bit width has to be one whole number from 1 to 64");
  const bool is_signed = node.flag("signed", true);
  const int spare = node.flag("narrow") ? 1 : 0;
  const std::string mode = node.choice(
      "rounding_mode", {"ROUND", "HALF_EVEN", "CEIL", "FLOOR", "DOWN", "ROUND_TO_ZERO"});
  const double low = is_signed ? spare - std::exp2(bits - 1) : 0;
  const double high = is_signed ? std::exp2(bits - 1) - 1 : std::exp2(bits) - 1 - spare;
  const bool is_bipolar = is_signed && bits == 1;
  const bool rounds_to_even = mode == "ROUND" || mode == "HALF_EVEN";

  // QONNX adds the zero point before it rounds, and ONNX after. They agree if it is even.
  const double offset = zero->constant && zero->count() == 1 ? zero->constant->doubles()[0] : NAN;
  const auto is_positive = [](double each) { return each > 0; };
  const std::optional<std::int64_t> axis = axis_of_scales(x, scale);
  if (rounds_to_even && !is_bipolar && bits <= 16 && std::fmod(offset, 2) == 0 && offset >= low &&
      offset <= high && zero->rank() <= x->rank() && axis && scale->constant &&
      std::ranges::all_of(scale->constant->doubles(), is_positive)) {
    const DType type = type_for(bits, is_signed, x->constant.has_value() && x->rank() > 1);
    const StatedQuantisation by{b.reshape(scale, {scale->count()}), b.scalar(type, offset), *axis};
    Value* limits = scale->count() == 1 ? b.reshape(scale, {}) : scale;
    if (bits < bits_of(type) || spare != 0)
      x = b.map(Fn::clip, {x, b.multiply(limits, low - offset), b.multiply(limits, high - offset)});
    return node.set_output(dequantise(b, quantise(b, x, by, type), by));
  }

  Value* steps = b.add(b.divide(x, scale), zero);
  if (is_bipolar) {
    steps = sign_of(b, steps);
  } else if (steps = b.map(Fn::clip, {steps, low, high});
             mode == "DOWN" || mode == "ROUND_TO_ZERO") {
    steps = b.multiply(b.map(Fn::floor, {b.map(Fn::abs, {steps})}), sign_of(b, steps));
  } else {
    steps = b.map(rounds_to_even ? Fn::round : mode == "CEIL" ? Fn::ceil : Fn::floor, {steps});
  }
  node.set_output(b.multiply(b.subtract(steps, zero), scale));
}

void bipolar_quant(OnnxNode& node) {
  node.set_output(node.builder.multiply(sign_of(node.builder, node.input(0)), node.input(1)));
}

const Family family("Quantisation",
                    {
                        {"onnx.brevitas.BipolarQuant", bipolar_quant},
                        {"onnx.brevitas.Quant", quant, "as QONNX's"},
                        {"qonnx.custom_op.general.BipolarQuant", bipolar_quant},
                        {"qonnx.custom_op.general.IntQuant", quant, "as Quant"},
                        {"qonnx.custom_op.general.Quant", quant,
                         "a constant bit width; rounds to even, up, down or toward zero"},
                    });

}  // namespace
}  // namespace etch::importer
