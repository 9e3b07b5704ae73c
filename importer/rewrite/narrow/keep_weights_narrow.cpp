// Weight-only quantisation. Weights that no integer layer took keep the width that the file gave
// them, and the kernels convert them to float as they read them. The same goes for an embedding
// table, and one that is tied to an output projection is stored once.
#include <algorithm>
#include <set>

#include "graph/packing.hpp"
#include "graph/quantised.hpp"
#include "graph/recurrent.hpp"
#include "graph/routines.hpp"
#include "rewrite/narrow/narrow.hpp"

namespace etch::importer {
namespace {

using kernels::narrow::matrix_layout;
using narrow::option;

// How to permute a tensor into the rows of a matrix, and its logical shape.
struct Arrangement {
  Integers axes;
  Integers shape;
  bool rounds_inputs = false;

  [[nodiscard]] matrix_layout layout() const {
    return {shape.front(), checked_count(shape) / shape.front()};
  }
};

// Splits a quantisation block that is longer than the kernels can sum. Each part keeps its scale.
std::int64_t summed_block(std::int64_t block, const matrix_layout& layout) {
  std::int64_t parts = ceil_div(block, kernels::narrow::longest_block);
  if (parts > 1 && block == layout.depth) return round_up(ceil_div(block, parts), 64 / layout.bits);
  while (block % parts != 0) ++parts;
  return block / parts;
}

std::optional<std::pair<Constant, matrix_layout>> packed_integers(const QuantisedElements& weights,
                                                                  const Arrangement& order) {
  matrix_layout layout = order.layout();
  layout.bits = weights.bits;
  layout.block = summed_block(weights.block_in_rows(layout.depth), layout);
  if (layout.block < 4 && layout.block < layout.depth) return std::nullopt;
  const narrow::terms first = weights.terms_from(0, weights.entries.count());
  std::vector<narrow::terms> terms;
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    for (std::int64_t k = 0; k < layout.depth; k += layout.block) {
      const narrow::terms own =
          weights.terms_from(row * layout.depth + k, std::min(layout.block, layout.depth - k));
      terms.push_back(own);
    }
  }
  const auto all = [&](auto holds) { return std::ranges::all_of(terms, holds); };
  const bool is_uniform = std::ranges::all_of(weights.terms | std::views::drop(1),
                                              [&](narrow::terms own) { return own == first; });
  if (is_uniform) {
    layout.set(option::per_tensor);
    std::ranges::fill(terms, first);
  } else if (all([](narrow::terms own) { return float{float16(own.scale)} == own.scale; })) {
    layout.set(option::half_scales);
  }
  if (!all([](narrow::terms own) { return own.zero == 0; })) layout.set(option::zero_points);
  if (order.rounds_inputs) layout.set(option::byte_inputs);
  if (!order.rounds_inputs && layout.bytes() >= weights.entries.count() * 4) return std::nullopt;

  Constant bytes(DType::int8, {layout.bytes()});
  const auto terms_of = [&](index_t row, index_t block) {
    return terms[row * layout.blocks() + block];
  };
  const auto value = [&](index_t row, index_t k) -> std::int32_t {
    const std::int64_t at = row * layout.depth + k;
    return weights.is_padding(at) ? terms_of(row, k / layout.block).zero : weights.value(at);
  };
  kernels::narrow::pack(layout, bytes.writable<std::int8_t>().data(), value, terms_of);
  return std::pair{bytes, layout};
}

bool is_row_lookup(const Node& node) {
  return node.as<Gather>() != nullptr && node.as<Gather>()->axis == 0;
}

class Narrowing {
 public:
  explicit Narrowing(Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) {
      if (value.producer == nullptr && is_half_precision(value.type)) halves_.insert(value.type);
    }
    for (const Node& node : graph.nodes) {
      if (is_row_lookup(node) && is_constant(node.inputs[0]))
        tables_.push_back(*node.inputs[0]->constant);
    }
  }

  Value* product(Node& node) {
    if (node.output()->type != DType::float32 || node.output()->count().bound() == 0)
      return nullptr;
    Builder b(graph_, node);
    Value* left = node.inputs[0];
    Value* right = node.inputs[1];
    if (const Conv* conv = node.as<Conv>()) {
      if (right->packing != nullptr) return nullptr;
      Integers axes = sequence(0, right->rank());
      std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
      Value* filters = packed(b, right, {axes, right->static_shape()});
      return filters != nullptr ? b.add_node(*conv, {left, filters}, *node.output()) : nullptr;
    }
    if (Value* result = dense(b, left, right, {1, 0})) return result;
    if (left->rank() != 2 || !(is_constant(left) || QuantisedElements::of(left, graph_)))
      return nullptr;
    Value* turned = dense(b, b.move_axis(right, -2, -1), left, {0, 1});
    return turned != nullptr ? b.move_axis(turned, -2, -1) : nullptr;
  }

  // Its weights come as (directions, panels, units, gates, panel).
  void recurrence(Node& node, bool saves_flash) {
    Value* weights = node.inputs[1];
    if (weights->type != DType::float32 || !weights->is_static()) return;
    const Integers shape = weights->static_shape();
    Builder b(graph_, node);
    const Arrangement order{{0, 3, 1, 4, 2},
                            {checked_count(shape) / shape[2], shape[2]},
                            node.as<Recurrent>()->rounds_state};
    // Quantising the state is part of the operator's meaning, so that case applies on every target.
    if (!saves_flash && !order.rounds_inputs) return;
    if (Value* rows = packed(b, weights, order)) node.set_input(1, rows);
  }

  Value* lookup(Node& node) {
    const Value* table = node.inputs[0];
    if (table->type != DType::float32 || is_constant(table) || !table->is_static()) return nullptr;
    const Integers shape = table->static_shape();
    if (shape.size() < 2 || checked_count(shape) == 0) return nullptr;
    Builder b(graph_, node);
    Value* rows =
        packed(b, table,
               {sequence(0, table->rank()), {shape.front(), checked_count(shape) / shape.front()}});
    if (rows == nullptr) return nullptr;
    return b.add_node(NarrowGather(), {rows, node.inputs[1]}, *node.output());
  }

 private:
  // `axes` puts the matrix's outputs first.
  Value* dense(Builder& b, Value* inputs, const Value* matrix, const Integers& axes) {
    if (matrix->rank() != 2 || !matrix->is_static()) return nullptr;
    const Integers shape{matrix->shape[axes[0]].constant(), matrix->shape[axes[1]].constant()};
    Value* filters = packed(b, matrix, {axes, shape});
    return filters != nullptr ? dense_layer(b, inputs, filters) : nullptr;
  }

  // Recovers 16-bit constants that lowering widened to float. Weights that really are float are
  // packed only if they are tied to an embedding table, so as to share its storage.
  [[nodiscard]] std::optional<Constant> packed_floats(const Constant& weights,
                                                      const Arrangement& order) const {
    const auto may_share = [&](const Constant& table) { return table.count() == weights.count(); };
    if (halves_.empty() && std::ranges::none_of(tables_, may_share)) return std::nullopt;
    const Constant rows = weights.transposed(to_dims(order.axes)).reshaped({weights.count()});
    const std::vector<double> numbers = rows.doubles();
    for (const DType type : halves_) {
      Constant narrowed = Constant::from(type, rows.shape(), numbers);
      if (narrowed.doubles() == numbers) return narrowed;
    }
    const auto is_same = [&](const Constant& table) {
      return table.type() == rows.type() && std::ranges::equal(table.bytes(), rows.bytes());
    };
    return std::ranges::any_of(tables_, is_same) ? std::optional(rows) : std::nullopt;
  }

  Value* packed(Builder& b, const Value* real, const Arrangement& order) {
    if (real->count() == 0) return nullptr;
    const auto [entry, is_new] = done_.try_emplace({real, order.axes, order.rounds_inputs});
    if (!is_new && (entry->second == nullptr || is_constant(entry->second))) return entry->second;
    const auto keep = [&](Constant stored, const matrix_layout& layout, const std::string& name) {
      Value* result = entry->second = b.constant(std::move(stored));
      result->name = name;
      result->packing = std::make_shared<Packing>(order.shape, layout);
    };
    if (is_constant(real)) {
      // A broadcast takes less room as it is.
      if (real->producer != nullptr) return nullptr;
      if (auto floats = packed_floats(*real->constant, order))
        keep(*floats, order.layout(), real->name);
    } else if (auto weights = QuantisedElements::of(real, graph_)) {
      weights->entries = weights->entries.transposed(to_dims(order.axes));
      if (auto integers = packed_integers(*weights, order))
        keep(integers->first, integers->second, weights->name);
    }
    return entry->second;
  }

  Graph& graph_;
  std::set<DType> halves_;
  std::vector<Constant> tables_;
  std::map<std::tuple<const Value*, Integers, bool>, Value*> done_;
};

// Dequantises `bytes`, which are all or some rows of `table`, with a cast that is not folded.
Value* scaled(Builder& b, Value* bytes, const Value& table) {
  const Quantisation& by = *table.quantisation;
  Integers shape(by.is_per_tensor() ? 0 : table.rank() - by.axis, 1);
  if (!shape.empty()) shape.front() = std::ssize(by.scales);
  Value* steps = b.add_node(Cast{}, {bytes}, {DType::float32, bytes->shape});
  if (std::ranges::count(by.zero_points, 0) < std::ssize(by.zero_points))
    steps = b.subtract(steps, b.constant(Constant::from(steps->type, shape, by.zero_points)));
  return b.multiply(steps, b.constant(Constant::from(steps->type, shape, by.scales)));
}

// If a table's scales are the same for every row, look up its bytes, and then dequantise them.
Value* scaled_after_lookup(Graph& graph, Node& node) {
  if (made_by<Dequantise>(node.inputs[0]) == nullptr) return nullptr;
  Value* bytes = node.inputs[0]->producer->inputs[0];
  const Quantisation& by = *bytes->quantisation;
  if (!is_constant(bytes) || node.output()->type != DType::float32 ||
      (!by.is_per_tensor() && by.axis == 0))
    return nullptr;
  Builder b(graph, node);
  return scaled(b, b.gather(bytes, node.inputs[1], 0), *bytes);
}

// A large constant operand of element-wise work, such as a position embedding, is dequantised as it
// is read.
Value* scaled_in_use(Graph& graph, Node& node) {
  constexpr std::int64_t fewest = 256;
  const auto varies = [&](const Value* input) {
    return !is_constant(input) && !QuantisedElements::of(input, graph);
  };
  const auto runs_each_time = [&](const Node* user) {
    return user->as<Map>() != nullptr && std::ranges::any_of(user->inputs, varies);
  };
  Value* bytes = node.inputs[0];
  if (!is_constant(bytes) || bytes->rank() < 2 || bytes->constant->count() < fewest ||
      node.output()->type != DType::float32 ||
      !std::ranges::all_of(node.output()->users, runs_each_time))
    return nullptr;
  Builder b(graph, node);
  return scaled(b, bytes, *bytes);
}

}  // namespace

void keep_weights_narrow(Graph& graph, const Settings& settings) {
  const bool narrows_products = !settings.target.backend->widens_weights || settings.saves_flash;
  Narrowing narrowing(graph);
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (is_row_lookup(node)) {
      Value* rows = narrowing.lookup(node);
      return rows != nullptr ? rows : scaled_after_lookup(graph, node);
    }
    if (node.as<Recurrent>() != nullptr) narrowing.recurrence(node, narrows_products);
    if (!narrows_products) return nullptr;
    if (node.as<Dequantise>() != nullptr) return scaled_in_use(graph, node);
    if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) return narrowing.product(node);
    return nullptr;
  });
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
