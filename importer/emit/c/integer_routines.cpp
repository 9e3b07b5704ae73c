// Quantised MatMul of two activations, layer normalisation, resize and mean, in C. They give the
// same bits as the library's.
#include "emit/c/rescaling.hpp"
#include "emit/c/windows.hpp"
#include "graph/resample.hpp"

namespace etch::importer::c {
namespace {

void write_matmul(StepWriter& out, const Node& node, const Requantisation& parameters) {
  const std::string left_zero = parameters["left_zero"];
  const std::string right_zero = parameters["right_zero"];
  const std::string unit = parameters["unit"];
  multiply_matrices(
      out, node, "int32_t",
      [&](const std::string& sum, const std::string& left, const std::string& right) {
        return fmt::format("{} + ({} - {}) * ({} - {})", sum, left, left_zero, right, right_zero);
      },
      [&](const std::string& sum) {
        return rounded_steps(
            fmt::format("etch_multiply_high({} * {}, {})", sum, unit, parameters["multiplier"]),
            parameters);
      });
}

void write_layer_norm(StepWriter& out, const Node& node, const Requantisation& parameters) {
  const Array input = out.array_of(node.inputs[0]);
  const std::int64_t length = input.shape.back().constant();
  Index at = out.outer_loops(node, only(node.output()->rank() - 1));
  out.line("int32_t sum = 0;");
  out.line("int64_t squares = 0;");
  const int depth = out.depth();
  at.back() = out.loop(length);
  const std::string value = out.let("int32_t", input.load(at), "value");
  out.line("sum += {};", value);
  out.line("squares += {0} * {0};", value);
  out.close_to(depth);
  // The mean times the length. RMS normalisation subtracts the zero point in place of the mean.
  out.line("const int32_t centre = {};",
           parameters.all.back().name != "input_zero"
               ? "sum"
               : fmt::format("{} * {}", parameters["input_zero"], length));
  const std::string spread_bits = parameters["spread_bits"];
  out.line("int32_t shift = {} + {} / 2;", parameters["normal_bits"], spread_bits);
  out.line("const int64_t spread = squares * {} - (2 * (int64_t)sum - centre) * centre;", length);
  out.line(
      "const int32_t root = etch_reciprocal_root(((uint64_t)spread << (uint32_t){}) + "
      "(uint64_t){}, &shift);",
      spread_bits, parameters.wide("epsilon"));
  at.back() = out.loop(length);
  out.line("const int32_t centred = (int32_t){} * {} - centre;", input.load(at), length);
  out.line("const uint32_t raised = (uint32_t)centred << (uint32_t)shift;");
  const Value& gains = *node.inputs[1];
  Index own(at.end() - gains.rank(), at.end());
  own.back() += fmt::format(" / {}", length / gains.shape.back().constant());
  const std::string gain = out.array_of(&gains).load(own);
  out.finish_with(
      node, at,
      rounded_steps(
          fmt::format("etch_multiply_high(etch_multiply_high((int32_t)raised, root), {}) + {}",
                      gain, out.array_of(node.inputs[2]).load(own)),
          parameters));
}

// The library keeps each vertically blended row in scratch. This has no scratch, and so blends
// again for each output.
void write_resize(StepWriter& out, const Node& node, const Requantisation& parameters) {
  const auto table = [&](int which) { return out.array_of(node.inputs[which]); };
  const Index at = out.every_element(node.output());
  const int depth = out.depth();
  out.line("int32_t sum = 0;");
  const Index across{at[2], out.loop(table(3).shape[1])};
  out.line("int32_t blended = 0;");
  const int between = out.depth();
  const Index down{at[1], out.loop(table(1).shape[1])};
  const std::string value =
      table(0).load({at[0], table(1).load(down), table(3).load(across), at[3]});
  const std::string weight = table(2).load(down);
  out.line("blended += etch_multiply_high({}, {});", centred(value, parameters.group("input")),
           weight);
  out.close_to(between);
  out.line("sum += etch_multiply_high(blended, {});", table(4).load(across));
  out.close_to(depth);
  out.finish_with(node, at, rounded_steps("sum", parameters));
}

void write_mean(StepWriter& out, const Node& node, std::int64_t count,
                const Requantisation& parameters) {
  const Index at = out.every_element(node.output());
  const std::string sum = out.let("int32_t",
                                  fmt::format("{} - {} * {}", out.array_of(node.inputs[0]).load(at),
                                              count, parameters["input_zero"]),
                                  "sum");
  out.finish_with(node, at, average(sum, std::to_string(count), count, parameters));
}

}  // namespace

bool write_integer_routine(StepWriter& out, const Node& node) {
  if (const auto* product = node.as<QuantisedMatMul>()) {
    write_matmul(out, node, {out, node, product->terms()});
  } else if (const auto* norm = node.as<QuantisedLayerNorm>()) {
    write_layer_norm(out, node, {out, node, norm->terms()});
  } else if (const auto* resize = node.as<QuantisedResize>()) {
    write_resize(out, node, {out, node, resize->terms()});
  } else if (const auto* mean = node.as<MeanOfSums>()) {
    write_mean(out, node, mean->count, {out, node, mean->terms()});
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
