// Recognises a convolution or a matrix product of quantised operands.
#include <algorithm>
#include <cmath>

#include "graph/routines.hpp"
#include "graph/views.hpp"
#include "rewrite/quantised/integer_layer.hpp"

namespace etch::importer {

namespace {

// The quantised constant that `real` is a view of, as that view; null if there is none.
Value* weights_of(Builder& b, const Value* real) {
  const Node* node = real->producer;
  if (node == nullptr) return nullptr;
  if (node->as<Dequantise>() != nullptr)
    return is_constant(node->inputs[0]) ? node->inputs[0] : nullptr;
  const bool passes = node->as<View>() != nullptr || changes_precision(*node);
  Value* bytes = passes ? weights_of(b, node->inputs[0]) : nullptr;
  if (bytes == nullptr) return nullptr;
  if (changes_precision(*node)) return survives_float16(*bytes) ? bytes : nullptr;
  auto by = std::make_shared<Quantisation>(*bytes->quantisation);
  if (!by->is_per_tensor()) {
    const Rearrange* rearrange = node->as<Rearrange>();
    if (rearrange == nullptr) return nullptr;
    by->axis = static_cast<int>(std::ranges::find(rearrange->sources, by->axis) -
                                rearrange->sources.begin());
  }
  bytes = replay(b, *node, {bytes});
  return is_constant(bytes) ? b.typed(bytes, by) : nullptr;
}

// Finds filters that are gathered or sliced from one quantised constant, as the phases of a
// transposed convolution are. It tracks the index of each byte's scale through the same nodes.
class SelectedFilters {
 public:
  explicit SelectedFilters(Builder& b) : b_(b) {}

  Value* of(const Value* real) {
    const ScratchConstants scratch(b_);
    const auto [bytes, indices] = select(real, 0);
    if (bytes == nullptr || bytes->count() == 0) return nullptr;
    const Integers which = indices->constant->integers();
    const std::size_t depth = which.size() / bytes->shape[0].constant();
    auto by = std::make_shared<Quantisation>();
    by->bits = source_->quantisation->bits;
    for (std::size_t at = 0; at < which.size(); ++at) {
      if (which[at] != which[at - at % depth]) return nullptr;
      if (at % depth != 0) continue;
      by->scales.push_back(source_->quantisation->scales[which[at]]);
      by->zero_points.push_back(source_->quantisation->zero_points[which[at]]);
    }
    Value* filters = b_.typed(bytes, by);
    filters->name = source_->name;
    return filters;
  }

 private:
  using Selection = std::pair<Value*, Value*>;

  Selection whole(Value* stored) {
    if (!is_constant(stored) || (source_ != nullptr && source_ != stored)) return {};
    source_ = stored;
    const Quantisation& by = *stored->quantisation;
    if (by.block != 0) return {};
    const std::int64_t run = by.is_per_tensor() ? 1 : stored->constant->strides()[by.axis];
    Integers indices = sequence(0, stored->constant->count());
    for (std::int64_t& index : indices) index = index / run % std::ssize(by.scales);
    return {stored, b_.constant(Constant::from(DType::int32, stored->static_shape(), indices))};
  }

  Value* moved(const Node& node, Values inputs) {
    if (!picks(node)) return replay(b_, node, inputs);
    const int axis = node.as<Picking>()->axis;
    return b_.reshape(b_.gather(inputs[0], node.inputs[1], axis), node.output()->shape);
  }

  Selection select(const Value* real, int depth) {
    const Node* node = real->producer;
    if (node == nullptr || depth == longest_search) return {};
    if (const auto known = done_.find(real); known != done_.end()) return known->second;
    if (node->as<Dequantise>() != nullptr) return done_[real] = whole(node->inputs[0]);
    if (changes_precision(*node)) {
      const Selection same = select(node->inputs[0], depth + 1);
      return same.first != nullptr && survives_float16(*source_) ? same : Selection{};
    }
    if (picks(*node) ? !is_constant(node->inputs[1]) : !only_selects(*node)) return {};
    Values bytes;
    Values indices;
    for (const Value* input :
         std::span(node->inputs).first(picks(*node) ? 1 : node->inputs.size())) {
      std::tie(bytes.emplace_back(), indices.emplace_back()) = select(input, depth + 1);
      if (bytes.back() == nullptr) return {};
    }
    const Selection result{moved(*node, bytes), moved(*node, indices)};
    return done_[real] =
               is_constant(result.first) && is_constant(result.second) ? result : Selection{};
  }

  Builder& b_;
  const Value* source_ = nullptr;
  std::map<const Value*, Selection> done_;
};

// real = product * factors + offsets, with one of each per filter, or one for all.
struct Affine {
  const Node* product = nullptr;
  int axis = 0;  // of the filters
  std::vector<double> factors;
  std::vector<double> offsets;
};

Affine affine_form(const Value* real, bool through_halves, int depth = 0) {
  if (depth == longest_search || real->producer == nullptr) return {};
  if (through_halves && changes_precision(*real->producer)) {
    const Value* operand = real->producer->inputs[0];
    return operand->sole_user() != nullptr ? affine_form(operand, true, depth + 1) : Affine{};
  }
  if (made_by<Conv>(real) != nullptr || made_by<MatMul>(real) != nullptr) {
    const int axis = made_by<Conv>(real) != nullptr ? 1 : real->rank() - 1;
    return {real->producer, axis, {1}, {0}};
  }
  const Node* scales = mapped_by(real, Fn::multiply);
  const auto [operand, rest] =
      split_operands(scales != nullptr ? scales : mapped_by(real, Fn::add), is_constant);
  if (operand == nullptr || rest->sole_user() == nullptr || rest->shape != real->shape) return {};
  Affine form = affine_form(rest, through_halves, depth + 1);
  const int own_axis = form.axis - (real->rank() - operand->rank());
  if (form.product == nullptr || operand->count() != (own_axis < 0 ? 1 : operand->shape[own_axis]))
    return {};
  const std::vector<double> numbers = operand->constant->doubles();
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

// The bias, in units of the accumulator. Empty if the scale is not positive, or if rounding the
// bias would change the output by more than 1/8 of a step.
std::optional<std::int64_t> bias_for(double unit, double offset, scaling output) {
  constexpr double largest_bias = 0x1p52;
  constexpr double unnoticed_steps = 0.125;
  const double factor = unit / output.scale;
  const double bias = offset / unit;
  if (!std::isnormal(factor) || factor < 0 || !(std::abs(bias) < largest_bias) ||
      std::abs(bias - std::round(bias)) * factor > unnoticed_steps) {
    return std::nullopt;
  }
  return std::llround(bias);
}

// An int16 quantisation that holds every value of this int8 one exactly.
Destination in_16_bits(scaling of_bytes) { return {DType::int16, {of_bytes.scale / 128, 0}}; }

// Subtracts the zero points from the weights. Returns false if one then overflows int16.
bool take_out_zero_points(IntegerLayer& layer) {
  Integers weights = layer.weights.integers();
  const std::size_t depth = weights.size() / layer.zero_points.size();
  for (std::size_t at = 0; at < weights.size(); ++at) weights[at] -= layer.zero_points[at / depth];
  std::ranges::fill(layer.zero_points, 0);
  layer.weights = Constant::from(DType::int16, layer.weights.shape(), weights);
  return layer.weights.integers() == weights;
}

}  // namespace

Value* integer_product(Builder& b, StoredForms& forms, const Value* real,
                       const std::optional<Destination>& destination) {
  const Affine form = affine_form(real, destination && survives_float16(destination->type({})));
  if (form.product == nullptr || (!destination && form.product != real->producer)) return nullptr;
  const Conv* conv = form.product->as<Conv>();
  const Value* image = form.product->inputs[0];
  const Value* weights = weights_of(b, form.product->inputs[1]);
  if (weights == nullptr && conv != nullptr)
    weights = SelectedFilters(b).of(form.product->inputs[1]);
  if (weights == nullptr || real->count().bound() == 0 || image->count().bound() == 0 ||
      (conv == nullptr && (weights->rank() != 2 || image->shape.back() != weights->shape[0])))
    return nullptr;
  const Quantisation& by = *weights->quantisation;
  if (!by.is_per_tensor() && by.axis != (conv != nullptr ? 0 : 1)) return nullptr;
  Value* bytes = forms.find(image);
  if (bytes == nullptr) return nullptr;
  // With int16 inputs or weights a layer takes and gives int16, so lookup tables convert any int8.
  const bool is_wide = bytes->type == DType::int16 || weights->type == DType::int16;
  if (is_wide && destination && destination->stored == DType::int8) {
    Value* fine = integer_product(b, forms, real, in_16_bits(destination->by));
    if (fine == nullptr) return nullptr;
    Value* result = b.add_node(Dequantise{}, {fine}, {DType::float32, real->shape});
    return as_lookup_table(b, forms, result, *destination, 1);
  }
  if (is_wide && bytes->type == DType::int8)
    bytes = as_lookup_table(b, forms, image, in_16_bits(scaling_of(bytes)), 1);
  // Only int8 products are sure to fit a 32-bit result.
  if (bytes == nullptr || bytes->type != (destination ? destination->stored : DType::int8))
    return nullptr;

  const Constant& stated = *weights->constant;
  b.charge(stated.count());
  IntegerLayer layer{conv != nullptr ? *conv : Conv({}, 1),
                     weights->name,
                     conv != nullptr ? stated : stated.transposed({2, {1, 0}}),
                     {},
                     {},
                     {},
                     scaling_of(bytes),
                     {},
                     bytes->type,
                     by.bits};
  if (destination) {
    layer.output = destination->by;
    layer.conv.limits = destination->limits;
  }
  std::vector<double> units;
  for (std::int64_t filter = 0; filter < layer.weights.shape().front(); ++filter) {
    const std::size_t at = filter % form.factors.size();
    layer.scales.push_back(by.scales[filter % by.scales.size()] * form.factors[at]);
    layer.zero_points.push_back(by.zero_points[filter % by.scales.size()]);
    units.push_back(double{layer.input.scale} * layer.scales.back());
    const auto bias = destination ? bias_for(units.back(), form.offsets[at], destination->by) : 0;
    if (!bias) return nullptr;
    layer.bias.push_back(*bias);
  }
  if (weights->type == DType::int16 && !take_out_zero_points(layer)) return nullptr;
  if (!layer.fits()) return nullptr;

  TensorType result =
      destination ? destination->type(real->shape) : TensorType{DType::int32, real->shape};
  if (conv == nullptr) {
    const Extent rows = product_of(image->shape, 0, image->rank() - 1);
    bytes = b.typed(b.reshape(bytes, {rows, image->shape.back()}), bytes->quantisation);
    result.shape = {rows, real->shape.back()};
  }
  Value* output = b.add_node(layer.conv, layer.operands(b, bytes), result);
  if (destination || real->type == DType::int32) return b.reshape(output, real->shape);
  // The reshape comes last, so that the scaling can be the layer's epilogue.
  Integers along_filters(output->rank() - 1, 1);
  if (!by.is_per_tensor()) along_filters.front() = std::ssize(units);
  Value* scaled = b.multiply(b.cast(output, DType::float32),
                             b.constant(Constant::from(DType::float32, along_filters, units)));
  return b.reshape(b.cast(scaled, real->type), real->shape);
}

}  // namespace etch::importer
