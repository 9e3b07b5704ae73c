// Recognises layer, group, instance and RMS normalisation between quantised tensors, as one node or
// written out in primitives, together with the constant factors and offsets that follow it.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "etch/kernels/quantised/layer_norm.hpp"
#include "graph/requantisation.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

constexpr std::int64_t longest_pattern = std::int64_t{1} << 20;

// A constant broadcast over a tensor, described by row-major position so that a reshape does not
// affect it. Each value is repeated `run` times, and then the list starts again. A factor for each
// of 16 channels of 32 by 32 pixels has 16 values and a run of 1,024.
struct Pattern {
  std::vector<double> values;
  std::int64_t run = 0;  // 0 if there is one value

  [[nodiscard]] std::int64_t period() const { return run == 0 ? 1 : run * std::ssize(values); }
  [[nodiscard]] double at(std::int64_t element) const {
    return values[run == 0 ? 0 : element / run % std::ssize(values)];
  }
};

std::optional<Pattern> pattern_of(Builder& b, const Value* constant, const Shape& shape) {
  const ScratchConstants scratch(b);
  Value* known = known_value(b, constant);
  if (known == nullptr || known->count() == 0) return std::nullopt;
  if (known->count() == 1) return Pattern{known->constant->doubles()};
  const int leading = static_cast<int>(shape.size()) - known->rank();
  int first = 0;
  int end = known->rank();
  while (known->shape[first] == 1) ++first;
  while (known->shape[end - 1] == 1) --end;
  const Extent run = product_of(shape, leading + end, static_cast<int>(shape.size()));
  known = b.expand(b.reshape(known, part_of(known->shape, first, end)),
                   part_of(shape, leading + first, leading + end));
  if (!is_constant(known) || !run.is_constant()) return std::nullopt;
  return Pattern{known->constant->doubles(), run.constant()};
}

template <class Combine>
std::optional<Pattern> combined(const Pattern& left, const Pattern& right, Combine combine) {
  Pattern both{{}, std::gcd(left.run, right.run)};
  const std::int64_t step = std::max<std::int64_t>(both.run, 1);
  const std::int64_t period = std::lcm(left.period(), right.period());
  if (period / step > longest_pattern) return std::nullopt;
  for (std::int64_t element = 0; element < period; element += step)
    both.values.push_back(combine(left.at(element), right.at(element)));
  return both;
}

struct Norm {
  const Value* input;
  axis_set axes;
  float epsilon;
  bool centres;
  Pattern scales{{1}};
  Pattern biases{{0}};

  // Folds in a following Mul or Add by a constant. `shape` is that of the norm's result.
  bool absorb(Builder& b, Fn function, const Value* constant, const Shape& shape) {
    const auto pattern = pattern_of(b, constant, shape);
    if (!pattern) return false;
    const bool adds = function == Fn::add;
    const auto new_scales = adds ? scales : combined(scales, *pattern, std::multiplies{});
    const auto new_biases = adds ? combined(biases, *pattern, std::plus{})
                                 : combined(biases, *pattern, std::multiplies{});
    if (!new_scales || !new_biases) return false;
    scales = *new_scales;
    biases = *new_biases;
    return true;
  }
};

// Matches `values` / `root`, where root = sqrt(mean(values^2) + epsilon). `values` may be x -
// mean(x).
std::optional<Norm> norm_from_primitives(const Value* values, const Value* root) {
  const Node* rooting = mapped_by(root, Fn::sqrt);
  if (rooting == nullptr) return std::nullopt;
  const auto [least, power] = split_operands(mapped_by(rooting->inputs[0], Fn::add), is_number);
  const Reduce* mean = least != nullptr ? reduced_by(power, Reduction::mean) : nullptr;
  if (mean == nullptr || squared_by(power->producer->inputs[0]) != values) return std::nullopt;
  Norm norm{values, mean->axes, static_cast<float>(*current_number_in(least)), false};
  if (const Node* centring = mapped_by(values, Fn::subtract)) {
    const Reduce* centre = reduced_by(centring->inputs[1], Reduction::mean);
    norm.input = centring->inputs[0];
    norm.centres = true;
    if (centre == nullptr || centre->axes != norm.axes ||
        centring->inputs[1]->producer->inputs[0] != norm.input)
      return std::nullopt;
  }
  return norm;
}

std::optional<Norm> norm_behind(Builder& b, const Value* real, int depth = 0) {
  const Node* node = real->producer;
  if (node == nullptr || depth == max_rank) return std::nullopt;
  const Values& inputs = node->inputs;
  if (const LayerNorm* whole = node->as<LayerNorm>()) {
    Norm norm{inputs[0], whole->axes, whole->epsilon, true};
    const bool is_known = norm.absorb(b, Fn::multiply, inputs[1], real->shape) &&
                          norm.absorb(b, Fn::add, inputs[2], real->shape);
    return is_known ? std::optional(norm) : std::nullopt;
  }
  if (node->as<Reshape>() != nullptr) return norm_behind(b, inputs[0], depth + 1);
  if (mapped_by(real, Fn::divide) != nullptr) return norm_from_primitives(inputs[0], inputs[1]);
  const auto [reciprocal, values] = split_operands(mapped_by(real, Fn::multiply), [](auto* each) {
    const Node* quotient = mapped_by(each, Fn::divide);
    return mapped_by(each, Fn::reciprocal) != nullptr ||
           (quotient != nullptr && current_number_in(quotient->inputs[0]) == 1.0);
  });
  if (reciprocal != nullptr)
    return norm_from_primitives(values, reciprocal->producer->inputs.back());

  const Fn function = mapped_by(real, Fn::add) != nullptr ? Fn::add : Fn::multiply;
  const auto [constant, rest] = split_operands(mapped_by(real, function), is_known);
  if (constant == nullptr || rest->shape != real->shape) return std::nullopt;
  auto norm = norm_behind(b, rest, depth + 1);
  return norm && norm->absorb(b, function, constant, real->shape) ? norm : std::nullopt;
}

// Infinite if one of them is not finite.
double largest_magnitude(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : INFINITY;
  return largest;
}

}  // namespace

Value* integer_norm(Builder& b, StoredForms& forms, const Value* real, const Destination& to) {
  const auto norm = real->count().bound() > 0 ? norm_behind(b, real) : std::nullopt;
  if (!norm) return nullptr;
  const Shape& shape = norm->input->shape;
  const int rank = norm->input->rank();
  const int first = std::countr_zero(norm->axes);
  const Extent extent = product_of(shape, first, rank);
  Value* input = forms.find(norm->input);
  if (input == nullptr || norm->axes != all_axes(rank) - all_axes(first) || !extent.is_constant())
    return nullptr;
  const std::int64_t length = extent.constant();
  const auto terms_for = input->type == DType::int8 ? quantised::normalisation_for<std::int8_t>
                                                    : quantised::normalisation_for<std::int16_t>;
  const quantised::normalisation terms = terms_for(
      scaling_of(input), to.by, length, norm->epsilon, largest_magnitude(norm->scales.values),
      largest_magnitude(norm->biases.values), norm->centres);
  if (!terms.result.is_fine()) return nullptr;

  // The routine takes a list of gains for each of some successive rows, which are the groups.
  const std::int64_t run = std::gcd(std::gcd(norm->scales.run, norm->biases.run), length);
  const std::int64_t period =
      std::lcm(std::lcm(norm->scales.period(), norm->biases.period()), length);
  int outer = first;
  while (outer > 0 && product_of(shape, outer, rank) != period) --outer;
  if (product_of(shape, outer, rank) != period || period / run > longest_pattern) return nullptr;
  const Integers groups = period > length ? Integers{period / length} : Integers{};
  const auto table = [&](const Pattern& pattern, auto convert) {
    std::vector<std::int32_t> whole;
    for (std::int64_t element = 0; element < period; element += run)
      whole.push_back((terms.*convert)(pattern.at(element), to.by));
    Integers extents = groups;
    extents.push_back(length / run);
    return b.constant(Constant::from(DType::int32, extents, whole));
  };
  const Shape rows = joined({part_of(shape, 0, outer), to_shape(groups), {length}});
  Attributes fields{term("epsilon", terms.epsilon), term("spread_bits", terms.spread_bits),
                    term("normal_bits", terms.normal_bits), term(terms.result)};
  if (!terms.centres)
    fields.insert(fields.end(), {term("centres", 0), term("input_zero", terms.input_zero)});
  const QuantisedLayerNorm call(fields);
  const Values inputs{b.typed(b.reshape(input, rows), input->quantisation),
                      table(norm->scales, &quantised::normalisation::gain),
                      table(norm->biases, &quantised::normalisation::offset)};
  return b.reshape(b.add_node(call, inputs, to.type(rows)), real->shape);
}

}  // namespace etch::importer
