// QDQ fusion: turns Dequantise, float nodes and Quantise into integer layers.
//
// Each Quantise searches upstream for a way to compute its result from other quantised tensors. The
// search passes through nodes that only select or clamp, and ends in one integer layer. If there is
// none, the float nodes stay, and still give ONNX's result.
#include <algorithm>
#include <bit>
#include <cmath>

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/kernels/quantised/pooling.hpp"
#include "etch/kernels/quantised/wide_elementwise.hpp"
#include "graph/resample.hpp"
#include "rewrite/quantised/integer_layer.hpp"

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
    return static_cast<float>(current_number_in(number).value_or(NAN));
  };
  Clamp clamp;
  if (const Node* relu = mapped_by(value, Fn::relu)) {
    clamp = {relu->inputs[0], 0};
  } else if (const Node* clip = mapped_by(value, Fn::clip)) {
    clamp = {clip->inputs[0], limit(clip->inputs[1]), limit(clip->inputs[2])};
  } else if (const auto [low, raised] = split_operands(mapped_by(value, Fn::max), is_number);
             low != nullptr) {
    clamp = {raised, limit(low)};
  } else if (const auto [high, lowered] = split_operands(mapped_by(value, Fn::min), is_number);
             high != nullptr) {
    clamp = {lowered, -unlimited, limit(high)};
  }
  return clamp.low <= clamp.high ? clamp : Clamp{};
}

bool is_sum(const Value* real) {
  return mapped_by(real, Fn::add) != nullptr || mapped_by(real, Fn::subtract) != nullptr;
}

// Whether `real` is only ever quantised. Otherwise an integer layer would duplicate the float one.
bool only_feeds_quantisers(const Value* real) {
  std::vector reached{real};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const Node* user : reached[next]->users) {
      if (user->outputs.empty() || user->region != real->producer->region) return false;
      if (user->as<Quantise>() != nullptr) continue;
      const bool passes = only_selects(*user) || picks(*user) || changes_precision(*user) ||
                          clamp_of(user->output()).operand != nullptr ||
                          (is_sum(real) && squared_by(user->output()) == real);
      if (!passes || std::ssize(reached) == longest_search) return false;
      if (std::ranges::count(reached, user->output()) == 0) reached.push_back(user->output());
    }
  }
  return true;
}

// Whether `real` is element-wise work on a convolution of quantised values that nothing else reads.
bool is_epilogue(StoredForms& forms, const Value* real, int depth = 0) {
  if (real->sole_user() == nullptr || depth == longest_search) return false;
  if (made_by<Conv>(real) != nullptr) return forms.find(real->producer->inputs[0]) != nullptr;
  return made_by<Map>(real) != nullptr &&
         std::ranges::any_of(real->producer->inputs, [&](const Value* input) {
           return is_epilogue(forms, input, depth + 1);
         });
}

class Fusion {
 public:
  explicit Fusion(Graph& graph) : graph_(graph), forms_(graph) {}

  // The quantised form of `real`, computed without floats; null if there is none.
  Value* bytes_of(const Value* real, const Destination& to) {
    const Key key{real,          to.stored,      to.by.scale,       to.by.zero,
                  to.limits.low, to.limits.high, to.always_converts};
    const auto known = done_.find(key);
    if (known != done_.end() && (known->second == nullptr || known->second->producer != nullptr))
      return known->second;
    const bool is_real = real->type == DType::float32 || real->type == DType::float16;
    if (real->producer == nullptr || !is_real || depth_ == longest_search) return nullptr;
    ++depth_;
    Value* bytes = build(real, to);
    if (bytes != nullptr) bytes = Builder(graph_, *real->producer).typed(bytes, per_tensor(to.by));
    --depth_;
    return done_[key] = bytes;
  }

  StoredForms& forms() { return forms_; }

 private:
  using Key =
      std::tuple<const Value*, DType, float, std::int32_t, std::int32_t, std::int32_t, bool>;

  // Lookup tables, one per channel, are preferred to integer arithmetic up to `few_tables`, and to
  // floats up to `most_tables`.
  static constexpr std::int64_t few_tables = 4;
  static constexpr std::int64_t most_tables = 256;

  Value* build(const Value* real, const Destination& to) {
    const Node& node = *real->producer;
    Builder b(graph_, *real->producer);
    if (Value* same = forms_.find(real); same != nullptr && agrees(same, to) && !to.always_converts)
      return limited(b, same, to);
    if (const Value* known = only_selects(node) ? nullptr : known_value(b, real))
      return b.constant(stored_constant(*known->constant, to));
    // An int16 table is interpolated, and would be inaccurate at the corners of a clamp.
    const Clamp clamp = clamp_of(real);
    if (to.stored == DType::int8 || (clamp.operand == nullptr && !to.has_limits())) {
      if (Value* looked_up = as_lookup_table(b, forms_, real, to, few_tables)) return looked_up;
    }
    if (clamp.operand != nullptr) {
      const quantised::range limits{to.nearest(clamp.low, real->type),
                                    to.nearest(clamp.high, real->type)};
      return bytes_of(clamp.operand, {to.stored, to.by, limits});
    }
    if (changes_precision(node))
      return survives_float16(to.type({})) ? bytes_of(node.inputs[0], to) : nullptr;
    if (only_selects(node) || picks(node)) return selected(b, node, to);
    if (only_feeds_quantisers(real)) {
      if (Value* result = layer_with_limits(b, node, to)) return result;
    }
    if (to.has_limits()) return limited(b, bytes_of(real, to.unlimited()), to);
    return only_feeds_quantisers(real) ? layer_without_limits(b, node, to) : nullptr;
  }

  static bool agrees(const Value* stored, const Destination& to) {
    return stored->type == to.stored && *stored->quantisation == *per_tensor(to.by);
  }

  static Value* limited(Builder& b, Value* stored, const Destination& to) {
    if (stored == nullptr || !to.has_limits()) return stored;
    return b.map(Fn::clip, {stored, to.limits.low, to.limits.high});
  }

  Value* selected(Builder& b, const Node& node, Destination to) {
    Values inputs = node.inputs;
    // Calibration gives a Concat the scale of its largest part. With a weights file that may become
    // another part, so every part gets a conversion.
    to.always_converts = node.output()->varies && node.as<Concat>() != nullptr &&
                         std::ranges::any_of(inputs, [&](const Value* part) {
                           const Value* stored = forms_.find(part);
                           return stored != nullptr && !agrees(stored, to);
                         });
    for (Value*& input : std::span(inputs).first(picks(node) ? 1 : inputs.size())) {
      const bool is_plain = input->producer == nullptr && is_constant(input);
      Value* stored =
          is_plain ? b.constant(stored_constant(*input->constant, to)) : bytes_of(input, to);
      // Quantise before the pooling, so that the convolution's result is never stored as floats.
      if (stored == nullptr && node.as<Pool>() != nullptr && is_epilogue(forms_, input))
        stored = limited(b, b.add_node(Quantise{}, {input}, to.type(input->shape)), to);
      if (stored == nullptr) return nullptr;
      input = stored;
    }
    return replay(b, node, inputs);
  }

  Value* layer_with_limits(Builder& b, const Node& node, const Destination& to) {
    const Value* real = node.output();
    if (Value* product = integer_product(b, forms_, real, to)) return product;
    if (node.as<Map>() != nullptr) return arithmetic(b, node, to);
    Value* input = node.inputs.size() == 1 ? forms_.find(node.inputs[0]) : nullptr;
    if (input == nullptr || input->type != to.stored) return nullptr;
    if (const Pool* pool = node.as<Pool>()) {
      const bool averages = pool->kind != Pool::Kind::max && pool->kind != Pool::Kind::sum;
      return averages ? average(b, input, *pool, real->shape, to) : nullptr;
    }
    if (const Reduce* sum = reduced_by(real, Reduction::sum)) {
      // A sum is the mean of values whose scale is as many times larger as there are of them.
      if (!input->is_static() || real->count() == 0) return nullptr;
      scaling by = scaling_of(input);
      const std::int64_t terms = input->count().constant() / real->count().constant();
      by.scale *= static_cast<float>(terms);
      return std::isnormal(by.scale)
                 ? mean(b, b.typed(input, per_tensor(by)), sum->axes, real->shape, to)
                 : nullptr;
    }
    const Reduce* reduce = reduced_by(real, Reduction::mean);
    return reduce != nullptr ? mean(b, input, reduce->axes, real->shape, to) : nullptr;
  }

  Value* layer_without_limits(Builder& b, const Node& node, const Destination& to) {
    const Value* real = node.output();
    if (node.as<MatMul>() != nullptr) return integer_matmul(b, forms_, node, to);
    if (Value* normalised = integer_norm(b, forms_, real, to)) return normalised;
    if (node.as<Resample>() != nullptr) return integer_resize(b, forms_, node, to);
    if (const Softmax* shares = node.as<Softmax>()) {
      Value* input = forms_.find(node.inputs[0]);
      return input != nullptr && !shares->is_logarithm ? softmax(b, input, shares->axes, to)
                                                       : nullptr;
    }
    // Tables are faster than PRelu's arithmetic, but only worth their room for a large tensor.
    const std::int64_t worthwhile =
        std::min(real->count().bound() / quantised::table_size, most_tables);
    if (Value* looked_up = as_lookup_table(b, forms_, real, to, worthwhile)) return looked_up;
    if (Value* rectified = parametric_relu(b, real, to)) return rectified;
    return as_lookup_table(b, forms_, real, to, most_tables);
  }

  Value* parametric_relu(Builder& b, const Value* real, const Destination& to) {
    using quantised::wide::rectification;
    const Node* node = mapped_by(real, Fn::leaky_relu);
    Value* input = node != nullptr ? forms_.find(node->inputs[0]) : nullptr;
    const Value* slopes = input != nullptr ? known_value(b, node->inputs[1]) : nullptr;
    if (slopes == nullptr || !is_ordinary(slopes, rectification::steepest)) return nullptr;
    const rectification terms =
        quantised::wide::rectification_for({scaling_of(input), size_of(input->type)}, to.by);
    if (!terms.result.is_fine() || terms.multiplier == 0) return nullptr;
    std::vector<std::int32_t> whole;
    for (const double slope : slopes->constant->doubles()) whole.push_back(terms.slope(slope));
    Value* factors = b.constant(Constant::from(DType::int32, slopes->static_shape(), whole));
    factors->quantisation = per_tensor({1 / static_cast<float>(terms.multiplier), 0});
    return b.add_node(QuantisedArithmetic(Fn::leaky_relu), {input, factors}, to.type(real->shape));
  }

  // Computes a sum or a difference in int16, precisely enough for its square to be quantised as
  // `to`. TensorFlow Lite's SquaredDifference, in a layer normalisation's variance, is such a
  // square.
  Value* fine_sum(const Value* sum, const Destination& to) {
    if (to.stored != DType::int8) return nullptr;
    // The square saturates past 256 steps, so the sum may too. With this scale, rounding the sum
    // changes the square by at most 1/128 of a step.
    const auto finest = static_cast<float>(std::sqrt(256.0 * to.by.scale) / INT16_MAX);
    // An integer addition cannot have a scale far finer than its operands', so try coarser ones
    // too.
    for (const float scale : {finest, 4 * finest, 16 * finest}) {
      if (!std::isnormal(scale)) break;
      if (Value* stored = bytes_of(sum, {DType::int16, {scale, 0}})) return stored;
    }
    return nullptr;
  }

  Value* arithmetic(Builder& b, const Node& node, const Destination& to) {
    const Value* root = squared_by(node.output());
    QuantisedArithmetic layer(root != nullptr ? Fn::multiply : node.as<Map>()->function);
    const bool adds = layer.function == Fn::add || layer.function == Fn::subtract;
    if (!adds && layer.function != Fn::multiply) return nullptr;
    Value* left =
        root != nullptr && is_sum(root) ? fine_sum(root, to) : forms_.find(node.inputs[0]);
    Value* right = root != nullptr ? left : forms_.find(node.inputs[1]);
    if (left == nullptr || right == nullptr) return nullptr;
    if (left->type == DType::int8 && right->type == DType::int8 && to.stored == DType::int8) {
      layer.limits = to.limits;
      const double width = (double{scaling_of(left).scale} + scaling_of(right).scale) / to.by.scale;
      if (adds && width > quantised::widest_addition * (1 - 1e-9)) return nullptr;
    } else {
      const quantised::wide::operand x{scaling_of(left), size_of(left->type)};
      const quantised::wide::operand y{scaling_of(right), size_of(right->type)};
      const quantised::rounding result =
          adds ? addition_for(x, y, to.by).result : multiplication_for(x, y, to.by).result;
      // The product of two int16 values loses its last two bits.
      const bool is_coarse =
          !adds && x.bytes + y.bytes == 4 && double{x.by.scale} * y.by.scale / to.by.scale > 0.0625;
      if (to.has_limits() || !result.is_fine() || is_coarse) return nullptr;
    }
    return b.add_node(layer, {left, right}, to.type(node.output()->shape));
  }

  static Value* average(Builder& b, Value* input, Pool pool, const Shape& shape,
                        const Destination& to) {
    const bool is_wide = to.stored == DType::int16;
    double taps = 1;
    for (const rules::window_axis& along : pool.window.axis)
      taps *= static_cast<double>(along.size);
    const auto widest = static_cast<double>(is_wide ? quantised::averaging_of<std::int16_t>::widest
                                                    : quantised::averaging::widest);
    if (is_wide && !quantised::averaging_for<std::int16_t>(scaling_of(input), to.by).is_fine())
      return nullptr;
    if (taps > widest || input->count().bound() == 0) return nullptr;
    // The mean's rounding error must be well below an output step, unless every non-zero sum
    // saturates.
    const double factor = double{scaling_of(input).scale} / to.by.scale;
    const int fraction =
        kernels::int8::mean_fraction_bits(static_cast<index_t>(taps), is_wide ? 2 : 1);
    const bool only_saturates = factor >= 2 * kernels::int8::saturating_factor * taps &&
                                factor < 0x1p30 && 2 * taps <= std::ldexp(1, fraction);
    if (factor > std::ldexp(0.25, fraction) && !only_saturates) return nullptr;
    pool.limits = to.limits;
    return b.add_node(pool, {input}, to.type(shape));
  }

  // A mean over any axes becomes an average pooling, over one axis into which those are merged.
  static Value* mean(Builder& b, Value* input, axis_set axes, const Shape& shape,
                     const Destination& to) {
    Integers order = sequence(0, input->rank());
    const auto kept =
        static_cast<int>(std::ranges::stable_partition(
                             order, [&](std::int64_t axis) { return !contains(axes, axis); })
                             .begin() -
                         order.begin());
    Value* ordered = b.transpose(input, order);
    const int batch_axes = std::max(kept - 1, 0);
    rules::window line{1};
    const Extent length = product_of(ordered->shape, kept, ordered->rank());
    const Extent batch = product_of(ordered->shape, 0, batch_axes);
    const Extent channels = product_of(ordered->shape, batch_axes, kept);
    if (!length.is_constant() || !channels.is_constant()) return nullptr;
    line.axis[0].size = length.constant();
    Value* lines = b.typed(b.reshape(ordered, {batch, channels, length}), input->quantisation);
    Value* means = average(b, lines, {Pool::Kind::average, line}, {batch, channels, 1}, to);
    return means != nullptr ? b.reshape(means, shape) : nullptr;
  }

  static Value* softmax(Builder& b, Value* input, axis_set axes, const Destination& to) {
    const Shape& shape = input->shape;
    const int first = std::countr_zero(axes);
    const int end = first + std::popcount(axes);
    if (axes != all_axes(end) - all_axes(first) || input->type != DType::int8 ||
        to.stored != DType::int8 || to.by.scale < quantised::finest_softmax)
      return nullptr;
    const auto powers = quantised::softmax_for(scaling_of(input), to.by);
    Value* table = b.constant(Constant::from(DType::int32, {quantised::softmax_table_size},
                                             std::vector(powers.begin(), powers.end())));
    table->name += "_powers";
    Value* rows = b.reshape(input, joined({part_of(shape, 0, first),
                                           {product_of(shape, first, end)},
                                           part_of(shape, end, input->rank())}));
    return b.reshape(b.add_node(Softmax(only(first), false), {rows, table}, to.type(rows->shape)),
                     shape);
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
    if (node.as<Quantise>() == nullptr) return nullptr;
    return fusion.bytes_of(node.inputs[0], {node.output()->type, scaling_of(node.output())});
  });
  remove_dead_nodes(graph);
  // A product with a float result can still accumulate in integers, and keep its weights as bytes.
  replace_nodes(graph, [&](Node& node) -> Value* {
    if ((node.as<Conv>() == nullptr && node.as<MatMul>() == nullptr) || is_integer_layer(node))
      return nullptr;
    Builder b(graph, node);
    return integer_product(b, fusion.forms(), node.output(), std::nullopt);
  });
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
