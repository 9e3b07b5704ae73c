// What the code for an ONNX operator is given: the node's inputs and attributes, and a Builder.
#pragma once

#include <set>

#include "load/source.hpp"
#include "lower/builder.hpp"
#include "lower/expansion.hpp"

namespace etch::importer {

class Walker;
struct Request;
struct Scope;

class OnnxNode {
 public:
  OnnxNode(Walker& walker, const Scope& scope, const source::Node& node, Values inputs);

  Builder& builder;

  [[nodiscard]] const source::Node& source() const { return node_; }
  [[nodiscard]] const Request& request() const;
  [[nodiscard]] int opset() const { return node_.opset; }

  // An input that is left out is null in `inputs` and `optional_input`, and a refusal in `input`.
  [[nodiscard]] const Values& inputs() const { return inputs_; }
  [[nodiscard]] Value* input(int index) const;
  [[nodiscard]] Value* optional_input(int index) const;
  // An input that has to be constant, like an attribute. If it is not, the error suggests --const.
  [[nodiscard]] const Constant& constant_input(int index) const;
  // The options that would make an input constant.
  [[nodiscard]] std::string how_to_pin(int index) const;
  // An input that determines a shape. Elements that are not known at import time are read at run
  // time, and must lie from `lowest` to `highest`. With no `highest`, the bound is --max.
  [[nodiscard]] std::vector<Extent> sizes_input(int index, std::int64_t lowest = 0,
                                                std::optional<std::int64_t> highest = {},
                                                bool saturates = false) const;
  // The same for the lengths of parts, of which there may be more than a tensor has axes.
  [[nodiscard]] std::vector<Extent> lengths_input(int index, std::int64_t highest) const;
  // The value of --max N, for a data-dependent extent that has no natural bound. If it was not
  // given, this refuses, and suggests --const for the model's inputs that `causes` depend on.
  [[nodiscard]] std::int64_t capacity(const Values& causes) const;
  [[nodiscard]] std::optional<std::int64_t> optional_capacity() const;

  // Attributes, with the schema's defaults. If the node sets one that is never read, the model is
  // refused, so that none is silently ignored.
  [[nodiscard]] bool has(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  float real(std::string_view name, std::optional<float> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  // A string that has to be one of `allowed`; the first is the fallback.
  std::string choice(std::string_view name, const std::vector<std::string>& allowed);
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  std::vector<float> reals(std::string_view name, std::optional<std::vector<float>> fallback = {});
  std::vector<std::string> texts(std::string_view name,
                                 std::optional<std::vector<std::string>> fallback = {});
  Constant tensor(std::string_view name);
  std::shared_ptr<const source::Graph> subgraph(std::string_view name);
  // A list that is the attribute `name` in old opsets and input `index` in new ones. Empty if the
  // node has neither.
  std::optional<Integers> attribute_or_input(std::string_view name, int index);
  // For an attribute that cannot change the result.
  void ignore(std::string_view name) { read_.emplace(name); }

  [[nodiscard]] int output_count() const { return static_cast<int>(outputs_.size()); }
  [[nodiscard]] bool wants(int index) const {
    return index < output_count() && !node_.outputs[index].empty();
  }
  void set_output(int index, Value* value);
  void set_output(Value* value) { set_output(0, value); }
  // Sets outputs 0, 1 and so on. Any that the node does not declare are dropped.
  void set_outputs(const Values& values);
  [[nodiscard]] const Values& outputs() const { return outputs_; }

  // Lowers a subgraph inline. It can refer to the tensors of the enclosing graphs.
  Values run(const source::Graph& graph, const Values& arguments);
  // Lowers the node, on these inputs, through the function body in ONNX's own definition of it.
  void expand_standard_body(const Values& inputs);
  [[nodiscard]] LoweringWork& work() const;

  void check_attributes_were_read() const;

 private:
  [[nodiscard]] std::vector<Extent> read_sizes(int index, std::int64_t lowest,
                                               std::optional<std::int64_t> highest,
                                               bool saturates) const;

  template <class T>
  T attribute(std::string_view name, std::optional<T> fallback);
  [[nodiscard]] std::string input_label(int index) const;

  Walker& walker_;
  const Scope& scope_;
  const source::Node& node_;
  Values inputs_;
  Values outputs_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace etch::importer
