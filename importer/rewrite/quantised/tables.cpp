// Replaces a chain of element-wise functions of one quantised tensor with a lookup table, or one
// for each channel. The table is made by constant-folding the chain on every possible input, so it
// rounds exactly as the chain would.
#include <algorithm>
#include <set>

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/kernels/quantised/wide_elementwise.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

constexpr std::int64_t most_knots = 8192;

// A function of one tensor of 8 or 16 bits and of constants, element by element.
class FunctionChain {
 public:
  // Matches backward from `result`, and does not look past the `stops`.
  FunctionChain(StoredForms& forms, const Value* result, std::set<const Value*> stops = {})
      : forms_(forms), result_(result), stops_(std::move(stops)), channels_(result->rank(), 1) {
    if (!visit(result->producer->output()) || root_ == nullptr || root_->shape != result->shape)
      root_ = nullptr;
  }

  [[nodiscard]] Value* root() const { return root_; }
  [[nodiscard]] bool shares_root() const { return is_shared(root_); }
  // The shape to which the constants broadcast.
  [[nodiscard]] const Integers& channels() const { return channels_; }

  // The results of lookups within the chain that have other users too.
  [[nodiscard]] std::set<const Value*> shared_results() const {
    std::set<const Value*> all;
    for (const Node* step : steps_) {
      if (step->as<Lookup>() != nullptr && is_shared(step->output())) all.insert(step->output());
    }
    return all;
  }

  // Evaluates the chain on a constant; null if it does not fold.
  Value* apply(Builder& b, Value* argument) const {
    std::map<const Value*, Value*> results{{root_, argument}};
    for (const Value* constant : constants_) results[constant] = known_value(b, constant);
    for (const auto& [real, stored] : moved_)
      results[real] = b.cast(dequantised(b, argument, stored, DType::float32), real->type);
    for (const Node* step : steps_) {
      Values inputs;
      for (const Value* input : step->inputs) inputs.push_back(results[input]);
      if (!std::ranges::all_of(inputs, [](Value* each) { return each && is_constant(each); }))
        return nullptr;
      results[step->output()] = folded(b, *step, inputs);
    }
    return is_constant(results[result_]) ? results[result_] : nullptr;
  }

 private:
  static Value* dequantised(Builder& b, Value* values, const Value* like, DType type) {
    return as_arithmetic(b, b.typed(values, like->quantisation), type);
  }

  static Value* folded(Builder& b, const Node& step, const Values& inputs) {
    if (step.as<Dequantise>() != nullptr)
      return dequantised(b, inputs[0], step.inputs[0], step.output()->type);
    if (step.as<FlipSign>() != nullptr) return b.flip_sign(inputs[0]);
    if (step.as<Reinterpret>() != nullptr) return inputs[0];
    if (step.as<Lookup>() == nullptr) return replay(b, step, inputs);
    Value* tables = inputs[1];
    Integers starts = sequence(0, tables->constant->count() / quantised::table_size);
    for (std::int64_t& start : starts)
      start = start * quantised::table_size + (inputs[0]->type == DType::int8 ? 128 : 0);
    Value* own = b.reshape(b.integers(starts), part_of(tables->shape, 0, tables->rank() - 1));
    return b.gather(b.reshape(tables, {tables->count()}),
                    b.add(b.cast(inputs[0], DType::int64), own), 0);
  }

  static bool is_narrow(const Value* value) {
    return is_integral(value->type) && size_of(value->type) <= 2;
  }

  static bool is_step(const Value* value) {
    if (!is_narrow(value)) {
      return made_by<Map>(value) != nullptr || made_by<Cast>(value) != nullptr ||
             made_by<Dequantise>(value) != nullptr;
    }
    return made_by<Reinterpret>(value) != nullptr ||
           ((made_by<Lookup>(value) != nullptr || made_by<FlipSign>(value) != nullptr) &&
            size_of(value->producer->inputs[0]->type) == 1);
  }

  [[nodiscard]] bool is_shared(const Value* value) const {
    if (value == result_) return value->sole_user() == nullptr;
    return std::ranges::any_of(value->users, [&](const Node* user) {
      return std::ranges::count(steps_, user) == 0 ||
             (is_narrow(value) && is_shared(user->output()));
    });
  }

  bool add_constant(const Value* value, bool is_table) {
    constants_.push_back(value);
    const int rank = value->rank() - (is_table ? 1 : 0);
    if (!value->is_static() || rank > std::ssize(channels_)) return false;
    for (int back = 1; back <= rank; ++back) {
      std::int64_t& extent = channels_[channels_.size() - back];
      extent = std::max(extent, value->shape[rank - back].constant());
    }
    return true;
  }

  bool add_root(Value* stored) {
    if (root_ == nullptr) root_ = stored;
    const DType type = stored->type;
    return root_ == stored && (type == DType::int8 || type == DType::uint8 || type == DType::int16);
  }

  bool visit(Value* value) {
    constexpr std::size_t most_steps = 64;
    if (is_known(value)) return add_constant(value, false);
    if (!is_step(value) || stops_.contains(value)) {
      if (is_narrow(value)) return add_root(value);
      Value* stored = forms_.find(value);
      return stored != nullptr && add_root(moved_[value] = stored);
    }
    const Node* node = value->producer;
    if (std::ranges::count(steps_, node) > 0) return true;
    if (++entered_ > most_steps) return false;
    const bool is_sound =
        node->as<Lookup>() != nullptr
            ? add_constant(node->inputs[1], true) && visit(node->inputs[0])
            : std::ranges::all_of(node->inputs, [&](Value* input) { return visit(input); });
    steps_.push_back(node);
    return is_sound;
  }

  StoredForms& forms_;
  const Value* result_;
  std::set<const Value*> stops_;
  Value* root_ = nullptr;
  std::vector<const Node*> steps_;
  std::vector<const Value*> constants_;
  std::map<const Value*, Value*> moved_;  // real tensors that are the root, dequantised
  Integers channels_;
  std::size_t entered_ = 0;
};

// The stored results for `arguments`, which lie along a new first axis.
std::optional<Constant> results_for(Builder& b, const FunctionChain& chain, DType type,
                                    const Integers& arguments, const Destination& to) {
  const ScratchConstants scratch(b);
  Integers shape(checked_count(chain.channels()) > 1 ? chain.channels().size() + 1 : 1, 1);
  shape.front() = std::ssize(arguments);
  const Value* results = chain.apply(b, b.constant(Constant::from(type, shape, arguments)));
  if (results == nullptr || results->count() != shape.front() * checked_count(chain.channels()))
    return std::nullopt;
  return stored_constant(*results->constant, to);
}

std::optional<Constant> knots_for(Builder& b, const FunctionChain& chain, Destination to) {
  // For an int8 result the table's knots keep 8 fraction bits, so that interpolation rounds only
  // once.
  if (to.stored == DType::int8) {
    to = {DType::int16,
          {to.by.scale / 256, to.by.zero * 256},
          {to.limits.low * 256, to.limits.high * 256}};
  }
  const auto results = results_for(b, chain, DType::int32, sequence(INT16_MIN, INT16_MAX + 2), to);
  if (!results) return std::nullopt;
  const Integers all = results->integers();
  std::vector<std::int16_t> table(most_knots);
  const index_t size = quantised::wide::tabulate(
      table.data(), most_knots,
      [&](std::int32_t stored) { return static_cast<std::int32_t>(all[stored - INT16_MIN]); });
  if (size <= 0) return std::nullopt;
  return Constant::from(DType::int16, {chain.root()->varies ? most_knots : size}, table);
}

// Hoists the lookup above any views that only it reads. There it can merge with an earlier lookup,
// and the views can merge with a following copy.
Value* looked_up(Builder& b, Value* input, Value* table, const Destination& to, int depth = 0) {
  const bool is_private = input->sole_user() != nullptr && table->rank() == 1 && depth < max_rank;
  if (is_private && (made_by<Reshape>(input) != nullptr || made_by<Rearrange>(input) != nullptr) &&
      !is_constant(input)) {
    const Node& view = *input->producer;
    return replay(b, view, {looked_up(b, view.inputs[0], table, to, depth + 1)});
  }
  if (is_private && depth > 0 && input->type == DType::int8 && made_by<Lookup>(input) != nullptr &&
      size_of(input->producer->inputs[0]->type) == 1) {
    const Values& earlier = input->producer->inputs;
    Value* both = b.gather(table, b.add(b.cast(earlier[1], DType::int64), 128), 0);
    if (is_constant(both)) return b.add_node(Lookup{}, {earlier[0], both}, to.type(input->shape));
  }
  return b.add_node(Lookup{}, {input, table}, to.type(input->shape));
}

}  // namespace

Value* as_lookup_table(Builder& b, StoredForms& forms, const Value* real, const Destination& to,
                       std::int64_t most_tables) {
  // Prefer to start from a tensor that is stored anyway, so that the one before it can be
  // overwritten.
  const FunctionChain longest(forms, real);
  if (longest.root() == nullptr) return nullptr;
  const FunctionChain shorter(forms, real, longest.shared_results());
  const FunctionChain& chain = shorter.root() != nullptr ? shorter : longest;
  Value* input = chain.root();
  const std::int64_t tables = checked_count(chain.channels());
  const bool is_wide = input->type == DType::int16;
  if (tables == 0 || tables > (is_wide || real->rank() == max_rank ? 1 : most_tables))
    return nullptr;

  const std::int64_t lowest = input->type == DType::int8 ? simd::lowest_byte : 0;
  const Integers bytes = sequence(lowest, lowest + quantised::table_size);
  const auto entries =
      is_wide ? knots_for(b, chain, to) : results_for(b, chain, input->type, bytes, to);
  if (!entries) return nullptr;
  // An identity table can be dropped, unless a weights file could make it differ: scales that are
  // only close give one too.
  const bool may_vanish = !input->varies || input->quantisation == nullptr ||
                          (scaling_of(input).scale == to.by.scale && !to.always_converts);
  if (!is_wide && may_vanish && input->type == to.stored && entries->integers() == bytes)
    return input;
  Value* table = b.constant(tables > 1 ? *entries : entries->reshaped({entries->count()}));
  table = b.move_axis(table, 0, -1);
  if (!is_constant(table)) return nullptr;
  table->name = real->name + "_table";
  if (chain.shares_root()) return b.add_node(Lookup{}, {input, table}, to.type(real->shape));
  return looked_up(b, input, table, to);
}

}  // namespace etch::importer
