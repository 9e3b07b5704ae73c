// Conversions between real and quantised values, and the layers that work on int8.
#pragma once

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/kernels/quantised/pooling.hpp"
#include "graph/elementwise.hpp"

namespace etch::importer {

using quantised::scaling;

// float to int8.
struct Quantise final : Elementwise {
  scaling to;

  explicit Quantise(scaling by) : to(by) {}
  [[nodiscard]] std::string name() const override { return "quantise"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// int8 to float or, with a scale of 1, to int32. Only a constant has a scaling for each position
// along `axis`. A constant is not folded until the layers that can take its bytes have done so.
struct Dequantise final : Elementwise {
  std::vector<scaling> from;
  int axis;

  Dequantise(std::vector<scaling> by, int along) : from(std::move(by)), axis(along) {}
  [[nodiscard]] std::string name() const override { return "dequantise"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// Between uint8 and the int8 that is 128 lower. Kernels know only int8.
struct FlipSign final : Elementwise {
  [[nodiscard]] std::string name() const override { return "flip sign"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// An int8 convolution, or with no spatial axis a dense layer, as the model states it.
struct IntegerLayer {
  std::string name;  // of its weights
  rules::window window;
  std::int64_t groups = 1;
  Constant weights;  // (filters, channels / groups, window...)
  std::vector<kernels::int8::filter_terms> terms;
  std::int32_t input_zero = 0;
  quantised::output_stage stage;
  bool gives_sums = false;

  struct Packed {
    kernels::int8::packing_outcome outcome;
    Constant values;
    Constant terms;
  };
  [[nodiscard]] kernels::int8::filter_bank bank(quantised::packing order, bool plain) const;
  [[nodiscard]] Packed pack(const kernels::int8::filter_bank& into) const;
};

// Its inputs are the image and, once it is packed into `bank`, the values and the terms.
struct IntegerConv final : Operation {
  IntegerLayer layer;
  kernels::int8::filter_bank bank;

  explicit IntegerConv(IntegerLayer stated)
      : layer(std::move(stated)), bank(layer.bank(quantised::packing::portable, false)) {}
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, std::span<const layout> inputs,
                                           const Settings& settings) const override;
  [[nodiscard]] bool needs_fixed_strides() const override { return true; }
  [[nodiscard]] bool may_outrun_input(const Node& node) const override;
  [[nodiscard]] kernels::int8::convolution_plan plan(const Node& node, const dims& strides) const;
};

// MaxPool without `mean`, AveragePool with it.
struct IntegerPool final : Operation {
  rules::window window;
  std::optional<quantised::averaging> mean;
  bool counts_padding;

  IntegerPool(const rules::window& shape, std::optional<quantised::averaging> terms, bool padding)
      : window(shape), mean(terms), counts_padding(padding) {}
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] bool needs_fixed_strides() const override { return true; }
};

// Add, Mul, a lookup or Softmax. `terms` is the last argument; where it is empty, that is the data
// of the last input.
struct IntegerRows final : Operation {
  std::string function;
  std::string terms;

  explicit IntegerRows(std::string called, std::string last = {})
      : function(std::move(called)), terms(std::move(last)) {}
  explicit IntegerRows(const quantised::addition& sum);
  explicit IntegerRows(const quantised::multiplication& product);
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool may_overwrite(int index) const override {
    return index == 0 || !terms.empty();
  }
};

}  // namespace etch::importer
