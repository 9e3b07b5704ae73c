// The importer's own graph: a list of nodes over a few primitive operations, in execution order.
// Tensors keep ONNX's logical shapes throughout; where they lie in memory is the planner's
// business.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "base/constant.hpp"
#include "base/extent.hpp"
#include "load/port_scales.hpp"

namespace etch::importer {

struct Node;
struct Operation;
struct Packing;

// The ONNX node that something came from.
struct Origin {
  std::string name;
  std::string op;
  std::size_t position;

  [[nodiscard]] bool dequantises() const { return op.ends_with("DequantizeLinear"); }
  [[nodiscard]] bool converts() const {
    return dequantises() || op == "QuantizeLinear" || op.ends_with(".QuantizeLinear");
  }
};

// real = scale * (stored - zero point)
struct Quantisation {
  // One of each for the tensor, for each position along `axis`, or for each block. With blocks they
  // lie row-major in the tensor's shape, but that `axis` counts blocks.
  std::vector<double> scales;
  Integers zero_points;
  int axis = 0;
  std::int64_t block = 0;
  int bits = 0;  // where the values take fewer than the element type has, as int4 does in int8

  [[nodiscard]] bool is_per_tensor() const { return scales.size() == 1; }
  [[nodiscard]] std::string text() const;
  bool operator==(const Quantisation&) const = default;
};
using SharedQuantisation = std::shared_ptr<const Quantisation>;
inline bool same_quantisation(const SharedQuantisation& a, const SharedQuantisation& b) {
  return a == b || (a != nullptr && b != nullptr && *a == *b);
}

struct TensorType {
  DType type = DType::float32;
  Shape shape;
  SharedQuantisation quantisation = {};  // of an integer type that stands for real numbers

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] bool is_static() const;
  [[nodiscard]] Extent count() const;
  [[nodiscard]] std::int64_t bytes() const { return count().bound() * size_of(type); }
  [[nodiscard]] Integers static_shape() const;  // refuses if it is not one
  [[nodiscard]] dims declared() const;          // as the library's types have it, with upto()
  [[nodiscard]] std::string text() const;       // float[1, n <= 8]
};

bool provably_equal(const Shape& a, const Shape& b);
inline Shape to_shape(const Integers& extents) { return {extents.begin(), extents.end()}; }

struct Value : TensorType {
  int id = 0;
  std::string name;  // of the ONNX tensor that it is, or is a step toward
  const Origin* origin = nullptr;
  Node* producer = nullptr;  // none for a plain constant
  std::vector<Node*> users;  // once per use

  std::optional<Constant> constant;
  // The elements of a short tensor of whole numbers that depend only on shapes.
  std::optional<std::vector<Extent>> sizes;
  std::shared_ptr<const Packing> packing;  // of a constant in a kernel's own format
  // With --weights-at-run-time, a constant's elements and a tensor's scales may be replaced after
  // the code is generated. A rewrite may compute new constants from them, but not new code.
  bool varies = false;

  // The constant, if the generated code may depend on its elements.
  [[nodiscard]] const Constant* fixed() const { return constant && !varies ? &*constant : nullptr; }
  [[nodiscard]] Node* sole_user() const { return users.size() == 1 ? users.front() : nullptr; }
};

using Values = std::vector<Value*>;

struct Node {
  std::shared_ptr<const Operation> operation;
  Values inputs;
  Values outputs;
  std::vector<const Origin*> origins;
  int region = 0;  // nodes of one region run equally often, with no branch between them
  std::list<Node>::iterator position;

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return dynamic_cast<const Kind*>(operation.get());
  }
  [[nodiscard]] Value* output() const { return outputs.front(); }

  void set_inputs(Values values);
  void set_input(std::size_t index, Value* value);
};

// The operation of the node that made `value`, if it is a Kind.
template <class Kind>
const Kind* made_by(const Value* value) {
  return value->producer != nullptr ? value->producer->as<Kind>() : nullptr;
}

// One of the model's inputs or outputs.
struct Port {
  std::string name;
  Value* value;
  std::optional<PortScale> scale = {};
  int row_axis = -1;  // along which it comes a part at a time, in a stream or by rows
  // Of a streamed output: the steps that come before its first true one, and how many true ones
  // there are for `Stream::length` steps of input.
  std::int64_t delay = 0;
  Extent length = 0;
};

// What a model that takes its inputs a chunk at a time tells its caller.
struct Stream {
  std::int64_t chunk;
  std::int64_t delay;             // in input steps
  std::int64_t warm_up_calls;     // after which no layer sees the start of the stream
  std::int64_t flush_calls;       // that bring out the tail
  std::shared_ptr<Symbol> steps;  // that a call is given: a chunk, but in a flush fewer
  // With --max-chunk: the chunks that `run_steps` is given, and 0 in `run` and `flush`.
  std::shared_ptr<Symbol> chunks;
};

struct Graph {
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::list<Node> nodes;
  std::deque<Value> values;
  std::deque<Origin> origins;
  std::vector<std::shared_ptr<Symbol>> symbols;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;       // kept from one call to the next; their bytes start as zeros
  Value* random_state = nullptr;  // among the states: a seed, then a counter
  Value* counters = nullptr;      // among the states: see lower/ring.hpp
  std::vector<std::shared_ptr<Symbol>> given_sizes;  // the symbols of the inputs' shapes
  // What a classifier's indices stand for, by the ONNX name of the tensor that holds them.
  std::map<std::string, std::vector<std::string>> labels;
  // The ONNX nodes that compute in float on quantised values, and why.
  std::map<const Origin*, std::string> through_float;

  std::optional<Stream> stream;
  // With --weights-at-run-time. Rewrites do not ask this, but `Value::varies`.
  bool has_weights_file = false;
  std::vector<std::string> notes;  // what the passes have to tell the user

  // The elements of the constants that the model stores, and of those that were made from them.
  std::int64_t stored_elements = 0;
  std::int64_t made_elements = 0;

  // Makes every user of `old` use `replacement`, which takes over its name.
  void replace(Value* old, Value* replacement);
  void erase(Node& node);
  // Fills an empty graph, in which values have the same ids. It shares this one's origins.
  void copy_to(Graph& copy) const;
};

}  // namespace etch::importer
