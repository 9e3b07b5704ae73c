// The Builder's reductions, matrix products, convolutions and poolings. 16-bit floats are computed
// in float, and rounded once at the end.
#include <algorithm>

#include "base/limits.hpp"
#include "lower/builder.hpp"

namespace etch::importer {

namespace {

Fn combiner_of(Reduction kind) {
  if (kind == Reduction::sum) return Fn::add;
  if (kind == Reduction::product) return Fn::multiply;
  return kind == Reduction::max ? Fn::max : Fn::min;
}

// Adds a window layer. Over a bounded axis, the output's extent may simplify to the constant 1,
// while the library still gives it a bounded type. The two have to agree, so such an axis gets a
// symbol that equals 1, and is then sliced back to a static extent.
template <class Kind>
Value* add_window(Builder& b, Kind operation, const Values& inputs, TensorType result) {
  Integers single;
  for (int axis = 2; axis < result.rank(); ++axis) {
    if (result.shape[axis] != 1 || inputs[0]->shape[axis].is_constant()) continue;
    const auto one = b.new_symbol("one", {1, 1});
    b.set_size(one, 1);
    result.shape[axis] = Extent(one);
    single.push_back(axis);
  }
  Value* value = b.add_node(std::move(operation), inputs, result);
  for (const std::int64_t axis : single) value = b.slice(value, axis, 0, 1);
  return value;
}

}  // namespace

Value* Builder::reduce(Reduction kind, Value* value, const Integers& axes) {
  const axis_set set = checked_axes(axes, value->rank());
  const bool finds_position = kind >= Reduction::argmax;
  TensorType result{finds_position ? DType::int64 : value->type, value->shape};
  Extent reduced = 1;
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (contains(set, axis)) reduced = reduced * std::exchange(result.shape[axis], 1);
  }
  if (finds_position) {
    require_at_most(1, reduced, "an empty axis has no largest or smallest element");
    return reduced == 1 ? filled(DType::int64, 0, result.shape)
                        : add_node(Reduce(kind, set), {value}, result);
  }
  if (reduced == 1) return value;
  if (is_half_precision(value->type)) return cast(reduce(kind, widened(value), axes), value->type);
  if (kind == Reduction::mean && is_integral(value->type) && size_of(value->type) < 8) {
    return cast(reduce(kind, cast(value, DType::int64), axes), value->type);
  }

  if ((value->constant || value->sizes) && reduced != 0) {
    if (kind == Reduction::mean)
      return divide(reduce(Reduction::sum, value, axes), static_cast<double>(reduced.constant()));
    // Fold by combining the two halves of an axis repeatedly, which needs only element-wise
    // folding.
    for (const std::int64_t axis : axes) {
      for (std::int64_t count = 0;
           (count = value->shape[checked_axis(axis, value->rank())].constant()) > 1;) {
        const std::int64_t half = count / 2;
        Value* combined =
            map(combiner_of(kind), {slice(value, axis, 0, half), slice(value, axis, half, half)});
        value = concat({combined, slice(value, axis, 2 * half, count % 2)}, axis);
      }
    }
    return value;
  }
  return add_node(Reduce(kind, set), {value}, result);
}

Value* Builder::softmax(Value* value, const Integers& axes, bool logarithm) {
  if (axes.empty()) refuse("there is no axis to normalise over");
  Value* wide = widened(value);
  return cast(add_node(Softmax(checked_axes(axes, value->rank()), logarithm), {wide}, *wide),
              value->type);
}

Value* Builder::layer_norm(Value* value, const Integers& axes, Value* scale, Value* bias,
                           float epsilon) {
  if (axes.empty()) refuse("there is no axis to normalise over");
  Values inputs{widened(value)};
  for (Value* factor : {scale, bias}) {
    if (factor == nullptr) factor = scalar(value->type, inputs.size() == 1 ? 1 : 0);
    factor = cast(factor, inputs[0]->type);
    // Expand in any case, since that checks the shape. Its result is needed only for a bounded one.
    Value* stretched = expand(factor, value->shape);
    inputs.push_back(factor->is_static() ? factor : stretched);
  }
  return cast(add_node(LayerNorm(checked_axes(axes, value->rank()), epsilon), inputs, *inputs[0]),
              value->type);
}

Value* Builder::matmul(Value* left, Value* right) {
  if (left->rank() == 0 || right->rank() == 0)
    refuse("a matrix product needs operands with at least one axis");
  if (left->type != right->type)
    refuse("the operands are {} and {}: one needs a Cast", left->type, right->type);
  if (right->rank() == 1) return squeeze(matmul(left, unsqueeze(right, {1})), {-1});
  if (left->rank() == 1) return squeeze(matmul(unsqueeze(left, {0}), right), {-2});
  if (is_half_precision(left->type)) return cast(matmul(widened(left), widened(right)), left->type);

  const Extent& depth = right->shape[right->rank() - 2];
  require_equal(left->shape.back(), depth,
                fmt::format("the left matrix has {} columns, but the right one has {} rows",
                            left->shape.back(), depth));
  const Shape batches = broadcast_shape(part_of(left->shape, 0, left->rank() - 2),
                                        part_of(right->shape, 0, right->rank() - 2));
  const TensorType result{left->type,
                          joined({batches, {left->shape[left->rank() - 2], right->shape.back()}})};
  if (right->rank() > 2 && product_of(right->shape, 0, right->rank() - 2) == 1) {
    // Drop the right operand's unit batch axes, so that it can be packed as one matrix.
    left = unsqueeze(left, sequence(0, result.rank() - left->rank()));
    right = squeeze(right, sequence(0, right->rank() - 2));
  }
  return add_node(MatMul{}, {left, right}, result);
}

Shape Builder::slide(const Value* image, const rules::window& window) {
  if (image->rank() != window.rank + 2) {
    refuse("a window over {} axes needs an input of rank {}, not {}", window.rank, window.rank + 2,
           image->rank());
  }
  Shape shape = image->shape;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    const auto [least, most] =
        std::minmax({along.size, along.stride, along.dilation, along.before + 1, along.after + 1});
    if (least < 1 || most > limits::elements) {
      refuse(
          "on spatial axis {}, the window ({}), stride ({}) and dilation ({}) must be positive, "
          "and "
          "the pads ({}, {}) not negative",
          axis, along.size, along.stride, along.dilation, along.before, along.after);
    }
    if (window.padding == rules::auto_pad::none && !window.ceil_mode) {
      const Extent padded = shape[axis + 2] + (along.before + along.after);
      require_at_most(
          along.span(), padded,
          fmt::format("on spatial axis {}, the window spans {} but the padded input has only {}",
                      axis, along.span(), padded));
    }
    shape[axis + 2] = rules::window_count(shape[axis + 2], window, axis);
  }
  return shape;
}

Value* Builder::conv(Value* image, Value* filters, rules::window window, std::int64_t groups) {
  if (image->type != filters->type)
    refuse("the input is {} and the weights {}: one needs a Cast", image->type, filters->type);
  if (is_half_precision(image->type))
    return cast(conv(widened(image), widened(filters), window, groups), image->type);
  const Integers sizes = filters->static_shape();
  if (filters->rank() != window.rank + 2)
    refuse("the weights have rank {}, and need {}", filters->rank(), window.rank + 2);
  for (int axis = 0; axis < window.rank; ++axis) window.axis[axis].size = sizes[axis + 2];
  TensorType result{image->type, slide(image, window)};
  if (groups < 1 || groups > limits::elements || sizes[0] % groups != 0)
    refuse("{} filters do not divide into {} groups", sizes[0], groups);
  require_equal(
      image->shape[1], sizes[1] * groups,
      fmt::format("the input has {} channels, but the weights take {} in each of {} group(s)",
                  image->shape[1], sizes[1], groups));
  Shape fixed_channels = image->shape;
  fixed_channels[1] = sizes[1] * groups;
  result.shape[1] = sizes[0];
  return add_window(*this, Conv(window, groups), {reshape(image, fixed_channels), filters}, result);
}

Value* Builder::pool(Value* image, Pool::Kind kind, const rules::window& window) {
  if (is_half_precision(image->type)) return cast(pool(widened(image), kind, window), image->type);
  const TensorType result{image->type, slide(image, window)};
  if (covers(window, image->shape)) {
    return reduce(kind == Pool::Kind::max   ? Reduction::max
                  : kind == Pool::Kind::sum ? Reduction::sum
                                            : Reduction::mean,
                  image, sequence(2, image->rank()));
  }
  return add_window(*this, Pool(kind, window), {image}, result);
}

}  // namespace etch::importer
