// Conversions between real and quantised values, and the layers that only integers have. Scales and
// zero points are in their tensors' types.
#pragma once

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"

namespace etch::importer {

using quantised::scaling;

inline SharedQuantisation per_tensor(scaling by) {
  return std::make_shared<Quantisation>(std::vector<double>{by.scale}, Integers{by.zero});
}

// Of a tensor that has one.
inline scaling scaling_of(const TensorType* type) {
  return {static_cast<float>(type->quantisation->scales.front()),
          static_cast<std::int32_t>(type->quantisation->zero_points.front())};
}

// Whether it does more with floats than move or convert them.
bool computes_in_float(const Node& node);

// float or float16 to int8 or int16. The division is in the real type.
struct Quantise final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "quantise"; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.output()->quantisation ? Elementwise::fault(node) : "its result is not quantised";
  }
};

// Inputs: floats, their scale, and the zero point as a float. The result is int8.
struct QuantiseBy final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "quantise"; }
};

// int8 or int16 to float or, with a scale of 1, to int32. Only a constant may have more than one
// scale. A constant is not folded until the layers that can take its bytes have done so.
struct Dequantise final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "dequantise"; }
  [[nodiscard]] std::string_view fault(const Node& node) const override {
    return node.inputs[0]->quantisation ? Elementwise::fault(node) : "its input is not quantised";
  }
};

// Between uint8 and the int8 that is 128 lower, or their 16-bit kin. Kernels know only signed
// types.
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

// Inputs: bytes, and a table whose last axis has an entry for each, and whose other axes broadcast.
// Or int16 values, and the table that `quantised::interpolate` takes.
struct Lookup final : Layer {
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "lookup"; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// An integer layer that is a routine of `etch::quantised`.
struct QuantisedCall final : Call {
  std::string layer;

  QuantisedCall(const std::string& called, Attributes terms)
      : Call("quantised::" + called, {}, {{"terms", std::move(terms)}}), layer(called) {
    depends_on_weights = true;
  }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return layer; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
};

}  // namespace etch::importer
