// Expresses ONNX's rounding and saturation modes for small floats in terms of a saturating cast.
#include "ops/storage_types.hpp"

#include <algorithm>
#include <cmath>

#include "graph/narrow.hpp"
#include "graph/quantised.hpp"

namespace etch::importer {
namespace {

Value* with_bits(Builder& b, DType type, std::uint8_t bits) {
  Constant number(type, {});
  number.writable<std::uint8_t>()[0] = bits;
  return b.constant(std::move(number));
}

Value* as_float_or_double(Builder& b, Value* x) {
  return x->type == DType::float64 ? x : b.cast(x, DType::float32);
}

}  // namespace

Value* cast_unsaturated(Builder& b, Value* x, DType type) {
  if (!is_storage_type(type) || bits_of(type) != 8 || x->type == type) return b.cast(x, type);
  x = as_float_or_double(b, x);
  // To detect overflow, convert half the number. That rounds as if the type had one more exponent.
  Value* half = b.cast(b.cast(b.multiply(x, 0.5), type), DType::float32);
  const double largest = b.scalar(type, HUGE_VAL)->constant->doubles().front();
  Value* beyond = b.scalar(type, NAN);
  if (type == DType::float8e5m2) {
    beyond = b.where(b.map(Fn::less, {x, 0}), with_bits(b, type, 0xFC), with_bits(b, type, 0x7C));
  }
  return b.where(b.map(Fn::greater, {b.map(Fn::abs, {half}), largest / 2}), beyond,
                 b.cast(x, type));
}

Value* cast_to_power(Builder& b, Value* x, std::string_view mode, bool saturates) {
  constexpr DType type = DType::float8e8m0;
  if (x->type == type) return x;
  x = b.map(Fn::abs, {as_float_or_double(b, x)});
  Value* power = b.cast(x, type);
  if (mode != "up") {
    Value* above = b.cast(power, x->type);
    Value* goes_down = b.map(Fn::less, {x, b.multiply(above, mode == "down" ? 1 : 0.75)});
    power = b.where(goes_down, b.cast(b.multiply(above, 0.5), type), power);
  }
  if (saturates) return power;
  Value* outside =
      b.map(Fn::logical_or, {b.map(Fn::less, {x, 0x1p-127}), b.map(Fn::greater, {x, 0x1p127})});
  return b.where(outside, b.scalar(type, NAN), power);
}

Value* steps_as_storage(Builder& b, Value* steps, Value* zero, DType type, bool saturates) {
  if (is_integral(type)) steps = b.map(Fn::round, {steps});
  steps = b.widened(steps);
  if (zero != nullptr) steps = b.add(steps, b.cast(zero, steps->type));
  if (is_floating(type)) return saturates ? b.cast(steps, type) : cast_unsaturated(b, steps, type);
  const int count = 1 << bits_of(type);
  const int lowest = type == DType::int4 || type == DType::int2 ? -count / 2 : 0;
  return b.cast(b.map(Fn::clip, {steps, lowest, lowest + count - 1}), type);
}

Value* dequantise_weights(Builder& b, Value* stored, const StatedQuantisation& by, int bits) {
  if (!stored->constant || !is_integral(stored->type) || size_of(stored->type) != 1 ||
      stored->rank() < 2 || stored->count() == 0 || by.scale == nullptr || !by.scale->constant ||
      (by.zero != nullptr && !by.zero->constant)) {
    return nullptr;
  }
  const bool is_unsigned = name_of(stored->type).starts_with('u');
  const int lowered = is_unsigned ? 1 << (bits - 1) : 0;
  auto known = std::make_shared<Quantisation>(
      b.cast(by.scale, DType::float32)->constant->doubles(),
      by.zero != nullptr ? by.zero->constant->integers() : Integers{0});
  if (!std::ranges::all_of(known->scales, [](double scale) { return std::isfinite(scale); }))
    return nullptr;
  const std::size_t count = std::max(known->scales.size(), known->zero_points.size());
  known->scales.resize(count, double{known->scales.front()});
  known->zero_points.resize(count, std::int64_t{known->zero_points.front()});
  for (std::int64_t& zero : known->zero_points) zero -= lowered;
  if (count > 1) {
    known->axis = checked_axis(by.axis, stored->rank());
    known->block = std::min(by.block, stored->shape[known->axis].constant());
  }
  known->bits = bits == 8 ? 0 : bits;

  Integers values = stored->constant->integers();
  for (std::int64_t& value : values) value -= lowered;
  Value* bytes = b.constant(Constant::from(DType::int8, stored->static_shape(), values));
  bytes->name = stored->name;
  bytes = b.typed(bytes, known);
  const TensorType result{DType::float32, stored->shape};
  const auto is_usual = [](double scale) { return scale >= std::numeric_limits<float>::min(); };
  return known->block == 0 && std::ranges::all_of(known->scales, is_usual)
             ? b.add_node(Dequantise{}, {bytes}, result)
             : b.add_node(DequantiseWeights{}, {bytes}, result);
}

}  // namespace etch::importer
