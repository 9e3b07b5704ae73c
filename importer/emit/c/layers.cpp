// Poolings, reductions, softmax and normalisation in C.
#include <cmath>

#include "emit/c/rescaling.hpp"
#include "emit/c/windows.hpp"
#include "etch/kernels/quantised/elementwise.hpp"

namespace etch::importer::c {
namespace {

// The lowest or the highest value of a type, as a literal.
std::string extreme(DType type, bool is_lowest) {
  if (is_floating(type)) return is_lowest ? "-INFINITY" : "INFINITY";
  return stored_literal(Constant::from(
      type, {},
      std::vector{type == DType::boolean && is_lowest
                      ? 0.0
                      : (is_lowest ? -1 : 1) * std::numeric_limits<double>::infinity()}));
}

void write_pool(StepWriter& out, const Node& node, const Pool& pool) {
  const Array image = out.array_of(node.inputs[0]);
  const bool is_max = pool.kind == Pool::Kind::max;
  const bool on_bytes = !is_max && !is_floating(image.type);
  if (on_bytes && (!is_integer_layer(node) || pool.kind == Pool::Kind::sum))
    StepWriter::cannot_print(node);
  const std::string type = on_bytes ? "int32_t" : value_type(image.type);
  const Requantisation parameters{out, node, on_bytes ? averaging_terms(node) : Attributes{}};
  const Window window(out, node, pool);
  Index at = out.outer_loops(node, only(1));
  Accumulators sums(
      out,
      {.columns = image.shape[1], .type = type, .start = is_max ? extreme(image.type, true) : ""});
  const bool divides = !is_max && pool.kind != Pool::Kind::sum;
  const std::string count = out.fresh("count");
  if (divides) out.line("int32_t {} = 0;", count);
  const int depth = out.depth();
  const Window::Place place = window.place(at, window.taps());
  const bool counts_padding =
      pool.kind == Pool::Kind::average_with_padding && !place.inside.empty();
  if (counts_padding) out.line("if ({}) ++{};", place.in_padding, count);
  if (!place.inside.empty()) out.open(fmt::format("if ({})", place.inside));
  if (divides && !counts_padding) out.line("++{};", count);
  sums.for_each_column([&] {
    const std::string value = image.load(place.of(sums.column()));
    if (!is_max)
      return out.line("{} += {}{};", sums.sum(), value,
                      on_bytes ? " - " + parameters["input_zero"] : "");
    out.line("{} = {};", sums.sum(),
             applied(Fn::max, image.type, {sums.sum(), out.let(type, value, "value")}).value());
  });
  out.close_to(depth);
  std::int64_t most_taps = 1;
  for (int axis = 0; axis < pool.window.rank; ++axis) most_taps *= pool.window.axis[axis].size;
  if (divides && !place.inside.empty()) out.line("if ({0} == 0) {0} = 1;", count);
  const Accumulators::Total total = sums.loop_over_totals(is_max);
  at[1] = total.column;
  out.finish_with(node, at,
                  out.let(value_type(image.type),
                          !divides   ? total.value
                          : on_bytes ? average(total.value, count, most_taps, parameters)
                                     : fmt::format("{} / ({}){}", total.value, type, count)));
}

// Calls `body` with the name of each element of the node's first input along `axes`.
void for_each_along(StepWriter& out, const Node& node, axis_set axes, Index at,
                    const std::function<void(const std::string&, const Index&)>& body) {
  const int depth = out.depth();
  for (const std::int64_t axis : listed(axes)) at[axis] = out.loop(node.inputs[0]->shape[axis]);
  body(out.value_at(node.inputs[0], at), at);
  out.close_to(depth);
}

Extent count_along(const Node& node, axis_set axes) {
  Extent count = 1;
  for (const std::int64_t axis : listed(axes)) count = count * node.inputs[0]->shape[axis];
  return count;
}

std::string real_count(StepWriter& out, const Node& node, axis_set axes) {
  const Extent count = count_along(node, axes);
  const DType type = node.inputs[0]->type;
  if (count.is_constant()) return real_literal(static_cast<double>(count.constant()), type);
  return fmt::format("({}){}", value_type(type), out.let("ptrdiff_t", out.size(count), "count"));
}

// Reduces the node's first input along `axes` with `function`, and gives the result's name. `term`,
// if there is one, is applied to each element first.
std::string reduced(StepWriter& out, const Node& node, axis_set axes, const Index& at, Fn function,
                    const std::function<std::string(const std::string&)>& term = {}) {
  const DType type =
      is_half_precision(node.inputs[0]->type) ? DType::float32 : node.inputs[0]->type;
  const auto declare = [&](std::string_view stem) {
    std::string name = out.fresh(stem);
    out.line("{} {} = {};", value_type(type), name,
             function == Fn::add        ? zero_of(value_type(type))
             : function == Fn::multiply ? "1"
                                        : extreme(type, function == Fn::max));
    return name;
  };
  const std::string total = declare(function == Fn::max ? "peak" : "total");
  // Rounding errors pile up in a long sum of floats. So n elements are added in blocks of about the
  // square root of n, and then the blocks' sums are added.
  const std::int64_t count = count_along(node, axes).bound();
  const bool in_parts = type == DType::float32 && function == Fn::add && count > 4096;
  const std::string part = in_parts ? declare("part") : total;
  const std::string taken = out.fresh("taken");
  if (in_parts) out.line("int32_t {} = 0;", taken);
  for_each_along(out, node, axes, at, [&](const std::string& value, const Index& /*index*/) {
    out.line("{} = {};", part, applied(function, type, {part, term ? term(value) : value}).value());
    if (!in_parts) return;
    out.line("++{};", taken);
    out.open(fmt::format("if ({} == {})", taken, std::llround(std::sqrt(count))));
    out.line("{} += {};", total, part);
    out.line("{} = 0.0f;", part);
    out.line("{} = 0;", taken);
  });
  if (in_parts) out.line("{} += {};", total, part);
  return total;
}

void write_reduction(StepWriter& out, const Node& node, const Reduce& reduce) {
  const DType type = node.inputs[0]->type;
  const Index at = out.outer_loops(node, 0);
  std::string result;
  if (reduce.kind <= Reduction::min) {
    constexpr Fn functions[] = {Fn::add, Fn::add, Fn::multiply, Fn::max, Fn::min};
    if (reduce.kind == Reduction::mean && !is_floating(type)) StepWriter::cannot_print(node);
    result = reduced(out, node, reduce.axes, at, functions[static_cast<int>(reduce.kind)]);
    if (reduce.kind == Reduction::mean) result += " / " + real_count(out, node, reduce.axes);
  } else {
    const bool takes_last = reduce.kind >= Reduction::last_argmax;
    const bool is_max = reduce.kind == Reduction::argmax || reduce.kind == Reduction::last_argmax;
    result = out.fresh("best");
    out.line("int64_t {} = 0;", result);
    out.line("{} {}_value = {};", value_type(type), result, extreme(type, is_max));
    for_each_along(out, node, reduce.axes, at, [&](const std::string& value, const Index& index) {
      std::string place = "0";
      for (const std::int64_t axis : listed(reduce.axes))
        place = place == "0" ? index[axis]
                             : fmt::format("({}) * {} + {}", place,
                                           out.size(node.inputs[0]->shape[axis]), index[axis]);
      const std::string nan =
          !is_floating(type)
              ? ""
              : fmt::format(fmt::runtime(takes_last ? " || {0} != {0}"
                                                    : " || ({0} != {0} && {1}_value == {1}_value)"),
                            value, result);
      out.open(fmt::format("if ({} {}{} {}_value{})", value, is_max ? '>' : '<',
                           takes_last ? "=" : "", result, nan));
      out.line("{}_value = {};", result, value);
      out.line("{} = {};", result, simplified(place));
    });
  }
  out.finish_with(node, at, out.let(value_type(node.output()->type), result));
}

// Stores each output element along `axes`, which `result` computes from the input element there.
void store_along(StepWriter& out, const Node& node, axis_set axes, const Index& at,
                 const std::function<std::string(const std::string&, const Index&)>& result) {
  for_each_along(out, node, axes, at, [&](const std::string& value, const Index& index) {
    out.finish_with(node, index, out.let(value_type(node.output()->type), result(value, index)));
  });
}

void write_softmax(StepWriter& out, const Node& node, const Softmax& softmax) {
  const Index at = out.outer_loops(node, softmax.axes);
  const std::string peak = reduced(out, node, softmax.axes, at, Fn::max);
  if (node.inputs[0]->type == DType::int8) {
    const Array table = out.array_of(node.inputs[1]);
    const auto power = [&](const std::string& value) { return table.load({peak + " - " + value}); };
    const std::string total = out.fresh("total");
    out.line("int64_t {} = 0;", total);
    for_each_along(out, node, softmax.axes, at,
                   [&](const std::string& value, const Index& /*index*/) {
                     out.line("{} += {};", total, power(value));
                   });
    // The table holds the exponentials, and after them the output's multiplier and zero point.
    const auto after_table = [&](std::int64_t which) {
      return table.load({std::to_string(quantised::table_size + which)});
    };
    const std::string share = out.let(
        "int32_t", fmt::format("(int32_t)((int64_t){} * 0x40000000 / {})", after_table(0), total),
        "share");
    return store_along(
        out, node, softmax.axes, at, [&](const std::string& value, const Index& /*index*/) {
          return rounded_steps(fmt::format("etch_multiply_high({}, {})", power(value), share), "14",
                               after_table(1), DType::int8);
        });
  }
  if (!is_floating(node.inputs[0]->type)) StepWriter::cannot_print(node);
  const std::string_view maths = maths_prefix(node.inputs[0]->type);
  const auto power = [&](const std::string& value) {
    return fmt::format("{}exp({} - {})", maths, value, peak);
  };
  const std::string total = reduced(out, node, softmax.axes, at, Fn::add, power);
  store_along(out, node, softmax.axes, at, [&](const std::string& value, const Index& /*index*/) {
    return softmax.is_logarithm ? fmt::format("{} - {} - {}log({})", value, peak, maths, total)
                                : power(value) + " / " + total;
  });
}

void write_normalisation(StepWriter& out, const Node& node, const LayerNorm& norm) {
  const DType type = node.output()->type;
  const std::string count = real_count(out, node, norm.axes);
  const Index at = out.outer_loops(node, norm.axes);
  const auto mean_of = [&](const std::string& total) {
    return out.let(value_type(type), total + " / " + count, "mean");
  };
  const std::string mean = mean_of(reduced(out, node, norm.axes, at, Fn::add));
  const std::string variance =
      mean_of(reduced(out, node, norm.axes, at, Fn::add, [&](const std::string& value) {
        return fmt::format("({0} - {1}) * ({0} - {1})", value, mean);
      }));
  const std::string factor = out.let(value_type(type),
                                     fmt::format("1.0f / {}sqrt({} + {})", maths_prefix(type),
                                                 variance, real_literal(norm.epsilon)),
                                     "factor");
  store_along(out, node, norm.axes, at, [&](const std::string& value, const Index& index) {
    const std::string scale = out.value_at(node.inputs[1], index);
    return fmt::format("({} - {}) * {} * {} + {}", value, mean, factor, scale,
                       out.value_at(node.inputs[2], index));
  });
}

}  // namespace

bool write_layer(StepWriter& out) {
  const Node& node = out.step.leader();
  if (const auto* pool = node.as<Pool>()) {
    write_pool(out, node, *pool);
  } else if (const auto* reduce = node.as<Reduce>()) {
    write_reduction(out, node, *reduce);
  } else if (const auto* softmax = node.as<Softmax>()) {
    write_softmax(out, node, *softmax);
  } else if (const auto* norm = node.as<LayerNorm>()) {
    write_normalisation(out, node, *norm);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
