// The routines of `etch/ops/quantised/routines.hpp` in C, bit for bit.
#include "emit/c/rescaling.hpp"
#include "emit/c/windows.hpp"
#include "graph/resample.hpp"

namespace etch::importer::c {
namespace {

std::string stored(const Node& node, const Attributes& terms, const std::string& steps) {
  return rounded_steps(steps, rounding_of(terms), node.output()->type);
}

void write_matmul(StepWriter& out, const Node& node, const Attributes& terms) {
  multiply_matrices(
      out, node, "int32_t",
      [&](const std::string& sum, const std::string& left, const std::string& right) {
        return fmt::format("{} + ({} - {}) * ({} - {})", sum, left, number(terms, "left_zero"),
                           right, number(terms, "right_zero"));
      },
      [&](const std::string& sum) {
        return stored(node, terms,
                      fmt::format("etch_high({} * {}, {})", sum, number(terms, "unit"),
                                  number(terms, "multiplier")));
      });
}

void write_layer_norm(StepWriter& out, const Node& node, const Attributes& terms) {
  const Array input = out.array_of(node.inputs[0]);
  const Extent& length = input.shape.back();
  Index at = out.outer_loops(node, only(node.output()->rank() - 1));
  out.line("int32_t sum = 0;");
  out.line("int64_t squares = 0;");
  const int depth = out.depth();
  at.back() = out.loop(length);
  const std::string value = out.let("int32_t", input.load(at));
  out.line("sum += {};", value);
  out.line("squares += {0} * {0};", value);
  out.close_to(depth);
  // The centre, times the length.
  const std::string centre =
      out.let("int32_t", terms.back().name != "input_zero"
                             ? "sum"
                             : std::to_string(number(terms, "input_zero") * length.constant()));
  const std::int32_t spread_bits = number(terms, "spread_bits");
  out.line("int shift = {};", number(terms, "normal_bits") + spread_bits / 2);
  const std::string root =
      out.let("int32_t",
              fmt::format("etch_reciprocal_root(((uint64_t)(squares * {0} - "
                          "(2 * (int64_t)sum - {3}) * {3}) << {1}) + {2}, &shift)",
                          length, spread_bits, attribute<std::int64_t>(terms, "epsilon"), centre));
  at.back() = out.loop(length);
  const std::string normal = out.let(
      "int32_t", fmt::format("etch_high((int32_t)((uint32_t)((int32_t){} * {} - {}) << shift), {})",
                             input.load(at), length, centre, root));
  const Value& gains = *node.inputs[1];
  const std::int64_t run = length.constant() / gains.shape.back().constant();
  Index own(at.end() - gains.rank(), at.end());
  if (run > 1) own.back() = fmt::format("({} / {})", at.back(), run);
  out.give(
      node, at,
      stored(node, terms,
             fmt::format("etch_high({}, {}) + {}", normal, out.array_of(node.inputs[1]).load(own),
                         out.array_of(node.inputs[2]).load(own))));
}

// With no line to keep them in, rows are blended again for each result.
void write_resize(StepWriter& out, const Node& node, const Attributes& terms) {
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
  out.line("blended += etch_high({}, {});", centred(value, terms, "input"), table(2).load(down));
  out.close_to(between);
  out.line("sum += etch_high(blended, {});", table(4).load(across));
  out.close_to(depth);
  out.give(node, at, stored(node, terms, "sum"));
}

void write_mean(StepWriter& out, const Node& node, std::int64_t count, const Attributes& terms) {
  const Index at = out.every_element(node.output());
  const std::string sum =
      out.let("int32_t", fmt::format("{} - {}", out.array_of(node.inputs[0]).load(at),
                                     count * number(terms, "input_zero")));
  out.give(node, at, average(sum, std::to_string(count), count, terms));
}

}  // namespace

bool write_integer_routine(StepWriter& out, const Node& node) {
  if (const auto* product = node.as<QuantisedMatMul>()) {
    write_matmul(out, node, product->terms());
  } else if (const auto* norm = node.as<QuantisedLayerNorm>()) {
    write_layer_norm(out, node, norm->terms());
  } else if (const auto* resize = node.as<QuantisedResize>()) {
    write_resize(out, node, resize->terms());
  } else if (const auto* mean = node.as<MeanOfSums>()) {
    write_mean(out, node, mean->count, mean->terms());
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
