// Everything about an integer convolution or dense layer before its filters are packed, in a form
// that rewrites can edit.
#pragma once

#include "etch/kernels/quantised/packing.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

struct IntegerLayer {
  Conv conv;
  std::string name;  // of its weights
  Constant weights;  // (filters, channels / groups, window...)
  // One of each for every filter.
  std::vector<double> scales;
  Integers zero_points;
  Integers bias;
  scaling input;
  std::optional<scaling> output;  // empty if it outputs its int32 accumulators
  DType stored;                   // of its input: int8 or int16
  int weight_bits = 0;            // if the file gave them fewer than 8

  // Of a node for which `is_integer_conv` holds.
  static IntegerLayer of(const Node& node);
  // The inputs of such a node, for an `image` that has the input's scaling.
  [[nodiscard]] Values operands(Builder& b, Value* image) const;

  [[nodiscard]] std::int64_t filter_count() const { return std::ssize(bias); }
  [[nodiscard]] kernels::int8::filter_parameters parameters(std::int64_t filter) const;
  [[nodiscard]] quantised::output_stage stage() const {
    return {output ? output->zero : 0, conv.limits};
  }

  struct Packed {
    kernels::int8::filter_bank bank;
    kernels::int8::packing_outcome outcome;
    Constant values;
    Constant parameters;
  };
  [[nodiscard]] Packed pack(const simd::byte_tile& tile = simd::portable_packing::tile,
                            quantised::form kind = quantised::form::general,
                            quantised::encoding encoding = quantised::encoding::bytes) const;
  // The values and the parameters for an int16 input; none if it has no such form.
  [[nodiscard]] std::optional<std::pair<Constant, Constant>> pack_for_int16() const;
  [[nodiscard]] bool fits() const {
    return stored == DType::int8 ? pack().outcome.fits : pack_for_int16().has_value();
  }
};

inline bool is_integer_conv(const Node& node) {
  return node.as<Conv>() != nullptr && is_integer_layer(node) && node.inputs[1]->packing == nullptr;
}

}  // namespace etch::importer
