// Conversions between real and quantised values, and the layers that only integers have. Scales and
// zero points are in their tensors' types.
#pragma once

#include "graph/call.hpp"
#include "graph/elementwise.hpp"
#include "graph/layers.hpp"

namespace etch::importer {

using quantised::scaling;

inline SharedQuantisation per_tensor(scaling by) {
  return std::make_shared<Quantisation>(std::vector<double>{by.scale}, Integers{by.zero});
}

// The scale and zero point of a tensor that is quantised per tensor.
inline scaling scaling_of(const TensorType* type) {
  return {static_cast<float>(type->quantisation->scales.front()),
          static_cast<std::int32_t>(type->quantisation->zero_points.front())};
}

// Whether the node does float arithmetic, rather than only copying or converting floats.
bool computes_in_float(const Node& node);

// Converts float or float16 to int8 or int16. It divides by the scale in the input's type.
struct Quantise final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "quantise"; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.output()->quantisation ? Elementwise::fault(node) : "its result is not quantised";
  }
};

// Quantises to int8 with a run-time scale. Inputs: the floats, the scale, and a float zero point.
struct QuantiseBy final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "quantise"; }
};

// Converts int8 or int16 to float or, with a scale of 1, to int32. Only a constant may have more
// than one scale. Constants are not folded at once, so that integer layers can first take them as
// their weights.
struct Dequantise final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "dequantise"; }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.inputs[0]->quantisation ? Elementwise::fault(node) : "its input is not quantised";
  }
};

// Converts between uint8 and int8, or uint16 and int16, by flipping the top bit. The kernels handle
// only signed types, so an unsigned tensor becomes a signed one with a shifted zero point.
struct FlipSign final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "flip_sign"; }
};

// Add, Sub or Mul of two quantised tensors, which broadcast. For `leaky_relu` the second input is
// int32: the slopes, in units of its scale.
struct QuantisedArithmetic final : Layer {
  Fn function;

  explicit QuantisedArithmetic(Fn applied) : function(applied) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return fmt::to_string(function == Fn::subtract ? Fn::add : function);
  }
  [[nodiscard]] Attributes attributes() const override {
    return with_limits({{"function", function}});
  }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.inputs[0]->quantisation && node.inputs[1]->quantisation &&
                   node.output()->quantisation
               ? ""
               : "its bytes are not quantised";
  }
  [[nodiscard]] bool may_overwrite(int /*index*/) const override { return true; }
};

// A function of one quantised value, as a lookup table. Inputs: int8 values, and a table whose last
// axis has 256 entries and whose other axes broadcast. For int16 values the table is the one that
// `quantised::interpolate` takes.
struct Lookup final : Layer {
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "lookup"; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// An integer layer that is a routine of `etch::quantised`. Its one parameter is `terms`, the
// requantisation parameters.
struct QuantisedCall : Call {
  QuantisedCall(const std::string& layer, Attributes terms)
      : Call("quantised::" + layer, {}, {{"terms", std::move(terms)}},
             {.takes_backend = true, .has_stored_parameters = true}) {}
  [[nodiscard]] const Attributes& terms() const {
    return std::get<Attributes>(parameters.front().value);
  }
  [[nodiscard]] std::string name(const Node& /*node*/) const final {
    return routine.substr(routine.rfind(':') + 1);
  }
  [[nodiscard]] Quantises quantises() const final { return Quantises::as_stated; }
};

// The product of two int8 activations of equal rank, in any layout.
struct QuantisedMatMul final : QuantisedCall {
  explicit QuantisedMatMul(Attributes terms) : QuantisedCall("matmul", std::move(terms)) {
    convention.takes_scratch = true;
  }
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override {
    return node.output()->count().bound() * node.inputs[0]->shape.back().bound();
  }
  [[nodiscard]] std::optional<dims> input_order(const Node& /*node*/,
                                                int /*index*/) const override {
    return std::nullopt;
  }
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

// Normalises over the last axis. Inputs: the values, and a constant of gains and offsets. If that
// constant has two axes, it has a row for each position along the values' second-to-last axis.
struct QuantisedLayerNorm final : QuantisedCall {
  explicit QuantisedLayerNorm(Attributes terms) : QuantisedCall("layer_norm", std::move(terms)) {}
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override {
    return result + node.inputs[1]->rank() < node.output()->rank()
               ? std::optional(rows_of_first(node, result))
               : std::nullopt;
  }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// The last step of an average pooling: divides int32 sums of `count` values, and requantises them.
struct MeanOfSums final : QuantisedCall {
  std::int64_t count;

  MeanOfSums(std::int64_t summed, Attributes terms)
      : QuantisedCall("mean_of_sums", std::move(terms)), count(summed) {
    options = {{"count", count}};
    convention.takes_backend = false;
  }
};

}  // namespace etch::importer
