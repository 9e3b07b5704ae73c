// Proves that a step's result may overlap one of its operands, for element-wise work and for int8
// convolutions that run in place.
#include "plan/overlap.hpp"

#include <algorithm>

#include "etch/kernels/quantised/plan.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

// The address of a value's first element in its arena, if that is known at import.
std::optional<std::int64_t> address_of(const Plan& plan, const Value* value) {
  if (const Value* destination = plan[value].destination) return address_of(plan, destination);
  if (made_by<View>(value) == nullptr) return plan.buffers[plan[value].buffer].offset;
  const Slice* slice = made_by<Slice>(value);
  if (slice != nullptr && slice->start != 0) return std::nullopt;
  return address_of(plan, value->producer->inputs[0]);
}

bool has_same_addresses(const Plan& plan, const Value* input, const Value* result) {
  if (input->shape != result->shape || size_of(input->type) != size_of(result->type)) return false;
  for (int axis = 0; axis < input->rank(); ++axis) {
    const bool moves = input->shape[axis].bound() > 1;
    if (moves && plan[input].strides.strides[axis] != plan[result].strides.strides[axis])
      return false;
  }
  const auto start = address_of(plan, input);
  return start && start == address_of(plan, result);
}

// Plays an integer convolution: each piece of output is written once the input under it is in
// scratch.
bool writes_trail_reads(const Plan& plan, const Node& node) {
  const auto is_dense = [&](const Value* value) {
    return value->is_static() && value->type == node.inputs[0]->type &&
           rules::is_dense(plan[value].strides, value->declared(),
                           channels_last_order::of(value->rank()));
  };
  const auto from = address_of(plan, node.inputs[0]);
  const auto to = address_of(plan, node.output());
  if (!from || !to || !is_dense(node.inputs[0]) || !is_dense(node.output())) return false;
  const kernels::im2col_plan layer = node.as<Conv>()->plan(node, plan.surroundings(node));
  const kernels::window_geometry& g = layer.geometry;
  if (g.input[0] * g.output[0] != 1) return false;

  // A pointwise layer goes by blocks of pixels, and backward if it grows.
  const bool by_pixels = layer.is_pointwise();
  // A single pixel may be read where it lies.
  const bool reads_directly = by_pixels && layer.plane_pixels() == 1;
  const std::int64_t element = size_of(node.output()->type);
  const bool backward = by_pixels && layer.filters > g.channels;
  if (backward) return g.batch == 1 && *to >= *from && !reads_directly;
  const std::int64_t inputs = g.input[1] * (by_pixels ? g.input[2] : 1);
  const std::int64_t outputs = g.output[1] * (by_pixels ? g.output[2] : 1);
  const std::int64_t input_bytes = element * g.channels * (by_pixels ? 1 : g.input[2]);
  const std::int64_t output_bytes = element * layer.filters * (by_pixels ? 1 : g.output[2]);
  const rules::window_axis down = by_pixels ? rules::window_axis{} : g.axis[1];
  for (std::int64_t piece = 0; piece < g.batch * outputs; ++piece) {
    const std::int64_t line = piece % outputs;
    std::int64_t needed = (line + 1) * down.stride - down.before;
    if (layer.reuses_rows()) needed = std::max(needed, needed - down.stride + down.span());
    if (reads_directly) needed = line;
    if (line + 1 == outputs && !reads_directly) needed = inputs;
    const std::int64_t first_needed =
        piece / outputs * inputs + std::clamp<std::int64_t>(needed, 0, inputs);
    if (first_needed < g.batch * inputs &&
        *to + (piece + 1) * output_bytes > *from + first_needed * input_bytes)
      return false;
  }
  return true;
}

// `in_order` says that each element of the node's result affects only the same position of the
// step's.
bool reads_safely(const Plan& plan, const Step& step, const Node& node, int buffer, bool in_order) {
  for (int index = node.as<Store>() != nullptr ? 1 : 0; index < std::ssize(node.inputs); ++index) {
    const Value* input = node.inputs[index];
    const bool keeps_order = in_order && node.operation->may_overwrite(index);
    if (plan[input].fused) {
      if (!reads_safely(plan, step, *input->producer, buffer, keeps_order)) return false;
    } else if (plan[plan.owner(input)].buffer == buffer) {
      const bool by_rows =
          step.nodes.size() == 1 && node.as<Conv>() != nullptr && is_integer_layer(node);
      if (!(by_rows ? writes_trail_reads(plan, node)
                    : keeps_order && has_same_addresses(plan, input, step.result())))
        return false;
    }
  }
  return true;
}

}  // namespace

bool overlap_is_harmless(const Plan& plan, const Step& step, int buffer) {
  return reads_safely(plan, step, step.root(), buffer, true);
}

}  // namespace etch::importer
