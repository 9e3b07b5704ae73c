// Builds ring buffers, and the counters that keep their positions between calls.
#include "lower/ring.hpp"

#include <numeric>

#include "graph/routines.hpp"

namespace etch::importer {

Extent Counters::keep(Builder& b, const std::string& name, std::int64_t highest,
                      const std::function<Extent(const Extent&)>& next) {
  Graph& graph = b.graph();
  if (graph.counters == nullptr) {
    // It is declared first, outside any block, since every part of the graph may add a counter.
    graph.counters =
        Builder(graph, graph.nodes.front()).variable(Variable::Kind::state, {DType::int32, {0}});
    graph.counters->name = "counters";
    graph.states.push_back({"counters", graph.counters});
  }
  const std::int64_t index = graph.counters->shape[0].constant();
  graph.counters->shape[0] = index + 1;
  const auto symbol = b.new_position(name, {0, highest});
  b.add_statement(LoadCounter(index, symbol), {graph.counters});
  stores_.emplace_back(index, next(Extent(symbol)));
  return Extent(symbol);
}

Extent Counters::calls_up_to(Builder& b, std::int64_t most) {
  return keep(b, "call", most, [&](const Extent& calls) { return min_of(calls + 1, most); });
}

Extent Counters::slot_of(Builder& b, std::int64_t period) {
  if (period == 1) return 0;
  if (!slots_.contains(period)) {
    slots_[period] = keep(b, fmt::format("slot of {}", period), period - 1,
                          [](const Extent& slot) { return slot + 1; });
    stores_.back().period = period;
  }
  return slots_[period];
}

void Counters::commit(Builder& b) const {
  for (const StoreCounter& store : stores_) b.add_statement(store, {b.graph().counters});
}

TensorType with_rows(const TensorType& whole, int axis, const Extent& rows) {
  TensorType part = whole;
  part.shape[axis] = rows;
  return part;
}

Ring::Ring(Builder& b, const Form& form, const Extent& first)
    : memory_(b.variable(Variable::Kind::ring, form.type, form.order)),
      axis_(form.axis),
      origin_(0 - first) {}

Ring::Ring(Builder& b, const Form& form, const Extent& first, std::int64_t added,
           Counters& counters)
    : memory_(b.variable(Variable::Kind::kept_ring, form.type, form.order)), axis_(form.axis) {
  b.graph().states.push_back({memory_->name, memory_});
  const std::int64_t rows = form.type.shape[axis_].constant();
  // Add one whole turn, so that rows from earlier calls still have non-negative positions.
  origin_ = counters.slot_of(b, rows / std::gcd(rows, added)) * added - first + rows;
}

Value* read_rows(Builder& b, Value* holder, int axis, const RingRows& rows, std::int64_t count,
                 const Constant& fill) {
  return b.add_node(ReadRows(axis, rows), {holder, b.constant(fill)},
                    with_rows(*holder, axis, count));
}

}  // namespace etch::importer
