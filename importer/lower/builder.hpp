// The Builder, through which operators and rewrites add primitive operations to a graph. Each
// method checks its operands, infers the result's type and shape, and folds constants. Shape
// inference and constant folding therefore happen together, as each needs the other's results.
#pragma once

#include <unordered_map>

#include "base/error.hpp"
#include "graph/call.hpp"
#include "graph/layers.hpp"
#include "lower/common_subexpressions.hpp"

namespace etch::importer {

// A tensor, or a number that takes the type of the tensors beside it.
struct Operand {
  Value* value = nullptr;
  double number = 0;

  Operand(Value* tensor) : value(tensor) {}
  Operand(double literal) : number(literal) {}
  Operand(int literal) : number(literal) {}
};

class Builder {
 public:
  // Appends to the graph, with common subexpression elimination.
  explicit Builder(Graph& graph);
  // Inserts in front of `node`, with its origins. For rewrites.
  Builder(Graph& graph, Node& node);

  [[nodiscard]] Graph& graph() const { return graph_; }
  // New nodes will be attributed to the ONNX node `origin`, and new values named `name`.
  void set_origin(const Origin* origin, std::string name);
  void set_origins(std::vector<const Origin*> origins, std::string name) {
    origins_ = std::move(origins);
    name_ = std::move(name);
  }

  // --- Constants and sizes (builder.cpp, builder_sizes.cpp)
  Value* constant(Constant elements);
  // Whether the limit on folding leaves room for this result.
  [[nodiscard]] bool may_fold(const TensorType& result) const;
  // Refuses unless a constant of this size is within the budget. Call it before making a large
  // table.
  void require_room(std::int64_t elements) const;
  // Counts elements against that budget. `constant` already does this for its own.
  void charge(std::int64_t elements);
  Value* scalar(DType type, double number);
  Value* integers(const Integers& list);  // int64, of rank 1
  Value* filled(DType type, double number, const Shape& shape) {
    return expand(scalar(type, number), shape);
  }
  Value* sizes(const std::vector<Extent>& elements, const Integers& shape,
               DType type = DType::int64);
  // The elements of a short tensor of whole numbers, if they depend on nothing but shapes.
  static std::optional<std::vector<Extent>> known_sizes(const Value* value);
  // 0, 1, 2 ... count - 1
  Value* iota(DType type, const Extent& count);

  std::shared_ptr<Symbol> new_symbol(const std::string& name, Interval range);
  // A symbol that counts rows, blocks or calls: see `Symbol::is_position`.
  std::shared_ptr<Symbol> new_position(const std::string& name, Interval range);
  // If `size` involves several symbols, assigns it to a new one, to keep later formulas short.
  Extent named_size(const Extent& size);
  // Reads the one element of `value` into a symbol at run time. A value outside `range` is then an
  // error or, if `saturates`, is clamped.
  Extent read_size(Value* value, const std::string& name, Interval range, bool saturates = false);
  // Requirements on sizes. One that is provably true costs nothing, one that is provably false is
  // refused, and any other becomes a run-time check. `rule` is the error message.
  void require_equal(const Extent& a, const Extent& b, const std::string& rule);
  void require_at_most(const Extent& a, const Extent& b, const std::string& rule,
                       status code = status::size_mismatch);
  Shape broadcast_shape(const Shape& a, const Shape& b);

  // --- Element-wise functions (builder_elementwise.cpp)
  Value* map(Fn function, const std::vector<Operand>& operands);
  Value* cast(Value* value, DType type);
  // The same integers with this scale and zero point. A tensor that has none yet is given them in
  // place, and any other gets a Reinterpret view.
  Value* typed(Value* stored, const SharedQuantisation& quantisation);
  // Converts between unsigned and signed integers by flipping the top bit: see FlipSign.
  Value* flip_sign(Value* bytes);
  Value* add(Operand a, Operand b) { return map(Fn::add, {a, b}); }
  Value* subtract(Operand a, Operand b) { return map(Fn::subtract, {a, b}); }
  Value* multiply(Operand a, Operand b) { return map(Fn::multiply, {a, b}); }
  Value* divide(Operand a, Operand b) { return map(Fn::divide, {a, b}); }
  Value* where(Value* condition, Operand yes, Operand no) {
    return map(Fn::where, {condition, yes, no});
  }
  // Casts a 16-bit float to float, so that a sequence of operations rounds only once. Other types
  // are returned unchanged.
  Value* widened(Value* value) {
    return is_half_precision(value->type) ? cast(value, DType::float32) : value;
  }

  // --- Views and data movement; negative axes count from the end (builder_views.cpp)
  Value* transpose(Value* value, const Integers& axes);
  Value* move_axis(Value* value, std::int64_t from, std::int64_t to);
  Value* squeeze(Value* value, const Integers& axes);
  Value* unsqueeze(Value* value, const Integers& axes);
  Value* reshape(Value* value, const Shape& shape);
  // The positions start + i * step, which the caller has made sure exist.
  Value* slice(Value* value, std::int64_t axis, const Extent& start, const Extent& count,
               std::int64_t step = 1);
  // A view of `count` rows of a ring buffer from `position` on. They must not wrap around its end.
  Value* ring_slice(Value* ring, int axis, const Extent& position, std::int64_t count);
  Value* expand(Value* value, const Shape& shape);
  // `total` is the result's extent along the axis, where the caller has a simpler form of it.
  Value* concat(const Values& parts, std::int64_t axis, const std::optional<Extent>& total = {});
  // A negative amount crops.
  Value* pad(Value* value, std::int64_t axis, const Extent& before, const Extent& after,
             Operand filler);
  Value* gather(Value* data, Value* indices, std::int64_t axis);
  // The value itself or, if it is a very deep nest of views, a copy of it.
  Value* shallow(Value* value);

  // --- Layers (builder_layers.cpp)
  // The reduced axes are kept, with an extent of 1.
  Value* reduce(Reduction kind, Value* value, const Integers& axes);
  Value* softmax(Value* value, const Integers& axes, bool logarithm = false);
  Value* layer_norm(Value* value, const Integers& axes, Value* scale, Value* bias, float epsilon);
  Value* matmul(Value* left, Value* right);
  // The window's sizes are taken from the filters.
  Value* conv(Value* image, Value* filters, rules::window window, std::int64_t groups = 1);
  Value* pool(Value* image, Pool::Kind kind, const rules::window& window);
  Shape slide(const Value* image, const rules::window& window);

  // --- Statements, memory and control flow (builder.cpp)
  template <class Routine>
  Values call(Routine routine, Values inputs, const std::vector<TensorType>& outputs) {
    return add_node(std::make_shared<Routine>(std::move(routine)), std::move(inputs), outputs);
  }
  Value* variable(Variable::Kind kind, const TensorType& type, std::optional<dims> order = {});
  void store(Value* destination, Value* value, Store::Effect effect = Store::Effect::lasting);
  Value* load(Value* variable);
  void set_size(const std::shared_ptr<Symbol>& symbol, const Extent& value);
  // Values made inside a block are not to be used after it: pass them out through variables.
  void control(Control::Kind kind, const Extent& condition = 0);

  Values add_node(std::shared_ptr<const Operation> operation, Values inputs,
                  const std::vector<TensorType>& outputs);
  Value* add_node(std::shared_ptr<const Operation> operation, Values inputs,
                  const TensorType& output) {
    return add_node(std::move(operation), std::move(inputs), std::vector{output}).front();
  }
  template <std::derived_from<Operation> Kind>
  Value* add_node(Kind operation, Values inputs, const TensorType& output) {
    return add_node(std::make_shared<Kind>(std::move(operation)), std::move(inputs), output);
  }
  // For an operation that has no outputs.
  template <class Kind>
  void add_statement(Kind operation, Values inputs = {}) {
    call(std::move(operation), std::move(inputs), {});
  }

 private:
  Value* new_value(const TensorType& type);

  // Constant-folds an operation that only moves elements. It also works on tensors of symbolic
  // sizes. Returns null if `value` is neither.
  Value* fold_movement(Value* value, const TensorType& result,
                       const std::function<Constant(const Constant&)>& move);
  // Folds an element-wise function, or with no `function` a cast, over tensors of symbolic sizes.
  Value* fold_sizes(std::optional<Fn> function, const Values& operands, const TensorType& result);
  Value* checked_sizes(const std::vector<Extent>& elements, const TensorType& type);
  Value* rearrange(Value* value, const dims& sources);
  Value* gather_constant_indices(Value* data, const Constant& indices, int axis,
                                 const TensorType& result);
  void require(const std::vector<Check::Relation>& alternatives, const std::string& rule,
               status code);

  Graph& graph_;
  std::list<Node>::iterator position_;
  std::vector<const Origin*> origins_;
  std::string name_;
  int region_ = 0;

  std::optional<CommonSubexpressions> subexpressions_;  // none in a rewrite
};

// The axis counted from the front. Refuses one that a tensor of this rank does not have.
int checked_axis(std::int64_t axis, int rank);
axis_set checked_axes(const Integers& axes, int rank);
// The extents [first, end) of a shape, and their product.
Shape part_of(const Shape& shape, int first, int end);
Extent product_of(const Shape& shape, int first, int end);
Shape joined(std::initializer_list<Shape> parts);
// Concatenates constants. `type` is the type of the result.
Constant concatenated(const std::vector<Constant>& parts, int axis, const TensorType& type);

}  // namespace etch::importer
