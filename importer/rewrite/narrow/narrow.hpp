// The rewrites for weight-only ("narrow") and dynamic quantisation and for integer recurrent
// layers, and what they share.
#pragma once

#include "etch/kernels/narrow/layout.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void sum_dynamic_products(Graph& graph);
void fuse_integer_recurrences(Graph& graph);
void keep_weights_narrow(Graph& graph, const Settings& settings);

// The integer and the scale behind each element of a float tensor that was dequantised from
// constants, and then only rearranged.
struct QuantisedElements {
  // One int64 per element: the quantised value in the low byte, and above it an index into `terms`,
  // the scales and zero points. Index 0 marks padding, which is 0 under any scale.
  Constant entries;
  std::vector<narrow::terms> terms;
  int bits = 0;
  std::string name;

  static std::optional<QuantisedElements> of(const Value* real, const Graph& graph);

  [[nodiscard]] std::int64_t entry(std::int64_t at) const {
    return entries.elements<std::int64_t>()[at];
  }
  [[nodiscard]] bool is_padding(std::int64_t at) const { return entry(at) >> 8 == 0; }
  [[nodiscard]] std::int8_t value(std::int64_t at) const {
    return static_cast<std::int8_t>(entry(at));
  }
  // The scale and zero point of the first of these `count` elements that is not padding.
  [[nodiscard]] narrow::terms terms_from(std::int64_t at, std::int64_t count = 1) const;
  // Viewing the elements as rows of `depth`: the largest block size over which the scale and zero
  // point are constant.
  [[nodiscard]] std::int64_t block_in_rows(std::int64_t depth) const;
};

// 8-bit weights with one scale for each filter, and few enough for their sums to fit in 32 bits.
struct QuantisedRows {
  Integers shape;
  Integers values;
  Integers zeros;
  std::vector<float> scales;
  std::string name;

  // The first axis of `shape` counts the filters.
  static std::optional<QuantisedRows> of(const QuantisedElements& weights, const Integers& shape);
  // Filters, or the right operand of a matrix product.
  Value* constant(Builder& b, bool is_matrix) const;
};

// Bytes minus their zero points, as int32. A product of two of these becomes an integer layer.
Value* whole_numbers(Builder& b, Value* bytes, const Integers& zeros, int axis);

}  // namespace etch::importer
