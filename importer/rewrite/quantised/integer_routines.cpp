// The integer layers that are routines of the library: a product of two computed matrices, and
// linear or cubic Resize.
#include <algorithm>
#include <cmath>

#include "etch/kernels/quantised/matmul.hpp"
#include "etch/kernels/quantised/resize.hpp"
#include "graph/requantisation.hpp"
#include "graph/resample.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

// A view of `stored` keeps its scaling, even where it folds.
Value* reshaped(Builder& b, Value* stored, const Shape& shape) {
  return b.typed(b.reshape(stored, shape), stored->quantisation);
}

template <class Convert>
Value* whole_numbers(Builder& b, const Integers& shape, const std::vector<double>& reals,
                     Convert convert) {
  std::vector<std::int32_t> terms;
  for (const double real : reals) terms.push_back(convert(real));
  return b.constant(Constant::from(DType::int32, shape, terms));
}

struct Taps {
  int axis;
  Value* positions;
  std::vector<double> weights;
};

std::optional<Taps> taps_of(const Value* value) {
  constexpr std::int64_t most_taps = 16;
  const Resample* pass = made_by<Resample>(value);
  if (pass == nullptr || pass->has_one_tap) return std::nullopt;
  const Values& inputs = value->producer->inputs;
  if (!is_constant(inputs[1]) || !is_constant(inputs[2])) return std::nullopt;
  const std::int64_t count = inputs[2]->shape[1].constant();
  const std::vector<double> weights = inputs[2]->constant->doubles();
  double total = 0;
  for (std::int64_t at = 0; at < std::ssize(weights); ++at) {
    total = (at % count == 0 ? 0 : total) + std::abs(weights[at]);
    if (!(total <= quantised::resizing::heaviest) || count > most_taps) return std::nullopt;
  }
  return Taps{pass->axis, inputs[1], weights};
}

}  // namespace

Value* integer_matmul(Builder& b, StoredForms& forms, const Node& node, const Destination& to) {
  const Shape& shape = node.output()->shape;
  Values inputs;
  for (const Value* real : node.inputs) {
    Value* stored = forms.find(real);
    if (stored == nullptr || stored->type != DType::int8) return nullptr;
    inputs.push_back(reshaped(
        b, stored, joined({Shape(shape.size() - stored->shape.size(), 1), stored->shape})));
  }
  const auto terms = quantised::matrix_product_for(scaling_of(inputs[0]), scaling_of(inputs[1]),
                                                   to.by, inputs[0]->shape.back().bound());
  if (to.stored != DType::int8 || !terms.result.is_fine()) return nullptr;
  const QuantisedMatMul call({term("left_zero", terms.left_zero),
                              term("right_zero", terms.right_zero), term("unit", terms.unit),
                              term("multiplier", terms.multiplier), term(terms.result)});
  return b.add_node(call, inputs, to.type(shape));
}

Value* integer_resize(Builder& b, StoredForms& forms, const Node& node, const Destination& to) {
  std::vector<Taps> passes;
  const Value* real = node.output();
  for (; made_by<Resample>(real) != nullptr && !made_by<Resample>(real)->has_one_tap;
       real = real->producer->inputs[0]) {
    const auto taps = taps_of(real);
    if (!taps || passes.size() == 2) return nullptr;
    passes.push_back(*taps);
  }
  std::ranges::sort(passes, {}, &Taps::axis);
  Value* input = forms.find(real);
  if (input == nullptr || (passes.size() == 2 && passes[0].axis == passes[1].axis)) return nullptr;
  const auto terms = input->type == DType::int8
                         ? quantised::resizing_for<std::int8_t>(scaling_of(input), to.by)
                         : quantised::resizing_for<std::int16_t>(scaling_of(input), to.by);

  // The routine takes (batch, height, width, channels).
  const auto place_of = [&](std::int64_t axis) {
    if (std::ranges::count(passes, axis, &Taps::axis) > 0) return 1;
    return axis < passes[0].axis && axis != 1 ? 0 : 2;
  };
  Integers order = sequence(0, input->rank());
  std::ranges::stable_sort(order, {}, place_of);
  Value* ordered = b.typed(b.transpose(input, order), input->quantisation);
  const auto down = static_cast<int>(std::ranges::count(order, 0, place_of));
  const int inner = down + static_cast<int>(passes.size());
  const Extent batch = product_of(ordered->shape, 0, down);
  const Extent width = product_of(ordered->shape, down + 1, inner);
  const Extent channels = product_of(ordered->shape, inner, ordered->rank());
  if (!(width * channels).is_constant() || !terms.result.is_fine()) return nullptr;
  if (passes.size() == 1) passes.push_back({0, b.constant({DType::int32, {1, 1}}), {1}});

  const QuantisedResize call(
      {term("input", terms.input), term("multiplier", terms.multiplier), term(terms.result)});
  const Values inputs{reshaped(b, ordered, {batch, ordered->shape[down], width, channels}),
                      passes[0].positions,
                      whole_numbers(b, passes[0].positions->static_shape(), passes[0].weights,
                                    quantised::resizing::row_weight),
                      passes[1].positions,
                      whole_numbers(b, passes[1].positions->static_shape(), passes[1].weights,
                                    [&](double weight) { return terms.column_weight(weight); })};
  Value* result = b.add_node(call, inputs,
                             to.type({batch, inputs[1]->shape[0], inputs[3]->shape[0], channels}));
  Shape resized;
  for (const std::int64_t axis : order) resized.push_back(node.output()->shape[axis]);
  return b.transpose(b.reshape(result, resized),
                     to_integers(rules::inverse_permutation(to_dims(order))));
}

}  // namespace etch::importer
