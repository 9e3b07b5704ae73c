// The importer's intermediate representation: a list of nodes in execution order, each applying one
// of a few primitive operations. Tensors keep ONNX's logical shapes throughout. Their memory
// layouts and addresses are chosen later, in plan/.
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
  // There is one scale and zero point per tensor, per position along `axis`, or per block of
  // `block` positions along it. Per block, they form a row-major array of the tensor's shape, with
  // the extent of `axis` replaced by the number of blocks.
  std::vector<double> scales;
  Integers zero_points;
  int axis = 0;
  std::int64_t block = 0;
  int bits = 0;  // if not 0, the values are narrower than their type, such as int4 held in int8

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
  SharedQuantisation quantisation = {};  // set if the integers stand for real numbers

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] bool is_static() const;
  [[nodiscard]] Extent count() const;
  [[nodiscard]] std::int64_t bytes() const { return count().bound() * size_of(type); }
  [[nodiscard]] Integers static_shape() const;  // refuses if any extent is symbolic
  // the extents of the library's type, with upto() for bounded ones
  [[nodiscard]] dims declared() const;
  [[nodiscard]] std::string text() const;  // float[1, n <= 8]
};

bool provably_equal(const Shape& a, const Shape& b);
inline Shape to_shape(const Integers& extents) { return {extents.begin(), extents.end()}; }

struct Value : TensorType {
  int id = 0;
  std::string name;  // of the ONNX tensor that it is, or that it helps to compute
  const Origin* origin = nullptr;
  Node* producer = nullptr;  // none for a plain constant
  std::vector<Node*> users;  // once per use

  std::optional<Constant> constant;
  // The symbolic elements of a short integer tensor that depends only on shapes, as Shape gives.
  std::optional<std::vector<Extent>> sizes;
  std::shared_ptr<const Packing> packing;  // set if the constant is packed for a kernel
  // With --weights-at-run-time, a constant's elements and a tensor's scales can be replaced after
  // the code is generated. This flag marks them. A rewrite may derive new constants from such a
  // value, but the generated code must not depend on its contents.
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
  int region = 0;  // its basic block: nodes of one region have no branch between them
  std::list<Node>::iterator position;

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return dynamic_cast<const Kind*>(operation.get());
  }
  [[nodiscard]] Value* output() const { return outputs.front(); }

  void set_inputs(Values values);
  void set_input(std::size_t index, Value* value);
};

// The symbols in a node's attributes and in its outputs' shapes and sizes.
std::vector<Symbol*> symbols_of(const Node& node);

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
  // the axis along which it is delivered in parts, in a stream or with --by-rows
  int row_axis = -1;
  // For a streamed output: how many steps of padding precede its first valid step, and the total
  // number of valid steps as a function of the input's length.
  std::int64_t delay = 0;
  Extent length = 0;
};

// The timing of a streaming model, which takes its inputs one chunk of time steps per call.
struct Stream {
  std::int64_t chunk;
  std::int64_t delay;             // in input steps
  std::int64_t warm_up_calls;     // after this many, no layer still reads the padding at the start
  std::int64_t flush_calls;       // needed at the end to get the remaining outputs
  std::shared_ptr<Symbol> steps;  // passed to a call: a whole chunk, or fewer when flushing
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
  // the symbols in the inputs' shapes, which callers pass
  std::vector<std::shared_ptr<Symbol>> given_sizes;
  // What a classifier's indices stand for, by the ONNX name of the tensor that holds them.
  std::map<std::string, std::vector<std::string>> labels;
  // The ONNX nodes of a quantised model that fall back to float arithmetic, each with the reason.
  std::map<const Origin*, std::string> through_float;

  std::optional<Stream> stream;
  // Set by --weights-at-run-time. Rewrites should test `Value::varies` instead.
  bool has_weights_file = false;
  std::vector<std::string> notes;  // what the passes have to tell the user

  // Element counts for the budgets in base/limits.hpp: of the constants in the model's file, and of
  // those that the importer has computed.
  std::int64_t stored_elements = 0;
  std::int64_t made_elements = 0;

  // Makes every user of `old` use `replacement`, which takes over its name.
  void replace(Value* old, Value* replacement);
  void erase(Node& node);
  // Copies this graph into an empty one. Values keep their ids, and point to this graph's origins.
  void copy_to(Graph& copy) const;
};

}  // namespace etch::importer
