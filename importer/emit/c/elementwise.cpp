// One element of each element-wise operation, in C.
#include <numeric>

#include "emit/c/rescaling.hpp"

namespace etch::importer::c {
namespace {

std::string int8_arithmetic(const Requantisation& parameters, Fn function, const std::string& a,
                            const std::string& b) {
  const std::string left = parameters["left"];
  const std::string right = parameters["right"];
  const std::string sum = parameters.out.let(
      "int32_t",
      function == Fn::multiply ? fmt::format("({} + {}) * ({} + {})", a, left, b, right)
                               : fmt::format("(int32_t)((int64_t){} * {} + (int64_t){} * {} + {})",
                                             a, left, b, right, parameters["offset"]),
      "sum");
  const OutputStage stage = output_stage_of(parameters);
  return requantised(sum, parameters["multiplier"], stage);
}

std::string int16_arithmetic(const Requantisation& parameters, Fn function, const std::string& a,
                             const std::string& b) {
  const std::string left = parameters.out.let("int32_t", centred(a, parameters.group("a")));
  if (function == Fn::leaky_relu) {
    return rounded_steps(fmt::format("etch_multiply_high({0}, {0} > 0 ? {1} : {2})", left,
                                     parameters["multiplier"], b),
                         parameters);
  }
  const std::string right = parameters.out.let("int32_t", centred(b, parameters.group("b")));
  if (function == Fn::multiply) {
    return rounded_steps(fmt::format("etch_multiply_high(etch_multiply_high({}, {}), {})", left,
                                     right, parameters["multiplier"]),
                         parameters);
  }
  const std::string first = fmt::format("etch_multiply_high({}, {})", left, parameters["left"]);
  return rounded_steps(
      fmt::format("{} + etch_multiply_high({}, {})", first, right, parameters["right"]),
      parameters);
}

std::string looked_up(StepWriter& out, const Node& node, Index index) {
  const std::string stored = out.value_at(node.inputs[0], index);
  const Array table = out.array_of(node.inputs[1]);
  if (node.inputs[0]->type != DType::int16) {
    index.push_back(stored + (node.inputs[0]->type == DType::int8 ? " + 128" : ""));
    return table.load(index);
  }
  const std::string found = fmt::format("etch_interpolate(&{}, {})", table.element({"0"}), stored);
  return node.output()->type == DType::int16 ? "(int16_t)" + found
                                             : rounded_steps(found, "8", "0", DType::int8);
}

// An 8-bit float, or a type of under 8 bits, is decoded through a table of all its values.
std::optional<std::string> cast(StepWriter& out, DType from, DType to, const std::string& operand) {
  if (!is_storage_type(from)) return converted(from, to, operand);
  Constant codes(from, {std::int64_t{1} << bits_of(from)});
  const auto bytes = codes.writable<std::uint8_t>();
  std::iota(bytes.begin(), bytes.end(), 0);
  const Array table =
      out.table_of(Constant::from(DType::bfloat16, codes.shape(), codes.doubles()), "decoded");
  const std::string value =
      out.let("float", table.load({fmt::format("{} & {}u", operand, codes.count() - 1)}));
  // Integers wrap, where floats would saturate.
  return from == DType::int4 || from == DType::int2
             ? converted(DType::int8, to, out.let("int8_t", "(int8_t)" + value))
             : converted(DType::float32, to, value);
}

}  // namespace

std::string element_of(StepWriter& out, const Node& node, const Index& index) {
  const DType type = node.output()->type;
  const auto result = [&](const std::optional<std::string>& text) {
    if (!text) StepWriter::cannot_print(node);
    return out.let(value_type(type), *text);
  };
  if (node.as<Lookup>() != nullptr) return result(looked_up(out, node, index));
  std::vector<std::string> in;
  for (const Value* input : node.inputs)
    in.push_back(out.value_at(input, broadcast(out, index, node.output()->shape, input->shape)));
  const DType from = node.inputs.back()->type;
  if (node.as<Copy>() != nullptr || node.as<Load>() != nullptr) return in[0];
  if (const auto* map = node.as<Map>()) return result(applied(map->function, from, in));
  if (node.as<Cast>() != nullptr) return result(cast(out, from, type, in[0]));
  if (node.as<FlipSign>() != nullptr) {
    const std::string shifted = fmt::format("(int32_t){} {} {}", in[0], is_signed(type) ? '-' : '+',
                                            1 << (8 * size_of(type) - 1));
    return result(fmt::format("({}){}", c_type(type), out.let("int32_t", shifted)));
  }
  if (node.as<Quantise>() != nullptr) {
    const scaling by = scaling_of(node.output());
    const std::string steps =
        applied(Fn::divide, from, {in[0], out.real_parameter(node, "scale", by.scale)}).value();
    return result(fmt::format("({0})etch_quantise({1}, {2}, INT{3}_MIN, INT{3}_MAX)", c_type(type),
                              steps, out.parameter(node, "zero_point", by.zero),
                              8 * size_of(type)));
  }
  if (node.as<QuantiseBy>() != nullptr)
    return result(fmt::format("(int8_t)etch_quantise({} / {}, (int32_t){}, INT8_MIN, INT8_MAX)",
                              in[0], in[1], in[2]));
  if (node.as<Dequantise>() != nullptr && is_floating(type) &&
      node.inputs[0]->quantisation->is_per_tensor()) {
    const scaling by = scaling_of(node.inputs[0]);
    const std::string steps =
        out.let("int32_t", in[0] + " - " + out.parameter(node, "zero_point", by.zero), "steps");
    return result(applied(Fn::multiply, type,
                          {"(float)" + steps, out.real_parameter(node, "scale", by.scale)}));
  }
  if (const auto* layer = node.as<QuantisedArithmetic>()) {
    const Requantisation parameters{out, node, arithmetic_terms(node)};
    return result(is_wide(node) ? int16_arithmetic(parameters, layer->function, in[0], in[1])
                                : int8_arithmetic(parameters, layer->function, in[0], in[1]));
  }
  const auto* function = node.as<Composite>();
  if (function == nullptr) StepWriter::cannot_print(node);
  std::vector<std::string> steps;
  for (const Composite::Step& each : function->steps) {
    using Kind = Composite::Argument::Kind;
    std::vector<std::string> arguments;
    for (const Composite::Argument& argument : each.arguments) {
      arguments.push_back(argument.kind == Kind::number
                              ? out.let("float", real_literal(argument.number), "number")
                              : (argument.kind == Kind::step ? steps : in)[argument.index]);
    }
    steps.push_back(result(applied(each.function, type, arguments)));
  }
  return steps.back();
}

}  // namespace etch::importer::c
