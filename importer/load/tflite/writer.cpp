// Builds ONNX nodes and constants with unique names.
#include "load/tflite/writer.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace etch::importer::tflite {
namespace {

constexpr int opset = 25;  // the first with integers of 2 bits

source::Node node_of(const std::string& op, Names inputs, Names outputs,
                     source::Attributes attributes = {}) {
  source::Node node;
  node.op = op;
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  node.attributes = std::move(attributes);
  return node;
}

}  // namespace

void Writer::charge(std::size_t steps) {
  steps_ += steps;
  // A node takes about four steps: its own, its result's name, and those of its constants.
  if (steps_ > 4 * limits::nodes) refuse("the model is past the limit of {} nodes", limits::nodes);
}

Name Writer::fresh(const std::string& wanted) {
  charge(1 + wanted.size() / 256);
  Name name = wanted;
  while (!names_.try_emplace(name).second)
    name = fmt::format("{}_{}", wanted, ++names_[wanted] + 1);
  return name;
}

Name Writer::rename(const Name& value, const Name& name) {
  // The result that was just made has no readers yet, so it needs no Identity.
  if (value == latest_ && !graph->nodes.empty() && graph->nodes.back().outputs == Names{value})
    return graph->nodes.back().outputs.front() = name;
  add(node_of("Identity", {value}, {name}));
  return name;
}

void Writer::add(source::Node node) {
  charge(1);
  for (const Name& input : node.inputs) charge(input.size() / 256);
  node.name = label_;
  node.opset = opset;
  if (node.domain.empty()) node.signature = find_signature_(node.op, opset);
  graph->nodes.push_back(std::move(node));
}

Names Writer::add(const std::string& op, Names inputs, source::Attributes attributes,
                  std::size_t count) {
  Names outputs;
  while (outputs.size() < count) outputs.push_back(latest_ = fresh(label_ + '/' + op));
  add(node_of(op, std::move(inputs), outputs, std::move(attributes)));
  return outputs;
}

std::shared_ptr<source::Graph> Writer::subgraph(const std::function<void()>& write) {
  const auto inner = std::make_shared<source::Graph>();
  source::Graph* const outer = std::exchange(graph, inner.get());
  write();
  graph = outer;
  return inner;
}

Name Writer::constant(Constant elements, const std::string& role) {
  charge(elements.bytes().size() / 1024);
  const Name name = fresh(label_ + '/' + role);
  model.graph.initializers[name] = {std::move(elements), {}};
  return name;
}

Name Writer::list(const Integers& values) {
  return constant(Constant::from(DType::int64, {std::ssize(values)}, values));
}

Name Writer::scalar(DType type, double number) {
  return constant(Constant::from(type, {}, std::vector{number}));
}

Name Writer::cast(const Name& x, DType type) {
  return add("Cast", {x}, {{"to", static_cast<std::int64_t>(type)}});
}

Name Writer::transpose(const Name& x, const Integers& axes) {
  return add("Transpose", {x}, {{"perm", axes}});
}

Name Writer::reshape(const Name& x, const Names& parts_of_shape) {
  return add("Reshape", {x, concat(parts_of_shape, 0)}, {{"allowzero", 1}});
}

Name Writer::squeeze(const Name& x, const Integers& axes) {
  return axes.empty() ? x : add("Squeeze", {x, list(axes)});
}

Name Writer::unsqueeze(const Name& x, const Integers& axes) {
  return axes.empty() ? x : add("Unsqueeze", {x, list(axes)});
}

Name Writer::slice(const Name& x, std::int64_t axis, std::int64_t start, std::int64_t end,
                   std::int64_t step) {
  return add("Slice", {x, list({start}), list({end}), list({axis}), list({step})});
}

Name Writer::concat(const Names& parts, std::int64_t axis) {
  if (parts.empty()) refuse("there is nothing to join");
  return parts.size() == 1 ? parts.front() : add("Concat", parts, {{"axis", axis}});
}

Name Writer::sizes(const Name& x, std::int64_t first, std::int64_t end) {
  return add("Shape", {x}, {{"start", first}, {"end", end}});
}

Name Writer::iota(const Name& count) {
  return add("Range", {scalar(DType::int64, 0), count, scalar(DType::int64, 1)});
}

Names Writer::with_terms(const Name& x, DType type, const Quantisation& by) {
  if (by.scales.empty()) refuse("a tensor of {} has no scale", type);
  if (by.zero_points.size() != by.scales.size())
    refuse("a tensor has {} scales and {} zero points", by.scales.size(), by.zero_points.size());
  for (const float scale : by.scales) {
    if (!std::isfinite(scale) || scale < 0) refuse("a tensor has the scale {}", scale);
  }
  const Integers shape = by.scales.size() > 1 ? Integers{std::ssize(by.scales)} : Integers{};
  const Constant zeros = Constant::from(type, shape, by.zero_points);
  if (zeros.integers() != by.zero_points)
    refuse("{} does not hold the zero point {}", type, fmt::join(by.zero_points, ", "));
  return {x, constant(Constant::from(DType::float32, shape, by.scales), "scale"),
          constant(zeros, "zero_point")};
}

Name Writer::dequantise(const Name& stored, DType type, const Quantisation& by) {
  return add("DequantizeLinear", with_terms(stored, type, by), {{"axis", by.axis}});
}

Name Writer::quantise(const Name& real, DType type, const Quantisation& by) {
  const Names operands = with_terms(real, type, by);
  if (size_of(type) <= 2) return add("QuantizeLinear", operands, {{"axis", by.axis}});
  // QuantizeLinear stops at 16 bits.
  if (by.scales.size() > 1) refuse("a result of {} can have only one scale", type);
  const Name steps = add("Round", {add("Div", {real, operands[1]})});
  return cast(add("Add", {steps, cast(operands[2], DType::float32)}), type);
}

}  // namespace etch::importer::tflite
