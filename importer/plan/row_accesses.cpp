#include "plan/row_accesses.hpp"

#include "graph/layers.hpp"
#include "graph/resample.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

// The rows that a step takes from a tensor, in terms of its block.
struct Reach {
  const Value* tensor;
  bool writes;
  int axis = -1;  // none: all of it
  RingRows rows = {};
  Extent count = 0;
};

struct Stage {
  const Control* control;
  std::int64_t blocks;
  std::vector<Reach> reaches;
};

bool is_ring(const Value* owner) {
  return made_by<Variable>(owner) != nullptr && made_by<Variable>(owner)->is_ring();
}

// A part of a block that lies in a ring is not what chooses the ring's rows.
bool chooses_rows(const Plan& plan, const Value* view) {
  const Slice& slice = *made_by<Slice>(view);
  return slice.wraps || (std::ranges::any_of(slice.start.symbols(), &Symbol::is_position) &&
                         !is_ring(plan.owner(view)));
}

// Through views and destinations, to where the rows are chosen.
Reach reach_of(const Plan& plan, const Value* value, bool writes) {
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

void add_reaches(const Plan& plan, const Step& step, std::vector<Reach>& reaches) {
  if (step.root().as<Store>() != nullptr) reaches.push_back(reach_of(plan, step.result(), true));
  for (const Value* output : step.root().outputs) reaches.push_back(reach_of(plan, output, true));
  for (const Node* node : step.nodes) {
    for (std::size_t index = node->as<Store>() != nullptr ? 1 : 0; index < node->inputs.size();
         ++index) {
      const Value* input = node->inputs[index];
      if (plan[input].fused || plan.owner(input)->producer == nullptr) continue;
      Reach reach = reach_of(plan, input, false);
      const auto* layer = node->as<WindowLayer>();
      const auto* copy = node->as<ReadRows>();
      const auto* call = node->as<ReadsByTable>();
      if (index == 0 && reach.axis < 0 && layer != nullptr && layer->rows) {
        const rules::window_axis& down = layer->window.axis[0];
        reach = {input, false, 2, *layer->rows,
                 (node->output()->shape[2] - 1) * down.stride + down.span()};
        reach.rows.first = reach.rows.first * down.stride - down.before;
      } else if (index == 0 && reach.axis < 0 && copy != nullptr) {
        reach = {input, false, copy->axis, copy->rows, node->output()->shape[copy->axis]};
      } else if (index == 0 && reach.axis < 0 && call != nullptr && call->rows_read) {
        reach = {input, false, call->rows_read->axis, call->rows_read->rows,
                 call->rows_read->count};
      }
      reaches.push_back(reach);
    }
  }
}

// The bytes from row to row, if the rows cut the whole buffer into equal parts; otherwise 0.
std::int64_t row_bytes(const Plan& plan, const Reach& reach, const Buffer& buffer) {
  const Value& tensor = *reach.tensor;
  if (reach.axis < 0 || !tensor.is_static() || tensor.bytes() != buffer.bytes) return 0;
  const layout& strides = plan[&tensor].strides;
  if (!rules::is_dense(strides, tensor.declared(), rules::memory_order(strides))) return 0;
  const std::int64_t bytes = strides.strides[reach.axis] * size_of(tensor.type);
  return bytes * tensor.shape[reach.axis].constant() == buffer.bytes ? bytes : 0;
}

void play(const Plan& plan, const Reach& reach, const Extent::Valuation& value_of,
          const std::function<void(const RowAccess&)>& visit) {
  const Value* owner = plan.owner(reach.tensor);
  const int index = plan[owner].buffer;
  const Buffer& buffer = plan.buffers[index];
  const std::int64_t bytes = row_bytes(plan, reach, buffer);
  if (reach.axis < 0 || (bytes == 0 && !is_ring(owner)))
    return visit({index, reach.writes, 0, buffer.bytes});
  const std::int64_t held = reach.tensor->shape[reach.axis].bound();
  const std::int64_t first = reach.rows.first.evaluate(value_of);
  const std::int64_t origin = reach.rows.origin.evaluate(value_of);
  const Extent& height = reach.rows.height;
  const bool moves = std::ranges::any_of(height.symbols(), &Symbol::is_position);
  const std::int64_t end = std::min(first + reach.count.evaluate(value_of),
                                    moves ? height.evaluate(value_of) : height.bound());
  for (std::int64_t row = std::max<std::int64_t>(first, 0); row < end; ++row) {
    const std::int64_t start = (row + origin) % held * bytes;
    visit({index, reach.writes, start, bytes > 0 ? start + bytes : buffer.bytes, row + origin,
           is_ring(owner) ? held : 0});
  }
}

}  // namespace

void play_chain(const Plan& plan, int begin, const std::function<void(const RowAccess&)>& visit) {
  std::vector<Stage> stages;
  for (int index = begin + 1, depth = 1; depth > 0; ++index) {
    const Step& step = plan.steps[index];
    if (const auto* control = step.root().as<Control>()) {
      depth += control->depth_change();
      if (control->kind == Control::Kind::begin_stage)
        stages.push_back({control, control->condition.bound(), {}});
    } else {
      add_reaches(plan, step, stages.back().reaches);
    }
  }
  std::int64_t block = 0;
  const Extent::Valuation value_of = [&](const Symbol& symbol) {
    return &symbol == stages.front().control->block.get() ? block : symbol.highest;
  };
  // Each count is at its own bound, since one size can make some longer and others shorter.
  const std::int64_t ticks = plan.steps[begin].root().as<Control>()->condition.bound();
  for (std::int64_t tick = 0; tick < ticks; ++tick) {
    for (const auto& [stage, blocks, reaches] : stages) {
      block = (tick - stage->offset) / stage->period;
      if (tick < stage->offset || tick != stage->offset + block * stage->period || block >= blocks)
        continue;
      for (const Reach& reach : reaches) play(plan, reach, value_of, visit);
    }
  }
}

}  // namespace etch::importer
