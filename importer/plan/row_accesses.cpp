// Works out which rows each step of a chain accesses, as formulas of the block number, and then
// evaluates them for each tick.
#include "plan/row_accesses.hpp"

#include "graph/layers.hpp"
#include "graph/resample.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

// The rows of a tensor that a step reads or writes, as a function of the block number.
struct RowRange {
  const Value* tensor;
  bool writes;
  int axis = -1;  // -1 for the whole tensor
  RingRows rows = {};
  Extent count = 0;
};

struct Stage {
  const Control* control;
  std::int64_t blocks;
  std::vector<RowRange> ranges;
};

bool is_ring(const Value* owner) {
  return made_by<Variable>(owner) != nullptr && made_by<Variable>(owner)->is_ring();
}

// Whether this slice selects the current block's rows. In a ring only a wrapping slice does: any
// other takes a part of a block that was already selected.
bool chooses_rows(const Plan& plan, const Value* view) {
  const Slice& slice = *made_by<Slice>(view);
  return slice.wraps || (std::ranges::any_of(slice.start.symbols(), &Symbol::is_position) &&
                         !is_ring(plan.owner(view)));
}

// Follows views and destinations from `value` to the slice that selects its rows.
RowRange rows_of(const Plan& plan, const Value* value, bool writes) {
  for (const Value* part = value;;) {
    if (plan[part].destination != nullptr && made_by<Variable>(part) == nullptr) {
      part = plan[part].destination;
    } else if (const Slice* slice = made_by<Slice>(part);
               slice != nullptr && chooses_rows(plan, part)) {
      const Value* whole = part->producer->inputs[0];
      const Extent& count = part->shape[slice->axis];
      return {whole, writes, slice->axis, {slice->start, slice->start + count, 0}, count};
    } else if (made_by<View>(part) != nullptr) {
      part = part->producer->inputs[0];
    } else if (plan[part].destination != nullptr) {
      part = plan[part].destination;
    } else {
      return {value, writes};
    }
  }
}

void add_ranges(const Plan& plan, const Step& step, std::vector<RowRange>& ranges) {
  if (step.root().as<Store>() != nullptr) ranges.push_back(rows_of(plan, step.result(), true));
  for (const Value* output : step.root().outputs) ranges.push_back(rows_of(plan, output, true));
  for (const Node* node : step.nodes) {
    for (std::size_t index = node->as<Store>() != nullptr ? 1 : 0; index < node->inputs.size();
         ++index) {
      const Value* input = node->inputs[index];
      if (plan[input].fused || plan.owner(input)->producer == nullptr) continue;
      RowRange range = rows_of(plan, input, false);
      const auto* layer = node->as<WindowLayer>();
      const auto* copy = node->as<ReadRows>();
      const auto* call = node->as<ReadsByTable>();
      if (index == 0 && range.axis < 0 && layer != nullptr && layer->rows) {
        const rules::window_axis& down = layer->window.axis[0];
        range = {input, false, 2, *layer->rows,
                 (node->output()->shape[2] - 1) * down.stride + down.span()};
        range.rows.first = range.rows.first * down.stride - down.before;
      } else if (index == 0 && range.axis < 0 && copy != nullptr) {
        range = {input, false, copy->axis, copy->rows, node->output()->shape[copy->axis]};
      } else if (index == 0 && range.axis < 0 && call != nullptr && call->rows_read) {
        range = {input, false, call->rows_read->axis, call->rows_read->rows,
                 call->rows_read->count};
      }
      ranges.push_back(range);
    }
  }
}

// The bytes from row to row, if the rows cut the whole buffer into equal parts; otherwise 0.
std::int64_t row_bytes(const Plan& plan, const RowRange& range, const Buffer& buffer) {
  const Value& tensor = *range.tensor;
  if (range.axis < 0 || !tensor.is_static() || tensor.bytes() != buffer.bytes) return 0;
  const layout& strides = plan[&tensor].strides;
  if (!rules::is_dense(strides, tensor.declared(), rules::memory_order(strides))) return 0;
  const std::int64_t bytes = strides.strides[range.axis] * size_of(tensor.type);
  return bytes * tensor.shape[range.axis].constant() == buffer.bytes ? bytes : 0;
}

void play(const Plan& plan, const RowRange& range, const Extent::Valuation& value_of,
          const std::function<void(const RowAccess&)>& visit) {
  const Value* owner = plan.owner(range.tensor);
  const int index = plan[owner].buffer;
  const Buffer& buffer = plan.buffers[index];
  const std::int64_t bytes = row_bytes(plan, range, buffer);
  if (range.axis < 0 || (bytes == 0 && !is_ring(owner)))
    return visit({index, range.writes, 0, buffer.bytes});
  const std::int64_t held = range.tensor->shape[range.axis].bound();
  const std::int64_t first = range.rows.first.evaluate(value_of);
  const std::int64_t origin = range.rows.origin.evaluate(value_of);
  const Extent& height = range.rows.height;
  const bool moves = std::ranges::any_of(height.symbols(), &Symbol::is_position);
  const std::int64_t end = std::min(first + range.count.evaluate(value_of),
                                    moves ? height.evaluate(value_of) : height.bound());
  for (std::int64_t row = std::max<std::int64_t>(first, 0); row < end; ++row) {
    const std::int64_t start = (row + origin) % held * bytes;
    visit({index, range.writes, start, bytes > 0 ? start + bytes : buffer.bytes, row + origin,
           is_ring(owner) ? held : 0});
  }
}

}  // namespace

void simulate_chain(const Plan& plan, int begin,
                    const std::function<void(const RowAccess&)>& visit) {
  std::vector<Stage> stages;
  for (int index = begin + 1, depth = 1; depth > 0; ++index) {
    const Step& step = plan.steps[index];
    if (const auto* control = step.root().as<Control>()) {
      depth += control->depth_change();
      if (control->kind == Control::Kind::begin_stage)
        stages.push_back({control, control->condition.bound(), {}});
    } else {
      add_ranges(plan, step, stages.back().ranges);
    }
  }
  std::int64_t block = 0;
  const Extent::Valuation value_of = [&](const Symbol& symbol) {
    return &symbol == stages.front().control->block.get() ? block : symbol.highest;
  };
  // Take each count at its own maximum, since a larger input can shorten some loops.
  const std::int64_t ticks = plan.steps[begin].root().as<Control>()->condition.bound();
  for (std::int64_t tick = 0; tick < ticks; ++tick) {
    for (const auto& [stage, blocks, ranges] : stages) {
      block = (tick - stage->offset) / stage->period;
      if (tick < stage->offset || tick != stage->offset + block * stage->period || block >= blocks)
        continue;
      for (const RowRange& range : ranges) play(plan, range, value_of, visit);
    }
  }
}

}  // namespace etch::importer
