// Lowers Loop and Scan, through `repeat`.
#include <algorithm>

#include "base/limits.hpp"
#include "graph/container.hpp"
#include "lower/registry.hpp"
#include "ops/repeat.hpp"

namespace etch::importer {
namespace {

Extent read_flag(OnnxNode& node, Value* flag, std::string_view what) {
  if (flag->type != DType::boolean || is_container(flag))
    refuse("the {} has to be a bool, not {}", what, flag->text());
  return node.builder.read_size(flag, fmt::format("{} {}", node.source().label(), what), {0, 1},
                                true);
}

Round run_loop_body(OnnxNode& node, const source::Graph& body, const Extent& iteration,
                    const Values& carried) {
  // Some exporters declare the first two as lists of one.
  const auto argument = [&](int index, const Extent& number, DType type) {
    const auto& declared = body.inputs[index].shape;
    return node.builder.sizes({number}, Integers(declared && !declared->empty() ? 1 : 0, 1), type);
  };
  Values arguments{argument(0, iteration, DType::int64), argument(1, 1, DType::boolean)};
  arguments.insert(arguments.end(), carried.begin(), carried.end());
  const Values results = node.run(body, arguments);
  // The body's condition counts even with no condition input, as in onnxscript's `for ... break`.
  const Extent goes_on = read_flag(node, results[0], "condition");
  if (goes_on == 1 && node.optional_input(0) == nullptr && node.optional_input(1) == nullptr)
    refuse("with neither a trip count nor a condition, the loop never ends");
  return {{results.begin() + 1, results.end()}, goes_on};
}

// A sequence's items have to be known at import, so a loop that carries one is unrolled.
Values unrolled(OnnxNode& node, const source::Graph& body, const Repetition& loop) {
  Values carried = loop.initial;
  std::vector<Values> stacks(body.outputs.size() - 1 - carried.size());
  Extent going = loop.starts;
  const std::int64_t before = node.work().kept();
  for (std::int64_t iteration = 0;; ++iteration) {
    const Extent more = loop.trips ? min_of(is_less(iteration, *loop.trips), going) : going;
    if (more == 0) break;
    if (more != 1 || iteration == limits::list_items) {
      refuse(
          "a loop that carries a sequence or an optional needs a fixed number of rounds, at most "
          "{}: fix what it depends on with --dim NAME=N or --const NAME=VALUE",
          limits::list_items);
    }
    const Round round = run_loop_body(node, body, iteration, carried);
    going = round.goes_on;
    if (iteration == 0 && node.optional_input(1) == nullptr && going == 1)
      node.work().expect((node.work().kept() - before) *
                         (min_of(loop.most, limits::list_items) - 1));
    std::copy_n(round.results.begin(), carried.size(), carried.begin());
    for (std::size_t index = 0; index < stacks.size(); ++index) {
      Value* part = round.results[carried.size() + index];
      if (is_container(part)) refuse("scan output {} has to be a tensor", index);
      stacks[index].push_back(node.builder.unsqueeze(part, {0}));
    }
  }
  for (const Values& parts : stacks) {
    if (parts.empty()) refuse("the loop never runs, so its scan outputs have no shape");
    carried.push_back(node.builder.concat(parts, 0));
  }
  return carried;
}

// Sets the trip count, and an upper bound on it. Only a loop with scan outputs needs a tight bound.
void bound_rounds(OnnxNode& node, Repetition& loop, bool stacks) {
  Value* count = node.optional_input(0);
  const auto known = count != nullptr ? Builder::known_sizes(count) : std::nullopt;
  if (known && known->size() == 1 && known->front().bound() < most_rounds) {
    loop.trips = max_of(known->front(), 0);
    loop.most = loop.trips->bound();
    return;
  }
  // The bound is at least 1, since the iteration's range cannot be empty.
  loop.most =
      stacks ? std::clamp<std::int64_t>(node.capacity({count}), 1, most_rounds) : most_rounds;
  if (count == nullptr || (count->constant && count->count() == 1)) return;
  // Saturate at one more than the bound, so that any larger count is reported.
  loop.trips = node.builder.read_size(count, node.source().label() + " trip count",
                                      {0, loop.most + 1}, true);
  if (known) loop.trips = min_of(max_of(*loop.trips, 0), loop.most + 1);
}

void loop(OnnxNode& node) {
  const auto body = node.subgraph("body");
  Repetition loop;
  for (int index = 2; index < std::ssize(node.inputs()); ++index)
    loop.initial.push_back(node.input(index));
  const std::size_t carried = loop.initial.size();
  if (body->inputs.size() < carried + 2 || body->outputs.size() < carried + 1) {
    refuse("to carry {} values, the body needs {} inputs and at least {} outputs", carried,
           carried + 2, carried + 1);
  }
  if (node.optional_input(1) != nullptr)
    loop.starts = read_flag(node, node.input(1), "first condition");
  bound_rounds(node, loop, body->outputs.size() > carried + 1);
  if (std::ranges::any_of(loop.initial, is_container))
    return node.set_outputs(unrolled(node, *body, loop));
  node.set_outputs(repeat(node, loop, [&](const Extent& iteration, const Values& values) {
    return run_loop_body(node, *body, iteration, values);
  }));
}

// One entry for each of `count` tensors, all 0 unless the attribute says otherwise.
Integers per_tensor(OnnxNode& node, std::string_view name, std::size_t count) {
  Integers entries = node.integers(name, Integers(count));
  if (entries.size() != count) refuse("{} has {} entries, not {}", name, entries.size(), count);
  return entries;
}

Value* reversed(Builder& b, Value* x) { return b.slice(x, 0, x->shape[0] - 1, x->shape[0], -1); }

// Runs `body` on the states and one slice of each sequence, along their first axes.
Values scanned(OnnxNode& node, const Values& states, const Values& sequences,
               const std::function<Values(const Values&)>& body) {
  Builder& b = node.builder;
  for (const Value* each : sequences) {
    checked_axis(0, each->rank());
    b.require_equal(each->shape[0], sequences[0]->shape[0],
                    fmt::format("the scanned axes have {} and {} elements, and need equally many",
                                sequences[0]->shape[0], each->shape[0]));
  }
  const Extent length = sequences[0]->shape[0];
  return repeat(node, {length, 1, length.bound(), states},
                [&](const Extent& iteration, Values arguments) {
                  for (Value* each : sequences)
                    arguments.push_back(b.squeeze(b.slice(each, 0, iteration, 1), {0}));
                  return Round{body(arguments)};
                });
}

Values scan_one_batch(OnnxNode& node, const Values& inputs) {
  Builder& b = node.builder;
  const auto body = node.subgraph("body");
  const std::int64_t count = node.integer("num_scan_inputs");
  const std::int64_t state_count = count < 1 ? -1 : std::ssize(inputs) - count;
  if (state_count < 0 || std::ssize(body->outputs) < state_count) {
    refuse("{} scan inputs do not suit {} inputs and a body with {} outputs", count, inputs.size(),
           body->outputs.size());
  }
  Values sequences(inputs.begin() + state_count, inputs.end());
  const Integers axes = per_tensor(node, "scan_input_axes", count);
  const Integers backward =
      per_tensor(node, node.opset() < 9 ? "directions" : "scan_input_directions", count);
  for (std::int64_t index = 0; index < count; ++index) {
    Value* sequence = b.move_axis(sequences[index], axes[index], 0);
    sequences[index] = backward[index] != 0 ? reversed(b, sequence) : sequence;
  }

  Values results = scanned(node, {inputs.begin(), inputs.begin() + state_count}, sequences,
                           [&](const Values& arguments) { return node.run(*body, arguments); });
  const std::size_t stacked = results.size() - state_count;
  const Integers output_axes = per_tensor(node, "scan_output_axes", stacked);
  const Integers prepended = per_tensor(node, "scan_output_directions", stacked);
  for (std::size_t index = 0; index < stacked; ++index) {
    Value*& result = results[state_count + index];
    result =
        b.move_axis(prepended[index] != 0 ? reversed(b, result) : result, 0, output_axes[index]);
  }
  return results;
}

void scan(OnnxNode& node) {
  // At opset 8 the sequences' lengths come first, and every tensor has a batch axis.
  const bool batched = node.opset() < 9;
  if (batched && node.optional_input(0) != nullptr) refuse("sequence_lens is not supported");
  Values inputs{node.input(batched ? 1 : 0)};
  for (int index = batched ? 2 : 1; index < std::ssize(node.inputs()); ++index)
    inputs.push_back(node.input(index));
  const auto one_batch = [&](const Values& values) { return scan_one_batch(node, values); };
  node.set_outputs(batched ? scanned(node, {}, inputs, one_batch) : one_batch(inputs));
}

const Family family("Control flow",
                    {
                        {"Loop", loop, "scan outputs need a bounded trip count, or --max N"},
                        {"Scan", scan, "without the sequence_lens of opset 8"},
                    });

}  // namespace
}  // namespace etch::importer
