// The rewrites that turn quantised patterns into integer layers, and what they share.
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
// The same of its first input, where the others say which elements.
bool picks(const Node& node);
// Whether it is a cast between float and float16.
bool changes_precision(const Node& node);
// Whether such casts change these values by far less than a step, as they are bytes with float16
// scales.
bool survives_halves(const TensorType& stored);
// A view, an element-wise node or one that only selects, again on other inputs. Constants fold.
Value* replay(Builder& builder, const Node& node, const Values& inputs);

// What `square` is the square of; null if it is none.
const Value* squared_by(const Value* square);

// How many nodes a search passes before it gives up. It recurses, and real chains are short.
inline constexpr int longest_search = 256;

// Dequantises with ordinary arithmetic, which folds.
Value* as_arithmetic(Builder& builder, Value* bytes, DType type);
// Whether it is a constant, or a dequantised one through views and casts.
bool is_known(const Value* value);
// Such a value as a constant; null for any other, or if there is no room for it.
Value* known_value(Builder& builder, const Value* value);

// The constants that are made while this lives are only looked at, so they count against no limit.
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

// Finds the quantised tensor that a real one was made from, or gives null. It moves the bytes as
// the real values were moved. Each is moved only once.
class StoredForms {
 public:
  explicit StoredForms(Graph& graph) : graph_(graph) {}
  Value* find(const Value* real, int depth = 0);

 private:
  Graph& graph_;
  std::map<const Value*, Value*> found_;
};

// The result's type, scaling and limits.
struct Destination {
  DType stored;
  scaling by;
  quantised::range limits =
      stored == DType::int8 ? quantised::range{} : quantised::range{INT16_MIN, INT16_MAX};
  bool always_converts = false;  // even stored values that have this scaling already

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

// Each of these gives what quantising a real tensor would, or null if it cannot.
Value* through_table(Builder& builder, StoredForms& forms, const Value* real, const Destination& to,
                     std::int64_t most_tables);
// These three ignore the limits.
Value* integer_matmul(Builder& builder, StoredForms& forms, const Node& node,
                      const Destination& to);
Value* integer_norm(Builder& builder, StoredForms& forms, const Value* real, const Destination& to);
Value* integer_resize(Builder& builder, StoredForms& forms, const Node& node,
                      const Destination& to);

// A convolution or matrix product of dequantised operands as one integer layer; null if it is not
// one. With a destination that is stored values, and `real` may be the product with constant
// factors and offsets per filter. Without, `real` is the product itself, and is scaled from exact
// int32 sums.
Value* integer_product(Builder& builder, StoredForms& forms, const Value* real,
                       const std::optional<Destination>& destination);

}  // namespace etch::importer
