// Lowers QuantizeLinear and DequantizeLinear. Those that an integer layer could absorb become
// Quantise and Dequantise nodes, and the rest become ordinary arithmetic.
#include "ops/quantisation.hpp"

#include <cmath>

#include "graph/quantised.hpp"
#include "ops/dynamic_quantisation.hpp"
#include "ops/storage_types.hpp"

namespace etch::importer {

namespace {

// The signed type in which integer layers hold a quantised tensor.
DType carried_as(DType type) { return size_of(type) == 1 ? DType::int8 : DType::int16; }

// A scale or a zero point, shaped to broadcast against `data`.
Value* spread(Builder& b, Value* terms, const Value* data, const StatedQuantisation& by) {
  if (terms->count() == 1) return b.reshape(terms, {});
  const int axis = checked_axis(by.axis, data->rank());
  const Extent& extent = data->shape[axis];
  if (by.block == 0) {
    if (terms->rank() != 1)
      refuse("without block_size, a scale or zero point has at most one axis, but one is {}",
             terms->text());
    b.require_equal(
        terms->count(), extent,
        fmt::format("there are {} scales or zero points for the {} positions of axis {}",
                    terms->count(), extent, axis));
    return b.unsqueeze(terms, sequence(1, data->rank() - axis));
  }
  const std::string rule =
      fmt::format("{} does not hold one value for each block of {} along axis {} of {}",
                  terms->text(), by.block, axis, data->text());
  if (by.block < 0 || terms->rank() != data->rank()) throw Refusal(rule);
  const std::int64_t block = std::min(by.block, std::max<std::int64_t>(extent.bound(), 1));
  for (int each = 0; each < data->rank(); ++each) {
    b.require_equal(terms->shape[each], each == axis ? ceil_div(extent, block) : data->shape[each],
                    rule);
  }
  Value* apart = b.unsqueeze(terms, {axis + 1});
  Shape repeated = apart->shape;
  repeated[axis + 1] = block;
  Shape merged = terms->shape;
  merged[axis] = merged[axis] * block;
  return b.slice(b.reshape(b.expand(apart, repeated), merged), axis, 0, extent);
}

// The scales and zero points, with the latter shifted for the signed type. Empty unless they are
// constant, and every scale is a positive normal float.
std::vector<scaling> known_scalings(const StatedQuantisation& by, DType type) {
  const auto is_known = [](const Value* terms) { return terms == nullptr || terms->constant; };
  // float16 is too coarse for a quotient of 16 bits.
  const bool is_fine = by.scale == nullptr || by.scale->type == DType::float32 ||
                       (by.scale->type == DType::float16 && size_of(type) == 1);
  const bool is_carried =
      type == DType::int8 || type == DType::uint8 || type == DType::int16 || type == DType::uint16;
  if (!is_carried || by.block != 0 || !is_known(by.scale) || !is_known(by.zero) || !is_fine)
    return {};
  const int middle = type == DType::uint8 ? 128 : type == DType::uint16 ? 32768 : 0;
  const std::vector<double> scales =
      by.scale != nullptr ? by.scale->constant->doubles() : std::vector{1.0};
  const Integers zeros = by.zero != nullptr ? by.zero->constant->integers() : Integers{0};
  if (scales.empty() || zeros.empty()) return {};
  std::vector<scaling> all;
  for (std::size_t at = 0; at < std::max(scales.size(), zeros.size()); ++at) {
    const auto scale = static_cast<float>(scales[at % scales.size()]);
    if (!std::isnormal(scale) || scale < 0) return {};
    all.push_back({scale, static_cast<std::int32_t>(zeros[at % zeros.size()] - middle)});
  }
  return all;
}

void check_zero_point(const StatedQuantisation& by, DType type) {
  if (!is_storage_type(type) && (!is_integral(type) || size_of(type) > 4))
    refuse("{} is not a quantised type", type);
  if (by.zero != nullptr && by.zero->type != type)
    refuse("the zero point is {}, but the quantised tensor is {}", by.zero->type, type);
}

}  // namespace

Value* quantise(Builder& b, Value* real, const StatedQuantisation& by, DType type) {
  check_zero_point(by, type);
  Value* scale = spread(b, by.scale, real, by);
  Value* zero = by.zero != nullptr ? spread(b, by.zero, real, by) : b.scalar(type, 0);
  if (!is_floating(scale->type)) scale = b.cast(scale, DType::float64);
  if (is_storage_type(scale->type)) scale = b.cast(scale, DType::float32);
  real = b.cast(real, scale->type);
  if (is_storage_type(type)) {
    return steps_as_storage(b, b.divide(real, scale), by.zero != nullptr ? zero : nullptr, type,
                            by.saturates);
  }
  if (const auto known = known_scalings(by, type); known.size() == 1 && !real->constant) {
    Value* bytes =
        b.add_node(Quantise{}, {real}, {carried_as(type), real->shape, per_tensor(known.front())});
    return type == bytes->type ? bytes : b.flip_sign(bytes);
  }
  Value* steps = b.widened(b.map(Fn::round, {b.divide(real, scale)}));
  return b.cast(b.add(steps, b.cast(zero, steps->type)), type);  // which saturates
}

Value* dequantise(Builder& b, Value* stored, const StatedQuantisation& by) {
  check_zero_point(by, stored->type);
  const DType type = by.scale != nullptr ? DType::float32 : DType::int32;
  Value* scale =
      by.scale != nullptr ? b.cast(spread(b, by.scale, stored, by), type) : b.scalar(type, 1);
  Value* zero = by.zero != nullptr ? spread(b, by.zero, stored, by) : b.scalar(stored->type, 0);
  if (is_storage_type(stored->type)) {
    if (Value* weights = dequantise_weights(b, stored, by, bits_of(stored->type))) return weights;
    return b.multiply(b.subtract(b.cast(stored, type), b.cast(zero, type)), scale);
  }
  const bool is_number = stored->constant && stored->count() == 1 && stored->rank() < 2;
  if (const auto known =
          stored->count() == 0 ? std::vector<scaling>{} : known_scalings(by, stored->type);
      !is_number && (known.size() == 1 || (known.size() > 1 && stored->constant))) {
    const int axis = known.size() > 1 ? checked_axis(by.axis, stored->rank()) : 0;
    Value* bytes = stored->type == carried_as(stored->type) ? stored : b.flip_sign(stored);
    auto quantisation = std::make_shared<Quantisation>(std::vector<double>{}, Integers{}, axis);
    for (const scaling each : known) {
      quantisation->scales.push_back(each.scale);
      quantisation->zero_points.push_back(each.zero);
    }
    return b.add_node(Dequantise{}, {b.typed(bytes, quantisation)}, {type, stored->shape});
  }
  if (Value* weights = dequantise_weights(b, stored, by, 8)) return weights;
  return b.multiply(
      b.cast(b.subtract(b.cast(stored, DType::int32), b.cast(zero, DType::int32)), type), scale);
}

StatedQuantisation quantisation_of_range(Builder& b, Value* x) {
  const auto extreme = [&](Fn which, Reduction kind) {
    return b.map(which, {b.reshape(b.reduce(kind, x, sequence(0, x->rank())), {}), 0});
  };
  Value* low = extreme(Fn::min, Reduction::min);
  Value* width = b.subtract(extreme(Fn::max, Reduction::max), low);
  // A tensor of zeros has no range. ONNX Runtime gives it a scale of 1.
  Value* scale = b.where(b.map(Fn::equal, {width, 0}), 1, b.divide(width, 255));
  Value* zero = b.cast(b.map(Fn::round, {b.divide(b.map(Fn::negate, {low}), scale)}), DType::uint8);
  return {scale, zero};
}

namespace {

StatedQuantisation stated_by(OnnxNode& node) {
  // A tensor of one axis can be quantised along no other. Exporters leave the default of 1 on a
  // bias, and tf2onnx the axis of its layer's weights.
  const std::int64_t axis = node.integer("axis", 1);
  return {node.input(1), node.optional_input(2), node.input(0)->rank() == 1 ? 0 : axis,
          node.integer("block_size", 0)};
}

DType type_attribute(OnnxNode& node, std::string_view name, DType usual) {
  const std::int64_t code = node.integer(name, 0);
  return code == 0 ? usual : type_from_onnx(code);
}

void quantize_linear(OnnxNode& node) {
  StatedQuantisation by = stated_by(node);
  by.saturates = node.flag("saturate", true);
  by.scale = node.builder.cast(by.scale, type_attribute(node, "precision", by.scale->type));
  const DType type =
      type_attribute(node, "output_dtype", by.zero != nullptr ? by.zero->type : DType::uint8);
  node.set_output(quantise(node.builder, node.input(0), by, type));
}

void dequantize_linear(OnnxNode& node) {
  const StatedQuantisation by = stated_by(node);
  node.set_output(node.builder.cast(dequantise(node.builder, node.input(0), by),
                                    type_attribute(node, "output_dtype", by.scale->type)));
}

void dynamic_quantize_linear(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const StatedQuantisation by = quantisation_of_range(b, x);
  node.set_output(0, quantise(b, x, by, DType::uint8));
  node.set_output(1, by.scale);
  node.set_output(2, by.zero);
}

const Family family("Quantisation",
                    {
                        {"DequantizeLinear", dequantize_linear},
                        {"DynamicQuantizeLinear", dynamic_quantize_linear},
                        {"QuantizeLinear", quantize_linear},
                        {"com.microsoft.DequantizeLinear", dequantize_linear,
                         "8-, 16- and 32-bit integers"},
                        {"com.microsoft.QuantizeLinear", quantize_linear, "8- and 16-bit integers"},
                    });

}  // namespace
}  // namespace etch::importer
