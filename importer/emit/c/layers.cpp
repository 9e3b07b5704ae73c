// Poolings, reductions, softmax and normalisation in C.
#include "emit/c/rescaling.hpp"
#include "emit/c/windows.hpp"
#include "etch/kernels/quantised/elementwise.hpp"

namespace etch::importer::c {
namespace {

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
  if (on_bytes && (image.type != DType::int8 || pool.kind == Pool::Kind::sum))
    StepWriter::cannot_print(node);
  const std::string type = on_bytes ? "int32_t" : value_type(image.type);
  const std::int64_t channels = image.shape[1].constant();
  Index at = out.outer_loops(node, only(1));
  const Sums sums(out, channels, channels, type, is_max ? extreme(image.type, true) : "0");
  const std::string& sum = sums.sum();
  const bool divides = !is_max && pool.kind != Pool::Kind::sum;
  const std::string count = out.fresh("count");
  if (divides) out.line("int32_t {} = 0;", count);
  const int depth = out.depth();
  const Taps taps(out, node, pool, at);
  if (divides)
    out.line("{} += {};", count,
             taps.inside.empty()                ? "1"
             : pool.kind == Pool::Kind::average ? taps.inside
                                                : taps.in_padding);
  if (!taps.inside.empty()) out.open(fmt::format("if ({})", taps.inside));
  sums.each([&] {
    const std::string value =
        out.let(type, image.load(taps.in_image(at[0], sums.column())) +
                          (on_bytes ? fmt::format(" - {}", scaling_of(node.inputs[0]).zero) : ""));
    out.line("{} = {};", sum,
             is_max ? applied(Fn::max, image.type, {sum, value}).value() : sum + " + " + value);
  });
  out.close_to(depth);
  std::int64_t most_taps = 1;
  for (int axis = 0; axis < pool.window.rank; ++axis) most_taps *= pool.window.axis[axis].size;
  if (divides) out.line("if ({0} == 0) {0} = 1;", count);
  sums.each([&] {
    at[1] = sums.column();
    out.define(node.output(),
               !divides ? sum
                        : out.let(value_type(image.type),
                                  on_bytes ? average(sum, count, most_taps, averaging_terms(node))
                                           : fmt::format("{} / ({}){}", sum, type, count)));
    out.finish(at);
  });
}

// Calls `body` with the name of each element of the node's first input along `axes`.
void along(StepWriter& out, const Node& node, axis_set axes, Index at,
           const std::function<void(const std::string&, const Index&)>& body) {
  const int depth = out.depth();
  for (const std::int64_t axis : listed(axes)) at[axis] = out.loop(node.inputs[0]->shape[axis]);
  body(out.value_at(node.inputs[0], at), at);
  out.close_to(depth);
}

std::int64_t count_along(const Node& node, axis_set axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : listed(axes)) {
    if (!node.inputs[0]->shape[axis].is_constant()) StepWriter::cannot_print(node);
    count *= node.inputs[0]->shape[axis].constant();
  }
  return count;
}

// Combines `term` of each element. A long sum of floats would drift, so that is a double.
std::string folded(StepWriter& out, const Node& node, axis_set axes, const Index& at, Fn function,
                   const std::function<std::string(const std::string&)>& term = {}) {
  DType type = is_half_precision(node.inputs[0]->type) ? DType::float32 : node.inputs[0]->type;
  if (type == DType::float32 && function == Fn::add && count_along(node, axes) > 4096)
    type = DType::float64;
  std::string total = out.fresh("total");
  out.line("{} {} = {};", value_type(type), total,
           function == Fn::add        ? "0"
           : function == Fn::multiply ? "1"
                                      : extreme(type, function == Fn::max));
  along(out, node, axes, at, [&](const std::string& value, const Index& /*index*/) {
    out.line("{} = {};", total,
             applied(function, type, {total, term ? term(value) : value}).value());
  });
  return total;
}

void write_reduction(StepWriter& out, const Node& node, const Reduce& reduce) {
  const DType type = node.inputs[0]->type;
  const Index at = out.outer_loops(node, 0);
  std::string result;
  if (reduce.kind <= Reduction::min) {
    constexpr Fn functions[] = {Fn::add, Fn::add, Fn::multiply, Fn::max, Fn::min};
    if (reduce.kind == Reduction::mean && !is_floating(type)) StepWriter::cannot_print(node);
    result = folded(out, node, reduce.axes, at, functions[static_cast<int>(reduce.kind)]);
    if (reduce.kind == Reduction::mean)
      result += fmt::format(
          " / {}", real_literal(static_cast<double>(count_along(node, reduce.axes)), type));
  } else {
    const bool takes_last = reduce.kind >= Reduction::last_argmax;
    const bool is_max = reduce.kind == Reduction::argmax || reduce.kind == Reduction::last_argmax;
    result = out.fresh("best");
    out.line("int64_t {} = 0;", result);
    out.line("{} {}_value = {};", value_type(type), result, extreme(type, is_max));
    along(out, node, reduce.axes, at, [&](const std::string& value, const Index& index) {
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
      out.line("if ({0} {1}{2} {3}_value{4}) {3}_value = {0}, {3} = {5};", value,
               is_max ? '>' : '<', takes_last ? "=" : "", result, nan, place);
    });
  }
  out.define(node.output(),
             out.let(value_type(node.output()->type),
                     fmt::format("({})({})", value_type(node.output()->type), result)));
  out.finish(at);
}

// Gives each element along `axes` as a function of the input's.
void finish_along(StepWriter& out, const Node& node, axis_set axes, const Index& at,
                  const std::function<std::string(const std::string&, const Index&)>& result) {
  along(out, node, axes, at, [&](const std::string& value, const Index& index) {
    const std::string type = value_type(node.output()->type);
    out.define(node.output(), out.let(type, fmt::format("({})({})", type, result(value, index))));
    out.finish(index);
  });
}

void write_softmax(StepWriter& out, const Node& node, const Softmax& softmax) {
  const Index at = out.outer_loops(node, softmax.axes);
  const std::string peak = folded(out, node, softmax.axes, at, Fn::max);
  if (node.inputs[0]->type == DType::int8) {
    const Array table = out.array_of(node.inputs[1]);
    const auto power = [&](const std::string& value) { return table.load({peak + " - " + value}); };
    const std::string total = out.fresh("total");
    out.line("int64_t {} = 0;", total);
    along(out, node, softmax.axes, at, [&](const std::string& value, const Index& /*index*/) {
      out.line("{} += {};", total, power(value));
    });
    const Integers terms = node.inputs[1]->constant->integers();
    const std::string share = out.let("int32_t", fmt::format("(int32_t)(((int64_t){} << 30) / {})",
                                                             terms[quantised::table_size], total));
    return finish_along(
        out, node, softmax.axes, at, [&](const std::string& value, const Index& /*index*/) {
          return fmt::format("etch_clamp(etch_to_even(etch_high({}, {}), 14) + {}, -128, 127)",
                             power(value), share, terms[quantised::table_size + 1]);
        });
  }
  if (!is_floating(node.inputs[0]->type)) StepWriter::cannot_print(node);
  const std::string_view maths = maths_prefix(node.inputs[0]->type);
  const auto power = [&](const std::string& value) {
    return fmt::format("{}exp({} - {})", maths, value, peak);
  };
  const std::string total = folded(out, node, softmax.axes, at, Fn::add, power);
  finish_along(out, node, softmax.axes, at, [&](const std::string& value, const Index& /*index*/) {
    return softmax.is_logarithm ? fmt::format("{} - {} - {}log({})", value, peak, maths, total)
                                : power(value) + " / " + total;
  });
}

void write_normalisation(StepWriter& out, const Node& node, const LayerNorm& norm) {
  const DType type = node.output()->type;
  const std::int64_t count = count_along(node, norm.axes);
  const Index at = out.outer_loops(node, norm.axes);
  const auto mean_of = [&](const std::string& total) {
    return out.let(value_type(type), fmt::format("({})({} / {})", value_type(type), total, count));
  };
  const std::string mean = mean_of(folded(out, node, norm.axes, at, Fn::add));
  const std::string variance =
      mean_of(folded(out, node, norm.axes, at, Fn::add, [&](const std::string& value) {
        return fmt::format("({0} - {1}) * ({0} - {1})", value, mean);
      }));
  const std::string factor = out.let(
      value_type(type),
      fmt::format("1 / {}sqrt({} + {})", maths_prefix(type), variance, real_literal(norm.epsilon)));
  finish_along(out, node, norm.axes, at, [&](const std::string& value, const Index& index) {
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
