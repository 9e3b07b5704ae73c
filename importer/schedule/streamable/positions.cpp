// Streams operands that depend only on the position in time, such as a step count or the window
// normalisation of an inverse STFT. The stream generates them as it goes.
//
// Exporters often store such an operand as a table for one clip length. It is extended to other
// lengths only if the rule is unambiguous: it is an arithmetic sequence, or periodic between its
// two ends.
#include <cmath>

#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "schedule/patch.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

constexpr int longest_derivation = 64;
constexpr std::int64_t fewest_periods = 3;

// The whole numbers first, first + step, first + 2 * step, and so on.
struct Count {
  double first;
  double step;
};

std::optional<Count> count_in(const std::vector<double>& numbers, double tolerance) {
  if (numbers.size() < 3) return {};
  const Count count{std::round(numbers[0]), std::round(numbers[1]) - std::round(numbers[0])};
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    const double expected = count.first + count.step * static_cast<double>(at);
    if (!(std::abs(numbers[at] - expected) <= tolerance * std::abs(expected))) return {};
  }
  return count.step != 0 ? std::optional(count) : std::nullopt;
}

// Finds the shortest head, period and tail that describe the rows along the table's first axis. The
// head and tail together may be at most half of the table.
std::optional<RowRule::Pattern> pattern_in(const Constant& table) {
  const std::int64_t rows = table.shape().front();
  const std::size_t size = table.bytes().size() / rows;
  const auto are_same = [&](std::int64_t a, std::int64_t b) {
    return std::ranges::equal(table.bytes().subspan(a * size, size),
                              table.bytes().subspan(b * size, size));
  };
  std::optional<RowRule::Pattern> best;
  const auto stored = [](const RowRule::Pattern& of) { return of.head + of.period + of.tail; };
  for (std::int64_t period = 1; period < (best ? stored(*best) : rows); ++period) {
    std::int64_t first = (rows - period) / 2;
    std::int64_t end = first;
    while (first > 0 && are_same(first - 1, first - 1 + period)) --first;
    while (end + period < rows && are_same(end, end + period)) ++end;
    const RowRule::Pattern found{first, period, rows - end - period};
    const std::int64_t middle = rows - found.head - found.tail;
    const bool is_steady = stored(found) == 1;
    if ((is_steady || (2 * middle >= rows && middle >= fewest_periods * period)) &&
        (!best || stored(found) < stored(*best)))
      best = found;
  }
  return best;
}

// Builds one block of a periodic table. Inputs: the clock, the head, one period, and the tail.
Values table_block(Builder& b, const MacroOperation::Block& block, int axis,
                   const RowRule::Pattern& pattern) {
  const std::int64_t count = block.results[0].shape[axis].constant();
  const auto read = [&](int input, const RingRows& rows) {
    return read_rows(b, block.inputs[input], axis, rows, count, zero_of(block.results[0]));
  };
  Value* middle =
      read(2, {block.first, block.height, round_up(pattern.head, pattern.period) - pattern.head});
  if (pattern.head + pattern.tail == 0) return {middle};
  PatchedBlock patched(b, middle, axis);
  if (pattern.head > 0) {
    patched.replace_before(pattern.head - block.first,
                           [&] { return read(1, {block.first, pattern.head, 0}); });
  }
  if (const Extent start = block.height - pattern.tail; pattern.tail > 0) {
    patched.replace_from(start - block.first,
                         [&] { return read(3, {block.first - start, pattern.tail, 0}); });
  }
  return {patched.result()};
}

class Generator {
 public:
  // `beside` is the streamed operand of `user`.
  Generator(Timeline& time, Node& user, Value* beside)
      : time_(time), b_(time.graph, user), beside_(beside) {}

  // The same tensor as a streamed one, or null if it depends on more than the position.
  Value* streamed(Value* value, int axis, int depth = 0) {
    if (depth > longest_derivation || value->packing != nullptr ||
        (value->quantisation && !value->quantisation->is_per_tensor()))
      return nullptr;
    const std::pair key(value->id, axis);
    if (!time_.generated.contains(key)) time_.generated[key] = derive(value, axis, depth);
    return time_.generated[key];
  }

 private:
  Value* derive(Value* value, int axis, int depth) {
    const Extent& steps = value->shape[axis];
    const bool is_like_user = provably_equal(beside_->shape[time_.axis_of(beside_)], steps);
    clock_ = is_like_user ? beside_ : time_.latest_with(steps);
    if (clock_ != nullptr) {
      if (made_by<Expand>(value) != nullptr) {
        Value* source = value->producer->inputs[0];
        const int own = axis - value->rank() + source->rank();
        if (own < 0 || source->shape[own] == 1) return repeated(source, *value, axis);
      }
      if (value->constant) return of_table(value, axis);
      if (made_by<Iota>(value) != nullptr) return counted(*value, axis, {0, 1});
    }
    if (value->producer == nullptr || value->producer->outputs.size() > 1) return nullptr;
    const Node& node = *value->producer;
    const std::optional<RowRule> rule = rule_for_result(node, axis);
    if (!rule || rule->has_tables()) return nullptr;
    Values inputs = node.inputs;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (time_.axis_of(inputs[index]) >= 0) return nullptr;
      if (const auto own = static_cast<int>(rule->input_axes[index]); own >= 0)
        inputs[index] = streamed(inputs[index], own, depth + 1);
      if (inputs[index] == nullptr) return nullptr;
    }
    return repeat_node(b_, node, inputs, value->shape);
  }

  Value* repeated(Value* row, const TensorType& type, int axis) {
    return constant_in_time(b_, row, type, axis, clock_, time_.axis_of(clock_));
  }

  // It is kept as an int64, since a float would stop counting at 2^24.
  Value* counted(const TensorType& type, int axis, const Count& count) {
    Value* ones = repeated(b_.scalar(DType::int64, 1), {DType::int64, type.shape}, axis);
    Value* so_far = b_.add_node(Cumulative(Fn::add, axis, false), {ones}, *ones);
    return b_.cast(b_.add(b_.multiply(so_far, count.step), count.first - count.step), type.type);
  }

  Value* of_table(Value* table, int axis) {
    if (table->count() == table->shape[axis] && size_of(table->type) >= 4) {
      std::vector<double> numbers = table->constant->doubles();
      if (const auto count = count_in(numbers, 0)) return counted(*table, axis, *count);
      for (double& number : numbers) number = 1 / number;
      if (const auto count = count_in(numbers, 0x1p-22); count && is_floating(table->type))
        return b_.divide(1, counted(*table, axis, *count));
    }
    const Value* by_rows = b_.move_axis(table, axis, 0);
    const auto pattern = by_rows->constant ? pattern_in(*by_rows->constant) : std::nullopt;
    if (!pattern) return nullptr;
    const auto [head, period, tail] = *pattern;
    const auto part = [&](const Extent& start, std::int64_t count) {
      return b_.slice(table, axis, start, count);
    };
    if (head + period + tail == 1) return repeated(part(0, 1), *table, axis);
    const RowRule rule{
        .axis = axis, .input_axes = {time_.axis_of(clock_), -1, -1, -1}, .pattern = *pattern};
    const auto make = [axis, pattern = *pattern](Builder& b, const MacroOperation::Block& block) {
      return table_block(b, block, axis, pattern);
    };
    return b_.add_node(
        MacroOperation("table", rule, make),
        {clock_, part(0, head), part(head, period), part(table->shape[axis] - tail, tail)}, *table);
  }

  Timeline& time_;
  Builder b_;
  Value* beside_;
  Value* clock_ = nullptr;  // a streamed tensor of the same length, which sets the pace
};

}  // namespace

Value* constant_in_time(Builder& b, Value* row, const TensorType& type, int axis, Value* clock,
                        int clock_axis) {
  const auto make = [](Builder& inner, const MacroOperation::Block& block) {
    return Values{inner.expand(block.inputs[1], block.results[0].shape)};
  };
  return b.add_node(MacroOperation("steady", {.axis = axis, .input_axes = {clock_axis, -1}}, make),
                    {clock, row}, type);
}

bool generate_positions(Timeline& time, Node& node) {
  const std::optional<RowRule> rule = time.rule_of(node);
  if (!rule) return false;
  const auto is_streamed = [&](const Value* input) { return time.axis_of(input) >= 0; };
  Generator generator(time, node, *std::ranges::find_if(node.inputs, is_streamed));
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    Value* input = node.inputs[index];
    const auto axis = static_cast<int>(rule->input_axes[index]);
    const auto is_input = [&](const auto& entry) { return entry.second == input; };
    if (axis < 0 || is_streamed(input) || uniform_element(input) ||
        std::ranges::any_of(time.generated, is_input))
      continue;
    Value* streamed = generator.streamed(input, axis);
    if (streamed == nullptr) continue;
    node.set_input(index, streamed);
    return true;
  }
  return false;
}

}  // namespace etch::importer
