// Chooses the C writer for each step that is not a layer or an element-wise expression. The short
// ones are here: reading a ring, running sums, trees, and checks of sizes.
#include "emit/c/step_writer.hpp"

namespace etch::importer::c {
namespace {

void write_ring_read(StepWriter& out, const Node& node, const ReadRows& read) {
  const Array ring = out.array_of(node.inputs[0]);
  const Index at = out.every_element(node.output());
  const std::string row = out.let_index(at[read.axis] + " + " + out.size(read.rows.first), "row");
  Index from = at;
  from[read.axis] =
      fmt::format("etch_ring_slot({}, {})", simplified(row + " + " + out.size(read.rows.origin)),
                  ring.shape[read.axis].bound());
  const std::string fill = out.value_at(node.inputs[1], {});
  out.finish_with(node, at,
                  fmt::format("{0} >= 0 && {0} < {1} ? {2} : {3}", row, out.size(read.rows.height),
                              ring.load(from), fill));
}

void write_cumulative(StepWriter& out, const Node& node, const Cumulative& call) {
  const int axis = call.axis;
  const Fn function = call.function;
  const Value* result = node.output();
  Index at;
  out.loops(at, result, all_axes(result->rank()) & ~only(axis));
  out.line("{} total = {};", value_type(result->type), function == Fn::add ? 0 : 1);
  at[axis] = out.loop(result->shape[axis]);
  if (call.is_reversed)
    at[axis] = fmt::format("{} - 1 - {}", out.size(result->shape[axis]), at[axis]);
  out.line("total = {};",
           applied(function, result->type, {"total", out.value_at(node.inputs[0], at)}).value());
  out.finish_with(node, at, "total");
}

void write_trees(StepWriter& out, const Node& node, const Trees& call) {
  const Array features = out.array_of(node.inputs[0]);
  if (features.type != DType::float32) StepWriter::cannot_print(node);
  const Array trees = out.array_of(node.inputs[1]);
  const Array scores = out.array_of(node.output());
  const bool sums = call.sums;
  const double lowest = scores.type == DType::float64 ? std::numeric_limits<double>::lowest()
                                                      : std::numeric_limits<float>::lowest();
  const int depth = out.depth();
  out.finish_with(node, out.every_element(node.output()),
                  real_literal(sums ? 0 : lowest, scores.type));
  out.close_to(depth);
  const std::string tree = out.loop(trees.shape[0], "tree");
  const std::string row = out.loop(scores.shape[0], "row");
  const std::string leaf = out.let(
      "int32_t",
      fmt::format(
          "etch_find_leaf(&{}, &{}, {}u)",
          fmt::format("{}[{}]", out.array_of(node.inputs[2]).pointer, trees.load({tree, "0"})),
          features.element({row, "0"}), call.feature_bits),
      "leaf");
  out.open(fmt::format("for (int32_t at = 0; at < {}; ++at)", trees.load({tree, "2"})));
  const std::string vote =
      out.let(value_type(scores.type), out.array_of(node.inputs[3]).load({leaf + " + at"}), "vote");
  out.line(fmt::runtime(sums ? "{0} += {1};" : "if ({1} > {0}) {0} = {1};"),
           scores.element({row, trees.load({tree, "1"}) + " + at"}), vote);
}

void write_size(StepWriter& out, const Node& node, const SetSize& set) {
  const Symbol& symbol = *set.symbol;
  const std::string value =
      out.let("int64_t", node.inputs.empty() ? out.size(set.value)
                                             : converted(node.inputs[0]->type, DType::int64,
                                                         out.value_at(node.inputs[0], {}))
                                                   .value());
  if (!set.saturates)
    out.fail_if(fmt::format("{0} < {1} || {0} > {2}", value, symbol.lowest, symbol.highest),
                status::size_past_bound, range_rule(symbol));
  out.line("{0} = (ptrdiff_t)({1} < {2} ? {2} : {1} > {3} ? {3} : {1});",
           out.size(Extent(set.symbol)), value, symbol.lowest, symbol.highest);
}

void write_call(StepWriter& out, const Node& node) {
  if (const auto* rows = node.as<ReadRows>()) return write_ring_read(out, node, *rows);
  if (node.as<Iota>() != nullptr) {
    const Index at = out.every_element(node.output());
    return out.finish_with(node, at, fmt::format("({}){}", value_type(node.output()->type), at[0]));
  }
  if (const auto* call = node.as<Cumulative>()) return write_cumulative(out, node, *call);
  if (const auto* call = node.as<Trees>()) return write_trees(out, node, *call);
  if (!write_indexing(out, node) && !write_recurrence(out, node) &&
      !write_integer_routine(out, node) && !write_selection(out, node) &&
      !write_resizing(out, node) && !write_fourier(out, node) && !write_custom(out, node))
    StepWriter::cannot_print(node);
}

}  // namespace

bool write_routine(StepWriter& out) {
  const Node& node = out.step.root();
  if (node.as<Call>() != nullptr) {
    write_call(out, node);
  } else if (const auto* set = node.as<SetSize>()) {
    write_size(out, node, *set);
  } else if (const auto* check = node.as<Check>()) {
    std::vector<std::string> broken;
    for (const auto& [left, or_less, right] : check->alternatives)
      broken.push_back(
          fmt::format("{} {} {}", out.size(left), or_less ? ">" : "!=", out.size(right)));
    out.fail_if(fmt::to_string(fmt::join(broken, " && ")), check->code, check->message);
  } else if (const auto* fetch = node.as<FetchRow>()) {
    out.fail_if(
        fmt::format("frame->source.read(frame->source.self, {}, &{}) != 0", out.size(fetch->row),
                    out.array_of(node.output()).element(Index(node.output()->rank(), "0"))),
        status::cancelled, "a row of the input was not delivered");
  } else if (node.as<WriteSizes>() != nullptr) {
    const Array result = out.array_of(node.output());
    for (int index = 0; const Extent& size : *node.output()->sizes)
      out.line("{}[{}] = ({})({});", result.pointer,
               simplified(fmt::format("{} + {}", result.offset, index++)), c_type(result.type),
               out.size(size));
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
