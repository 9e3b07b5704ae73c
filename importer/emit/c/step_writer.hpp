// Writes the body of the C function for one step of the plan. `StepWriter` keeps track of the open
// loops, of names, and of where each tensor's elements lie. The `write_` functions at the end of
// this file use it to print one kind of operation each.
#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "emit/c/scalars.hpp"
#include "emit/c/tables.hpp"
#include "emit/c/text.hpp"
#include "graph/routines.hpp"

namespace etch::importer::c {

// A position in a tensor: one C expression for each axis.
using Index = std::vector<std::string>;

// A tensor in memory. Its pointer, offset and strides are C expressions, which count elements.
struct Array {
  std::string pointer;
  std::string offset = "0";
  Index strides;
  Shape shape;
  DType type = DType::float32;

  // Such as `input[y * 8 + x]`. If the index has more axes than the array, the first are ignored,
  // which broadcasts it.
  [[nodiscard]] std::string element(const Index& index) const;
  [[nodiscard]] std::string load(const Index& index) const { return loaded(type, element(index)); }
};

std::string size_in_c(const Interface& model, const Extent& extent);
// A buffer's address, as an expression for a function that has the `frame` parameter.
std::string address_in_c(const Interface& model, const Buffer& buffer);

class StepWriter {
 public:
  StepWriter(const Interface& model, const Step& step, Tables& tables)
      : model(model), step(step), tables_(tables) {}

  const Interface& model;
  const Step& step;

  Array array_of(const Value* value);
  // Adds a constant to the model's tables, row-major or with its axes in this order. Its pointer is
  // named after `role`.
  Array table_of(const Constant& constant, std::string_view role);
  Array table_of(const Constant& constant, std::string_view role, const dims& order);
  // Declares a scalar that `reader` derives from weights or scales, such as a zero point, and gives
  // its name. It is a literal, except that with --weights-at-run-time it is read from the file.
  std::string parameter(const Node& reader, const std::string& name, DType type,
                        const Constant& value);
  std::string parameter(const Node& reader, const std::string& name, std::int64_t value,
                        DType type = DType::int32);
  std::string real_parameter(const Node& reader, const std::string& name, float value);
  // The same array, reached through a new pointer to this element. Its neighbours then have small
  // constant offsets, which fit in a load instruction.
  Array rebased(const Array& array, const Index& index, std::string_view stem);
  // The name of a pointer to the step's scratch.
  std::string scratch(const std::string& type);
  [[nodiscard]] std::string size(const Extent& extent) const { return size_in_c(model, extent); }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += std::string(2 * depth_, ' ') +
             fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }
  // Declares a `const` variable with this value, and gives its name.
  std::string let(const std::string& type, const std::string& value, std::string_view stem = "t");
  // The same for an index. If it simplifies to a name or a number, nothing is declared.
  std::string let_index(const std::string& value, std::string_view stem);
  // An unused name: `sum`, then `sum2`, `sum3` and so on.
  std::string fresh(std::string_view stem);

  // Opens a loop and gives its counter. If it would run once, this opens nothing and gives "0".
  std::string loop(const Extent& count, std::string_view stem = "i", std::int64_t step = 1);
  // Opens loops over the axes in `chosen`, in the memory order of the step's result, and puts their
  // counters in `index`.
  void loops(Index& index, const Value* tensor, axis_set chosen);
  // Opens loops over the axes of a node's result, except for those in `inner`.
  Index outer_loops(const Node& node, axis_set inner = 0);
  Index every_element(const Value* tensor);
  [[nodiscard]] int depth() const { return depth_; }
  void open(const std::string& head);
  // Goes from the block of an `if` to that of its `else`.
  void otherwise();
  void close_to(int depth);
  void fail_if(const std::string& condition, status code, std::string_view where);

  // The name of the element of `value` at `index`. It is loaded or, if its node is fused into this
  // step, computed.
  std::string value_at(const Value* value, const Index& index);
  // Computes the step's fused element-wise work for one element, and stores the result.
  void finish(const Index& index);
  // The same, as the epilogue of `node`, whose own result at `index` is `value`.
  void finish_with(const Node& node, const Index& index, const std::string& value);
  [[noreturn]] static void cannot_print(const Node& node);

  [[nodiscard]] std::string text() const { return without_unused(declarations_ + body_); }
  // The text without the addresses of its tensors. The fingerprint of a file of weights covers it.
  [[nodiscard]] std::string arithmetic() const { return literals_ + body_; }

 private:
  Array view_of(const Value* view);

  Tables& tables_;
  std::map<int, std::string> pointers_;  // by buffer
  std::map<const Value*, Array> constants_;
  std::map<std::pair<const void*, std::string>, std::string> parameters_;
  std::map<const Value*, std::string> known_;
  std::string declarations_;
  std::string literals_;
  std::string body_;
  int depth_ = 1;
  std::map<std::string, int, std::less<>> uses_;  // of each stem
};

// `index` is into a tensor of the shape `whole`, to which `operand` is broadcast. Gives the index
// into the operand, which differs where one of its extents may turn out to be 1.
Index broadcast(const StepWriter& out, Index index, const Shape& whole, const Shape& operand);

// The types and includes that --custom operators need, ahead of the steps.
std::string custom_declarations(const Interface& model);

// Computes one element of an element-wise node's result, and gives its name.
std::string element_of(StepWriter& out, const Node& node, const Index& index);

// Each writes the step and returns true if it is of the kind that the name says. Otherwise it
// writes nothing and returns false.
bool write_product(StepWriter& out);
bool write_layer(StepWriter& out);
bool write_routine(StepWriter& out);
bool write_indexing(StepWriter& out, const Node& node);
bool write_selection(StepWriter& out, const Node& node);
bool write_resizing(StepWriter& out, const Node& node);
bool write_fourier(StepWriter& out, const Node& node);
bool write_custom(StepWriter& out, const Node& node);
bool write_recurrence(StepWriter& out, const Node& node);
bool write_integer_routine(StepWriter& out, const Node& node);

// The name of the ONNX node that this one comes from, which a failed call reports.
inline std::string origin_name(const Node& node) {
  return node.origins.empty() ? "" : node.origins.front()->name;
}

// The first attribute with this name, which has to be there.
template <class T>
const T& attribute(const Attributes& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Attribute::name);
  if (found == all.end()) throw std::logic_error(fmt::format("there is no attribute {}", name));
  return std::get<T>(found->value);
}

}  // namespace etch::importer::c
