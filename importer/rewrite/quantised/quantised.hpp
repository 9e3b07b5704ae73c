// The rewrites that turn quantised patterns into integer layers, and what they share. In this
// folder a "real" value is a float tensor, and its "stored" form, or its "bytes", is the quantised
// one.
#pragma once

#include <map>

#include "graph/quantised.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void cancel_sign_flips(Graph& graph);
void choose_on_integers(Graph& graph);
void fuse_integer_layers(Graph& graph);
void note_float_layers(Graph& graph);
void fold_dequantised_constants(Graph& graph);
void drop_dead_channels(Graph& graph);
void pack_integer_layers(Graph& graph, const Settings& settings);

// Whether each element of the node's result is one of its inputs' elements, chosen by position or
// by size. Such a node gives the same whether it runs before or after a conversion.
bool only_selects(const Node& node);
// Like `only_selects`, for a gather: the elements come from the first input, and the others are
// indices.
bool picks(const Node& node);
// Whether it is a cast between float and float16.
bool changes_precision(const Node& node);
// Whether casts through float16 change these values by far less than a step, which holds for int8
// with scales that are exact in float16.
bool survives_float16(const TensorType& stored);
// Rebuilds a view, an element-wise node or a selecting one on other inputs, with constant folding.
Value* replay(Builder& builder, const Node& node, const Values& inputs);

// The most nodes that a pattern search passes through. It is recursive, and real patterns are
// short.
inline constexpr int longest_search = 256;

// Dequantises with ordinary arithmetic, which folds.
Value* as_arithmetic(Builder& builder, Value* bytes, DType type);
// Whether it is a constant, or a dequantised one through views and casts.
bool is_known(const Value* value);
// Such a value as a constant; null for any other, or if there is no room for it.
Value* known_value(Builder& builder, const Value* value);

// Constants that are made while this object lives are temporary, and do not count against the
// budget.
class ScratchConstants {
 public:
  explicit ScratchConstants(const Builder& builder)
      : count_(builder.graph().made_elements), before_(count_) {}
  ScratchConstants(const ScratchConstants&) = delete;
  ScratchConstants& operator=(const ScratchConstants&) = delete;
  ~ScratchConstants() { count_ = before_; }

 private:
  std::int64_t& count_;
  std::int64_t before_;
};

// `find` gives the quantised tensor that a float one was dequantised from, or null. Views and
// gathers in between are rebuilt on the integers, and cached.
class StoredForms {
 public:
  explicit StoredForms(Graph& graph) : graph_(graph) {}
  Value* find(const Value* real, int depth = 0);

 private:
  Graph& graph_;
  std::map<const Value*, Value*> found_;
};

// How a result is to be quantised: its type, scale and zero point, and clamping limits.
struct Destination {
  DType stored;
  scaling by;
  quantised::range limits =
      stored == DType::int8 ? quantised::range{} : quantised::range{INT16_MIN, INT16_MAX};
  bool always_converts = false;  // requantise even values that already have this scale

  [[nodiscard]] TensorType type(const Shape& shape) const {
    return {stored, shape, per_tensor(by)};
  }
  [[nodiscard]] Destination unlimited() const { return {stored, by}; }
  [[nodiscard]] bool has_limits() const {
    return limits.low != unlimited().limits.low || limits.high != unlimited().limits.high;
  }
  // ONNX's QuantizeLinear of a value of this type.
  [[nodiscard]] std::int32_t nearest(float real, DType type) const;
};
Constant stored_constant(const Constant& reals, const Destination& to);

// Each of these returns the quantised form of a float tensor, computed on integers, or null.
Value* as_lookup_table(Builder& builder, StoredForms& forms, const Value* real,
                       const Destination& to, std::int64_t most_tables);
// These three ignore the limits.
Value* integer_matmul(Builder& builder, StoredForms& forms, const Node& node,
                      const Destination& to);
Value* integer_norm(Builder& builder, StoredForms& forms, const Value* real, const Destination& to);
Value* integer_resize(Builder& builder, StoredForms& forms, const Node& node,
                      const Destination& to);

// Fuses a convolution or matrix product of dequantised operands into one integer layer, or returns
// null. With a destination the result is quantised, and `real` may include constant factors and
// offsets per filter. Without one, `real` is the product itself, and is scaled from exact int32
// sums.
Value* integer_product(Builder& builder, StoredForms& forms, const Value* real,
                       const std::optional<Destination>& destination);

}  // namespace etch::importer
