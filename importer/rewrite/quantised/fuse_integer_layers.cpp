// Each Quantise looks upstream for a way to get its bytes from other bytes without floats. It
// passes through whatever only selects or clamps, and ends in one integer layer. Where there is
// none, the float nodes stay, and give ONNX's result as they are.
#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

constexpr float unlimited = std::numeric_limits<float>::infinity();

// A ReLU, or a Clip, Max or Min with constant limits.
struct Clamp {
  const Value* operand = nullptr;
  float low = -unlimited;
  float high = unlimited;
};

Clamp clamp_of(const Value* value) {
  const auto limit = [](const Value* number) {
    return static_cast<float>(number_in(number).value_or(NAN));
  };
  Clamp clamp;
  if (const Node* relu = mapped_by(value, "relu")) {
    clamp = {relu->inputs[0], 0};
  } else if (const Node* clip = mapped_by(value, "clip")) {
    clamp = {clip->inputs[0], limit(clip->inputs[1]), limit(clip->inputs[2])};
  } else if (const auto [low, raised] = split_operands(mapped_by(value, "max"), is_number);
             low != nullptr) {
    clamp = {raised, limit(low)};
  } else if (const auto [high, lowered] = split_operands(mapped_by(value, "min"), is_number);
             high != nullptr) {
    clamp = {lowered, -unlimited, limit(high)};
  }
  return clamp.low <= clamp.high ? clamp : Clamp{};
}

// Whether nothing but the bytes of `real` is wanted, so that no work is done twice.
bool only_feeds_quantisers(const Value* real) {
  std::vector reached{real};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const Node* user : reached[next]->users) {
      if (user->outputs.empty() || user->region != real->producer->region) return false;
      if (user->as<Quantise>() != nullptr) continue;
      const bool passes = only_selects(*user) || clamp_of(user->output()).operand != nullptr;
      if (!passes || std::ssize(reached) == longest_search) return false;
      if (std::ranges::count(reached, user->output()) == 0) reached.push_back(user->output());
    }
  }
  return true;
}

// A function of one tensor and of numbers, element by element.
class UnaryFunction {
 public:
  explicit UnaryFunction(const Value* result) {
    valid_ = visit(result) && operand_->shape == result->shape;
  }

  [[nodiscard]] const Value* operand() const { return valid_ ? operand_ : nullptr; }

  // The function of a constant, which folds.
  Value* apply(Builder& b, Value* argument) const {
    std::map<const Value*, Value*> results{{operand_, argument}};
    for (const Node* step : steps_) {
      Values inputs = step->inputs;
      for (Value*& input : inputs) input = results.contains(input) ? results[input] : input;
      argument = results[step->output()] = replay(b, *step, inputs);
    }
    return argument;
  }

 private:
  bool visit(const Value* value) {
    constexpr std::size_t most_steps = 64;
    if (made_by<Map>(value) == nullptr && made_by<Cast>(value) == nullptr) {
      if (operand_ == nullptr) operand_ = value;
      return operand_ == value;
    }
    if (std::ranges::count(steps_, value->producer) > 0) return true;
    if (++entered_ > most_steps) return false;
    for (const Value* input : value->producer->inputs) {
      if (!is_number(input) && !visit(input)) return false;
    }
    steps_.push_back(value->producer);
    return operand_ != nullptr;
  }

  const Value* operand_ = nullptr;
  std::vector<const Node*> steps_;
  std::size_t entered_ = 0;
  bool valid_ = false;
};

class Fusion {
 public:
  explicit Fusion(Graph& graph) : graph_(graph), forms_(graph) {}

  // The bytes that quantising `real` would give, or null.
  Value* bytes_of(const Value* real, const Destination& to) {
    const Key key{real, to.by.scale, to.by.zero, to.limits.low, to.limits.high};
    const auto known = done_.find(key);
    if (known != done_.end() && (known->second == nullptr || known->second->producer != nullptr))
      return known->second;
    if (real->producer == nullptr || real->type != DType::float32 || depth_ == longest_search)
      return nullptr;
    ++depth_;
    Value* bytes = build(real, to);
    --depth_;
    return done_[key] = bytes;
  }

  StoredForms& forms() { return forms_; }

 private:
  using Key = std::tuple<const Value*, float, std::int32_t, std::int32_t, std::int32_t>;

  static std::int32_t byte_for(float real, const Destination& to) {
    return to.limits.clamp(quantised::nearest_byte(real, to.by));
  }

  static Value* constant_bytes(Builder& b, const Constant& reals, const Destination& to) {
    std::vector<std::int32_t> bytes;
    for (const float real : reals.elements<float>()) bytes.push_back(byte_for(real, to));
    return b.constant(Constant::from(DType::int8, reals.shape(), bytes));
  }

  Value* build(const Value* real, const Destination& to) {
    const Node& node = *real->producer;
    Builder b(graph_, *real->producer);
    if (Value* looked_up = through_table(b, real, to)) return looked_up;
    if (const Clamp clamp = clamp_of(real); clamp.operand != nullptr) {
      return bytes_of(clamp.operand, {to.by, {byte_for(clamp.low, to), byte_for(clamp.high, to)}});
    }
    if (only_selects(node)) {
      Values inputs;
      for (const Value* input : node.inputs) {
        const bool is_plain = input->producer == nullptr && is_constant(input);
        inputs.push_back(is_plain ? constant_bytes(b, *input->constant, to) : bytes_of(input, to));
        if (inputs.back() == nullptr) return nullptr;
      }
      return replay(b, node, inputs);
    }
    if (!real->is_static() || !only_feeds_quantisers(real)) return nullptr;
    if (Value* product = integer_product(b, forms_, real, to)) return product;
    if (node.as<Map>() != nullptr) return arithmetic(b, node, to);
    const Stored input = node.inputs.size() == 1 && node.inputs[0]->is_static()
                             ? forms_.find(node.inputs[0])
                             : Stored{};
    if (!input) return nullptr;
    if (const Pool* pool = node.as<Pool>()) {
      const bool counts_padding = pool->kind == Pool::Kind::average_with_padding;
      if (!counts_padding && pool->kind != Pool::Kind::average) return nullptr;
      return average(b, input, pool->window, counts_padding, to);
    }
    const Sweep* sweep = node.as<Sweep>();
    if (sweep == nullptr) return nullptr;
    if (sweep->function == "mean") return mean(b, input, sweep->axes, real->shape, to);
    return sweep->function == "softmax" ? softmax(b, input, sweep->axes, to) : nullptr;
  }

  Value* through_table(Builder& b, const Value* real, const Destination& to) {
    const UnaryFunction function(real);
    const Stored input = function.operand() != nullptr ? forms_.find(function.operand()) : Stored{};
    if (!input) return nullptr;
    const Integers all_bytes = sequence(simd::lowest_byte, simd::highest_byte + 1);
    Value* reals = b.multiply(
        b.subtract(b.cast(b.integers(all_bytes), DType::float32), input.by.zero), input.by.scale);
    const Value* results = function.apply(b, reals);
    if (!is_constant(results) || results->count() != quantised::table_size) return nullptr;
    Value* table = constant_bytes(b, *results->constant, to);
    const Integers entries = table->constant->integers();
    if (entries == all_bytes) return input.bytes;
    if (is_constant(input.bytes)) {
      Integers mapped = input.bytes->constant->integers();
      for (std::int64_t& byte : mapped) byte = entries[byte - simd::lowest_byte];
      return b.constant(Constant::from(DType::int8, real->static_shape(), mapped));
    }
    table->name = real->name + "_table";
    return b.add_node(IntegerRows("lookup"), {input.bytes, table}, {DType::int8, real->shape});
  }

  Value* arithmetic(Builder& b, const Node& node, const Destination& to) {
    const std::string function = node.operation->name();
    if (function != "add" && function != "subtract" && function != "multiply") return nullptr;
    const Stored left = forms_.find(node.inputs[0]);
    Stored right = forms_.find(node.inputs[1]);
    if (!left || !right || !left.bytes->is_static() || !right.bytes->is_static()) return nullptr;
    const Values inputs{left.bytes, right.bytes};
    const TensorType result{DType::int8, node.output()->shape};
    if (function == "multiply") {
      return b.add_node(
          IntegerRows(quantised::multiplication_for(left.by, right.by, to.by, to.limits)), inputs,
          result);
    }
    if (double{left.by.scale} / to.by.scale + double{right.by.scale} / to.by.scale >
        quantised::widest_addition)
      return nullptr;
    if (function == "subtract") right.by.scale = -right.by.scale;
    return b.add_node(IntegerRows(quantised::addition_for(left.by, right.by, to.by, to.limits)),
                      inputs, result);
  }

  static Value* average(Builder& b, const Stored& input, const rules::window& window,
                        bool counts_padding, const Destination& to) {
    double taps = 1;
    for (int axis = 0; axis < window.rank; ++axis)
      taps *= static_cast<double>(window.axis[axis].size);
    if (window.rank > 2 || taps > quantised::widest_average || input.bytes->count() == 0 ||
        double{input.by.scale} / to.by.scale > kernels::int8::saturating_factor) {
      return nullptr;
    }
    return b.add_node(
        IntegerPool(window, quantised::averaging_for(input.by, to.by, to.limits), counts_padding),
        {input.bytes}, {DType::int8, b.slide(input.bytes, window)});
  }

  // A mean over any axes is the average of one window over a line that holds them all.
  static Value* mean(Builder& b, Stored input, axis_set axes, const Shape& shape,
                     const Destination& to) {
    Integers order = sequence(0, input.bytes->rank());
    const auto kept =
        static_cast<int>(std::ranges::stable_partition(
                             order, [&](std::int64_t axis) { return !contains(axes, axis); })
                             .begin() -
                         order.begin());
    Value* ordered = b.transpose(input.bytes, order);
    const int batch_axes = std::max(kept - 1, 0);
    rules::window line{1};
    line.axis[0].size = product_of(ordered->shape, kept, ordered->rank()).constant();
    input.bytes =
        b.reshape(ordered, {product_of(ordered->shape, 0, batch_axes),
                            product_of(ordered->shape, batch_axes, kept), line.axis[0].size});
    Value* means = average(b, input, line, false, to);
    return means != nullptr ? b.reshape(means, shape) : nullptr;
  }

  static Value* softmax(Builder& b, const Stored& input, axis_set axes, const Destination& to) {
    const Shape& shape = input.bytes->shape;
    const int first = std::countr_zero(axes);
    const int end = first + std::popcount(axes);
    if (axes != all_axes(end) - all_axes(first) || !to.limits.is_full() ||
        to.by.scale < quantised::finest_softmax)
      return nullptr;
    const auto terms = quantised::softmax_for(input.by, to.by);
    Value* table = b.constant(Constant::from(DType::int32, {quantised::softmax_terms},
                                             std::vector(terms.begin(), terms.end())));
    table->name += "_powers";
    Value* rows = b.reshape(input.bytes, joined({part_of(shape, 0, first),
                                                 {product_of(shape, first, end)},
                                                 part_of(shape, end, input.bytes->rank())}));
    return b.reshape(
        b.add_node(IntegerRows(fmt::format("softmax<{}>", first)), {rows, table}, *rows), shape);
  }

  Graph& graph_;
  StoredForms forms_;
  std::map<Key, Value*> done_;
  int depth_ = 0;
};

}  // namespace

void fuse_integer_layers(Graph& graph) {
  Fusion fusion(graph);
  replace_nodes(graph, [&](const Node& node) -> Value* {
    const Quantise* step = node.as<Quantise>();
    return step != nullptr ? fusion.bytes_of(node.inputs[0], {step->to, {}}) : nullptr;
  });
  remove_dead_nodes(graph);
  // A product whose result stays real can still sum exactly, and keep its weights as bytes.
  replace_nodes(graph, [&](Node& node) -> Value* {
    if (node.as<Conv>() == nullptr && node.as<MatMul>() == nullptr) return nullptr;
    Builder b(graph, node);
    return integer_product(b, fusion.forms(), node.output(), std::nullopt);
  });
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
