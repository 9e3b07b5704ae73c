// The lines of one step of a plan in C: its loops, and where its tensors' elements are.
#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "emit/c/scalars.hpp"
#include "emit/c/tables.hpp"
#include "emit/c/text.hpp"
#include "graph/routines.hpp"

namespace etch::importer::c {

// An expression for each axis.
using Index = std::vector<std::string>;

// A tensor in memory.
struct Array {
  std::string pointer;
  std::string offset = "0";
  Index strides;
  Shape shape;
  DType type = DType::float32;

  // An index with more axes broadcasts it.
  [[nodiscard]] std::string element(const Index& index) const;
  [[nodiscard]] std::string load(const Index& index) const { return loaded(type, element(index)); }
};

std::string size_in_c(const Interface& model, const Extent& extent);
// Where a buffer is, in a function that has the `frame`.
std::string address_in_c(const Interface& model, const Buffer& buffer);

class StepWriter {
 public:
  StepWriter(const Interface& model, const Step& step, Tables& tables)
      : model(model), step(step), tables_(tables) {}

  const Interface& model;
  const Step& step;

  Array array_of(const Value* value);
  // A constant, stored row-major or with its axes in this order. `role` says what it is called.
  Array table_of(const Constant& constant, std::string_view role);
  Array table_of(const Constant& constant, std::string_view role, const dims& order);
  // The name of a number that `reader` has made of weights or scales. It is a constant of the
  // function, and with --weights-at-run-time it is read from the file.
  std::string term(const Node& reader, const std::string& name, DType type, const Constant& value);
  std::string term(const Node& reader, const std::string& name, std::int64_t value,
                   DType type = DType::int32);
  std::string real_term(const Node& reader, const std::string& name, float value);
  // The same array, through a new pointer to this element. That keeps its neighbours' indices
  // short.
  Array near(const Array& array, const Index& index, std::string_view stem);
  // The name of a pointer to the step's scratch.
  std::string scratch(const std::string& type);
  [[nodiscard]] std::string size(const Extent& extent) const { return size_in_c(model, extent); }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += std::string(2 * depth_, ' ') +
             fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }
  // A new constant with this value.
  std::string let(const std::string& type, const std::string& value, std::string_view stem = "t");
  // The same for a position. One that folds to a name or a number needs no constant.
  std::string let_index(const std::string& value, std::string_view stem);
  // The stem, with a number from its second use on.
  std::string fresh(std::string_view stem);

  // Opens a loop and gives its counter, which for a count of 1 is "0".
  std::string loop(const Extent& count, std::string_view stem = "i", std::int64_t step = 1);
  // Opens loops over the axes in `chosen`, in the order of the tensor's memory.
  void loops(Index& index, const Value* tensor, axis_set chosen);
  // Over the axes of a node's result, but for those in `inner`.
  Index outer_loops(const Node& node, axis_set inner = 0);
  Index every_element(const Value* tensor);
  [[nodiscard]] int depth() const { return depth_; }
  void open(const std::string& head);
  // Goes from the block of an `if` to that of its `else`.
  void otherwise();
  void close_to(int depth);
  void fail_if(const std::string& condition, status code, std::string_view where);

  // The name of the element of `value` at `index`, computed here if it is fused.
  std::string value_at(const Value* value, const Index& index);
  // Has `value_at` give this name from now on.
  void define(const Value* value, const std::string& name) { known_[value] = name; }
  // Computes the rest of the step's expression, and stores it.
  void finish(const Index& index);
  // The same, once the node's result has this value.
  void give(const Node& node, const Index& index, const std::string& value);
  [[noreturn]] static void cannot_print(const Node& node);

  [[nodiscard]] std::string text() const { return without_unused(declarations_ + body_); }
  // The same without the addresses of its tensors.
  [[nodiscard]] std::string arithmetic() const { return literals_ + body_; }

 private:
  Array view_of(const Value* view);

  Tables& tables_;
  std::map<int, std::string> pointers_;  // by buffer
  std::map<const Value*, Array> constants_;
  std::map<std::pair<const void*, std::string>, std::string> terms_;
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

// What has to come before the steps of a model with --custom operators.
std::string custom_declarations(const Interface& model);

// The name of one element of an element-wise node's result.
std::string element_of(StepWriter& out, const Node& node, const Index& index);

// Each is false, or refuses, if the step is not of its kind.
bool write_product(StepWriter& out);
bool write_layer(StepWriter& out);
bool write_routine(StepWriter& out);
bool write_indexing(StepWriter& out, const Node& node);
bool write_selection(StepWriter& out, const Node& node);
bool write_fourier(StepWriter& out, const Node& node);
bool write_custom(StepWriter& out, const Node& node);
bool write_recurrence(StepWriter& out, const Node& node);
bool write_integer_routine(StepWriter& out, const Node& node);

// The first attribute with this name, which has to be there.
template <class T>
const T& attribute(const Attributes& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Attribute::name);
  if (found == all.end()) throw std::logic_error(fmt::format("there is no attribute {}", name));
  return std::get<T>(found->value);
}

}  // namespace etch::importer::c
