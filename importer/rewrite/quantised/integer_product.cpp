// Recognises a convolution or a matrix product of quantised operands.
#include <algorithm>
#include <cmath>

#include "graph/views.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

// Constant weights, and their scalings along `axis`.
struct Weights {
  Value* bytes = nullptr;
  std::vector<scaling> by;
  int axis = 0;
};

Weights weights_of(Builder& b, const Value* real) {
  const Node* node = real->producer;
  if (node == nullptr) return {};
  if (const Dequantise* step = node->as<Dequantise>()) {
    return is_constant(node->inputs[0]) ? Weights{node->inputs[0], step->from, step->axis}
                                        : Weights{};
  }
  Weights weights = node->as<View>() != nullptr ? weights_of(b, node->inputs[0]) : Weights{};
  if (weights.bytes == nullptr) return {};
  if (weights.by.size() > 1) {
    const Rearrange* rearrange = node->as<Rearrange>();
    if (rearrange == nullptr) return {};
    weights.axis = static_cast<int>(std::ranges::find(rearrange->sources, weights.axis) -
                                    rearrange->sources.begin());
  }
  weights.bytes = replay(b, *node, {weights.bytes});
  return is_constant(weights.bytes) ? weights : Weights{};
}

// real = product * factors + offsets, with one of each per filter, or one for all.
struct Affine {
  const Node* product = nullptr;
  int axis = 0;  // of the filters
  std::vector<double> factors;
  std::vector<double> offsets;
};

Affine affine_form(const Value* real, int depth = 0) {
  if (depth == longest_search) return {};
  if (made_by<Conv>(real) != nullptr || made_by<MatMul>(real) != nullptr) {
    if (!real->is_static()) return {};
    const int axis = made_by<Conv>(real) != nullptr ? 1 : real->rank() - 1;
    return {real->producer, axis, {1}, {0}};
  }
  const Node* scales = mapped_by(real, "multiply");
  const auto [terms, rest] =
      split_operands(scales != nullptr ? scales : mapped_by(real, "add"), is_constant);
  if (terms == nullptr || rest->sole_user() == nullptr || rest->shape != real->shape) return {};
  Affine form = affine_form(rest, depth + 1);
  const int own_axis = form.axis - (real->rank() - terms->rank());
  if (form.product == nullptr || terms->count() != (own_axis < 0 ? 1 : terms->shape[own_axis]))
    return {};
  const std::vector<double> numbers = terms->constant->doubles();
  if (numbers.empty()) return {};
  if (numbers.size() > form.factors.size()) {
    form.factors.assign(numbers.size(), double{form.factors.front()});
    form.offsets.assign(numbers.size(), double{form.offsets.front()});
  }
  for (std::size_t filter = 0; filter < form.factors.size(); ++filter) {
    const double number = numbers[filter % numbers.size()];
    if (scales != nullptr) form.factors[filter] *= number;
    form.offsets[filter] =
        scales != nullptr ? form.offsets[filter] * number : form.offsets[filter] + number;
  }
  return form;
}

// None if the factor is not positive, or if the offset is no whole number of the sum's units and
// those are coarse enough for that to show.
std::optional<kernels::int8::filter_terms> terms_for(double unit, double offset, scaling output,
                                                     std::int32_t zero) {
  constexpr double largest_bias = 0x1p52;
  constexpr double unnoticed_steps = 0.125;
  const double factor = unit / output.scale;
  const double bias = offset / unit;
  if (!std::isnormal(factor) || factor < 0 || !(std::abs(bias) < largest_bias) ||
      std::abs(bias - std::round(bias)) * factor > unnoticed_steps) {
    return std::nullopt;
  }
  return kernels::int8::filter_terms{factor, std::llround(bias), zero};
}

}  // namespace

Value* integer_product(Builder& b, StoredForms& forms, const Value* real,
                       const std::optional<Destination>& destination) {
  const Affine form = affine_form(real);
  if (form.product == nullptr || (!destination && form.product != real->producer)) return nullptr;
  const Conv* conv = form.product->as<Conv>();
  const Value* image = form.product->inputs[0];
  Weights weights = weights_of(b, form.product->inputs[1]);
  if (weights.bytes == nullptr || real->count() == 0 || !image->is_static() ||
      image->count() == 0 ||
      (conv != nullptr ? conv->window.rank > 2 : weights.bytes->rank() != 2) ||
      (weights.by.size() > 1 && weights.axis != (conv != nullptr ? 0 : 1))) {
    return nullptr;
  }
  const Stored input = forms.find(image);
  if (!input) return nullptr;

  const Constant& stated = *weights.bytes->constant;
  b.charge(stated.count());
  IntegerLayer layer{weights.bytes->name,
                     {},
                     1,
                     conv != nullptr ? stated : stated.transposed({2, {1, 0}}),
                     {},
                     input.by.zero,
                     {},
                     !destination};
  if (conv != nullptr) {
    layer.window = conv->window;
    layer.groups = conv->groups;
  }
  if (destination) layer.stage = {destination->by.zero, destination->limits};
  std::vector<double> units;
  for (std::int64_t filter = 0; filter < layer.weights.shape().front(); ++filter) {
    const std::size_t at = filter % form.factors.size();
    const scaling own = weights.by[filter % weights.by.size()];
    units.push_back(double{input.by.scale} * own.scale * form.factors[at]);
    const auto terms = destination
                           ? terms_for(units.back(), form.offsets[at], destination->by, own.zero)
                           : kernels::int8::filter_terms{1, 0, own.zero};
    if (!terms) return nullptr;
    layer.terms.push_back(*terms);
  }
  if (!layer.pack(layer.bank(quantised::packing::portable, false)).outcome.fits) return nullptr;

  TensorType result{destination ? DType::int8 : DType::int32, real->shape};
  Value* bytes = input.bytes;
  if (conv == nullptr) {
    const Extent rows = product_of(image->shape, 0, image->rank() - 1);
    bytes = b.reshape(bytes, {rows, image->shape.back()});
    result.shape = {rows, real->shape.back()};
  }
  Value* output =
      b.reshape(b.add_node(IntegerConv(std::move(layer)), {bytes}, result), real->shape);
  if (destination || real->type == DType::int32) return output;
  Integers along_filters(real->rank() - form.axis, 1);
  if (weights.by.size() > 1) along_filters.front() = std::ssize(units);
  return b.multiply(b.cast(output, real->type),
                    b.constant(Constant::from(real->type, along_filters, units)));
}

}  // namespace etch::importer
