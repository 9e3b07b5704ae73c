// Converts between an IntegerLayer and its node, and packs its filters with the library's own code.
#include "rewrite/quantised/integer_layer.hpp"

#include "etch/kernels/quantised/int16_packing.hpp"

namespace etch::importer {

namespace int8 = kernels::int8;

IntegerLayer IntegerLayer::of(const Node& node) {
  const Value& weights = *node.inputs[1];
  return {
      *node.as<Conv>(),
      weights.name,
      *weights.constant,
      weights.quantisation->scales,
      weights.quantisation->zero_points,
      node.inputs[2]->constant->integers(),
      scaling_of(node.inputs[0]),
      node.output()->type != DType::int32 ? std::optional(scaling_of(node.output())) : std::nullopt,
      node.inputs[0]->type,
      weights.quantisation->bits};
}

Values IntegerLayer::operands(Builder& b, Value* image) const {
  Value* filters = b.constant(weights);
  filters->name = name;
  filters->quantisation = std::make_shared<Quantisation>(scales, zero_points, 0, 0, weight_bits);
  return {image, filters, b.integers(bias)};
}

int8::filter_parameters IntegerLayer::parameters(std::int64_t filter) const {
  return {output ? double{input.scale} * scales[filter] / output->scale : 1, bias[filter],
          static_cast<std::int32_t>(zero_points[filter])};
}

IntegerLayer::Packed IntegerLayer::pack(const simd::byte_tile& tile, quantised::form kind,
                                        quantised::encoding encoding) const {
  if (!output) kind = quantised::form::sums;
  const int8::filter_bank bank =
      int8::bank_of(tile, kind, conv.groups, to_dims(weights.shape()), encoding);
  Packed packed{
      bank, {}, {DType::int8, {bank.value_count()}}, {DType::int32, {bank.parameter_count()}}};
  packed.outcome = int8::pack(
      bank, weights.elements<std::int8_t>().data(),
      [this](index_t filter) { return parameters(filter); }, input.zero, stage(),
      packed.values.writable<std::int8_t>().data(),
      packed.parameters.writable<std::int32_t>().data());
  if (encoding == quantised::encoding::sparse) {
    Integers bytes;
    int8::encode_sparsely(bank, packed.values.elements<std::int8_t>().data(),
                          [&](std::int8_t byte) { bytes.push_back(byte); });
    packed.values = Constant::from(DType::int8, {std::ssize(bytes)}, bytes);
  }
  return packed;
}

std::optional<std::pair<Constant, Constant>> IntegerLayer::pack_for_int16() const {
  const auto bank =
      kernels::int16::bank_of(conv.groups, to_dims(weights.shape()), size_of(weights.type()));
  Constant values(DType::int8, {bank.value_count()});
  Constant terms(DType::int32, {bank.parameter_count()});
  const auto pack_from = [&](auto stated) {
    return kernels::int16::pack(
        bank, stated.data(), [this](index_t filter) { return parameters(filter); }, input.zero,
        stage(), values.writable<std::int8_t>().data(), terms.writable<std::int32_t>().data());
  };
  const bool fits = weights.type() == DType::int8 ? pack_from(weights.elements<std::int8_t>())
                                                  : pack_from(weights.elements<std::int16_t>());
  return fits ? std::optional(std::pair(values, terms)) : std::nullopt;
}

}  // namespace etch::importer
