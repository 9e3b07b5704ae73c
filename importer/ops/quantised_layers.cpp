// The QOperator form of quantised models. Each operator is written as its QDQ equivalent, so one
// set of rewrites makes integer layers of both forms.
#include <algorithm>

#include "ops/dynamic_quantisation.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

// The scale at `first` and the zero point after it.
StatedQuantisation stated_at(const OnnxNode& node, int first, std::int64_t axis = 1) {
  return {node.input(first), node.optional_input(first + 1), axis};
}

Value* real_input(OnnxNode& node, int index) {
  return dequantise(node.builder, node.input(index), stated_at(node, index + 1));
}

void set_quantised(OnnxNode& node, Value* real, int scale_index, int like = 0) {
  StatedQuantisation by = stated_at(node, scale_index);
  by.scale = node.builder.widened(by.scale);
  node.set_output(
      quantise(node.builder, real, by, (by.zero != nullptr ? by.zero : node.input(like))->type));
}

bool is_fixed(const Value* value) { return value == nullptr || value->constant; }

// Shapes a scale or zero point to broadcast: per row of the left matrix, or per column of the
// right.
Value* along_matrix(Builder& b, Value* terms, const Value* matrix, bool left) {
  if (terms->count() == 1) return b.reshape(terms, {});
  return terms->rank() == 1 && matrix->rank() > 1 && left ? b.unsqueeze(terms, {1}) : terms;
}

Value* centred(Builder& b, Value* stored, Value* zero, std::int64_t axis) {
  if (zero != nullptr && zero->rank() > 1)
    return b.subtract(b.cast(stored, DType::int32), b.cast(zero, DType::int32));
  return dequantise(b, stored, {nullptr, zero, axis});
}

// The correction for a run-time input zero point: zero point * (sum of each filter's weights).
Value* zero_point_correction(Builder& b, Value* input_zero, Value* weights, Value* zero,
                             const Integers& summed) {
  Value* wide = b.cast(weights, DType::int32);
  if (zero != nullptr) wide = b.subtract(wide, b.cast(zero, DType::int32));
  return b.multiply(b.reduce(Reduction::sum, wide, summed),
                    b.cast(b.reshape(input_zero, {}), DType::int32));
}

Value* integer_matmul(Builder& b, Value* left, Value* left_zero, Value* right, Value* right_zero) {
  Value* weights = centred(b, right, right_zero, -1);
  if (is_fixed(left_zero) || left_zero->count() != 1 || !right->constant || right->rank() != 2) {
    return b.matmul(centred(b, left, left_zero, -2), weights);
  }
  return b.subtract(b.matmul(centred(b, left, nullptr, 0), weights),
                    b.squeeze(zero_point_correction(b, left_zero, right, right_zero, {0}), {0}));
}

Value* integer_conv(OnnxNode& node, Value* x, Value* x_zero, Value* w, Value* w_zero) {
  Builder& b = node.builder;
  if (x_zero != nullptr && x_zero->count() != 1)
    refuse("the input's zero point is {}, and must be one value", x_zero->text());
  rules::window window = read_window(node, x, w);
  Value* weights = centred(b, w, w_zero, 0);
  const std::int64_t groups = node.integer("group", 1);
  if (is_fixed(x_zero) || !w->constant || !x->is_static())
    return b.conv(centred(b, x, x_zero, 0), weights, window, groups);
  for (int axis = 0; axis < window.rank; ++axis) {
    rules::window_axis& along = window.axis[axis];
    x = b.pad(x, axis + 2, std::exchange(along.before, 0), std::exchange(along.after, 0), x_zero);
  }
  Value* sums = b.conv(centred(b, x, nullptr, 0), weights, window, groups);
  if (w_zero != nullptr)
    w_zero = b.reshape(w_zero, joined({{w_zero->count()}, Shape(w->rank() - 1, 1)}));
  return b.subtract(
      sums,
      per_channel(b, zero_point_correction(b, x_zero, w, w_zero, sequence(1, w->rank())), sums));
}

// Whether all inputs but the first are constants, which an integer layer needs.
bool has_fixed_terms(const OnnxNode& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_fixed);
}

Value* product_of_scales(Builder& b, Value* left, Value* right) {
  return b.multiply(b.widened(left), b.widened(right));
}

void qlinear_conv(OnnxNode& node) {
  Builder& b = node.builder;
  const int channels = node.flag("channels_last") ? -1 : 1;
  Value* x = b.move_axis(node.input(0), channels, 1);
  Value* w = node.input(3);
  const bool fixed = has_fixed_terms(node);
  Value* result = nullptr;
  if (fixed) {
    result = b.conv(dequantise(b, x, stated_at(node, 1)), dequantise(b, w, stated_at(node, 4, 0)),
                    read_window(node, x, w), node.integer("group", 1));
  } else {
    result = b.cast(integer_conv(node, x, node.input(2), w, node.input(5)), DType::float32);
  }
  Value* unit = product_of_scales(b, b.reshape(node.input(1), {}), node.input(4));
  unit = unit->count() == 1 ? b.reshape(unit, {}) : per_channel(b, unit, result);
  if (!fixed) result = b.multiply(result, unit);
  if (Value* bias = node.optional_input(8)) {
    result = b.add(result, b.multiply(per_channel(b, b.cast(bias, DType::float32), result), unit));
  }
  set_quantised(node, result, 6);
  node.set_output(b.move_axis(node.outputs().front(), 1, channels));
}

void qlinear_matmul(OnnxNode& node) {
  Builder& b = node.builder;
  Value* left = node.input(0);
  Value* right = node.input(3);
  if (has_fixed_terms(node) && node.input(1)->count() == 1 && node.input(4)->rank() < 2) {
    return set_quantised(
        node, b.matmul(real_input(node, 0), dequantise(b, right, stated_at(node, 4, -1))), 6);
  }
  set_quantised(node, scaled_product(b, left, stated_at(node, 1), right, stated_at(node, 4)), 6);
}

void qgemm(OnnxNode& node) {
  Builder& b = node.builder;
  const auto matrix = [&](int index, bool transposed) {
    Value* stored = node.input(index);
    if (stored->rank() != 2) refuse("input {} needs rank 2, but has {}", index, stored->rank());
    return dequantise(b, transposed ? b.transpose(stored, {1, 0}) : stored,
                      stated_at(node, index + 1));
  };
  Value* left = matrix(0, node.flag("transA"));
  Value* result = b.matmul(left, matrix(3, node.flag("transB")));
  if (Value* bias = node.optional_input(6)) {
    result = b.add(result, b.multiply(b.cast(bias, DType::float32),
                                      product_of_scales(b, node.input(1), node.input(4))));
  }
  result = b.multiply(result, node.real("alpha", 1));
  if (node.optional_input(7) == nullptr) return node.set_output(result);
  set_quantised(node, result, 7);
}

auto binary(Fn function) {
  return [function](OnnxNode& node) {
    Value* left = real_input(node, 0);
    set_quantised(node, node.builder.map(function, {left, real_input(node, 3)}), 6);
  };
}

// An operator whose inputs are one quantised tensor and the output's scale and zero point.
auto unary(std::function<Value*(OnnxNode&, Value*)> apply) {
  return [apply = std::move(apply)](OnnxNode& node) {
    set_quantised(node, apply(node, real_input(node, 0)), 3);
  };
}

Value* global_average(OnnxNode& node, Value* x) {
  const int last = node.flag("channels_last") ? 1 : 0;
  return node.builder.reduce(Reduction::mean, x, sequence(2 - last, x->rank() - last));
}

Value* average(OnnxNode& node, Value* x) {
  Builder& b = node.builder;
  const int channels = node.flag("channels_last") ? -1 : 1;
  const auto kind =
      node.flag("count_include_pad") ? Pool::Kind::average_with_padding : Pool::Kind::average;
  x = b.move_axis(x, channels, 1);
  return b.move_axis(b.pool(x, kind, read_window(node, x)), 1, channels);
}

Value* softmax(OnnxNode& node, Value* x) {
  const int axis = checked_axis(node.integer("axis", -1), x->rank());
  return node.builder.softmax(x, sequence(axis, node.integer("opset") < 13 ? x->rank() : axis + 1));
}

void concat(OnnxNode& node) {
  const auto count = static_cast<int>(node.inputs().size());
  if (count < 5 || count % 3 != 2)
    refuse("the inputs are a scale, a zero point, and three for each part, but there are {}",
           count);
  Values parts;
  for (int index = 2; index < count; index += 3) parts.push_back(real_input(node, index));
  set_quantised(node, node.builder.concat(parts, node.integer("axis")), 0, 2);
}

void where(OnnxNode& node) {
  Value* yes = real_input(node, 1);
  set_quantised(node, node.builder.where(node.input(0), yes, real_input(node, 4)), 7, 1);
}

Value* mean(OnnxNode& node, Value* x) {
  Integers axes = node.integers("axes", Integers{});
  if (axes.empty()) axes = sequence(0, x->rank());
  Value* result = node.builder.reduce(Reduction::mean, x, axes);
  return node.flag("keepdims", true) ? result : node.builder.squeeze(result, axes);
}

const Family family("Quantised layers",
                    {
                        {"ConvInteger",
                         [](OnnxNode& node) {
                           node.set_output(integer_conv(node, node.input(0), node.optional_input(2),
                                                        node.input(1), node.optional_input(3)));
                         }},
                        {"MatMulInteger",
                         [](OnnxNode& node) {
                           node.set_output(integer_matmul(node.builder, node.input(0),
                                                          node.optional_input(2), node.input(1),
                                                          node.optional_input(3)));
                         }},
                        {"QLinearConv", qlinear_conv},
                        {"QLinearMatMul", qlinear_matmul},
                        {"com.microsoft.QGemm", qgemm},
                        {"com.microsoft.QLinearAdd", binary(Fn::add)},
                        {"com.microsoft.QLinearAveragePool", unary(average)},
                        {"com.microsoft.QLinearConcat", concat},
                        {"com.microsoft.QLinearConv", qlinear_conv},
                        {"com.microsoft.QLinearGlobalAveragePool", unary(global_average)},
                        {"com.microsoft.QLinearLeakyRelu", unary([](OnnxNode& node, Value* x) {
                           return node.builder.map(Fn::leaky_relu, {x, node.real("alpha", 0.01F)});
                         })},
                        {"com.microsoft.QLinearMul", binary(Fn::multiply)},
                        {"com.microsoft.QLinearReduceMean", unary(mean)},
                        {"com.microsoft.QLinearSigmoid", unary([](OnnxNode& node, Value* x) {
                           return node.builder.map(Fn::sigmoid, {x});
                         })},
                        {"com.microsoft.QLinearSoftmax", unary(softmax)},
                        {"com.microsoft.QLinearWhere", where},
                    });

}  // namespace

Value* scaled_product(Builder& b, Value* left, const StatedQuantisation& left_by, Value* right,
                      const StatedQuantisation& right_by) {
  Value* sums = integer_matmul(b, left, left_by.zero, right, right_by.zero);
  Value* unit = product_of_scales(b, along_matrix(b, left_by.scale, left, true),
                                  along_matrix(b, right_by.scale, right, false));
  return b.multiply(b.cast(sums, DType::float32), unit);
}

}  // namespace etch::importer
