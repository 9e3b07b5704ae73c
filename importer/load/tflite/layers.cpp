// Translates TensorFlow Lite's convolutions, pooling, matrix products and resizing.
#include <algorithm>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

// The options of every operator that slides a window start alike.
enum WindowField { is_unpadded, stride_across, stride_down };

// A pair of options, which the file has with the width first.
Integers height_and_width(const Operation& op, int field, int fallback = 0) {
  return {op.options.integer(field + 1, fallback), op.options.integer(field, fallback)};
}

source::Attributes window_of(const Operation& op) {
  return {{"auto_pad", op.options.flag(is_unpadded) ? "VALID" : "SAME_UPPER"},
          {"strides", height_and_width(op, stride_across)}};
}

// `order` takes the axes of the weights to (filters, channels, height, width). The two dilations
// follow the activation in the options.
void convolve(Operation& op, const Integers& order, std::int64_t groups, int activation) {
  source::Attributes window = window_of(op);
  window["dilations"] = height_and_width(op, activation + 1, 1);
  window["group"] = groups;
  const Names operands{op.real(0), op.w.transpose(op.weights(1), order),
                       op.bias(2, op.input(0), op.input(1))};
  op.set_real(op.activated(op.w.add("Conv", operands, window), activation));
}

// Its weights are (filters, height, width, channels of a group).
void convolution(Operation& op) {
  const Tensor& image = op.input(0);
  const std::int64_t depth = std::max<std::int64_t>(op.input(1).extent(3), 1);
  const bool is_stated = image.rank() == 4 && !image.is_open(3);
  convolve(op, {0, 3, 1, 2}, is_stated ? image.extent(3) / depth : 1, 3);
}

// Its weights are (1, height, width, filters). Some converters get the multiplier wrong, so the
// runtimes go by the shapes.
void depthwise_convolution(Operation& op) {
  const Tensor& image = op.input(0);
  const bool is_stated = image.rank() == 4 && !image.is_open(3);
  convolve(op, {3, 0, 1, 2},
           is_stated ? image.extent(3) : op.input(1).extent(3) / std::max(op.options.integer(3), 1),
           4);
}

// Its inputs are the result's shape, weights of (filters, height, width, channels), the image and
// a bias. The padding is that of the convolution which would take the result back to the image.
void transposed_convolution(Operation& op) {
  Writer& w = op.w;
  const Tensor& image = op.input(2);
  const Tensor& result = op.output();
  const Integers strides = height_and_width(op, stride_across);
  const Integers stated = op.input(0).data ? op.integers(0) : result.shape;
  Integers pads(4);
  Integers extra(2);
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t stride = strides[axis];
    const std::int64_t window = op.input(1).extent(axis + 1);
    if (stride < 1) refuse("the strides are {}", strides);
    // With dynamic sizes, work the padding out for an input of size 1. It is the same for any size.
    const bool is_fixed = image.rank() == 4 && !image.is_open(axis + 1) && stated.size() == 4 &&
                          (op.input(0).data || !result.is_open(axis + 1));
    const std::int64_t full = is_fixed ? (image.extent(axis + 1) - 1) * stride + window : window;
    const bool is_padded = !op.options.flag(is_unpadded);
    const std::int64_t wanted = is_fixed    ? stated[axis + 1]
                                : is_padded ? stride
                                            : std::max(window, stride);
    const std::int64_t reach = (ceil_div(wanted, stride) - 1) * stride + window;
    pads[axis] = is_padded ? std::max<std::int64_t>(reach - wanted, 0) / 2 : 0;
    pads[axis + 2] = std::max<std::int64_t>(full - pads[axis] - wanted, 0);
    extra[axis] = std::max<std::int64_t>(wanted + pads[axis] - full, 0);
  }
  const Names operands{op.real(2), w.transpose(op.weights(1), {3, 0, 1, 2}),
                       op.bias(3, image, op.input(1))};
  Name y = w.add("ConvTranspose", operands,
                 {{"strides", strides}, {"pads", pads}, {"output_padding", extra}});
  // This reshape does nothing, but checks that the size is the one assumed above.
  if (!op.input(0).data || image.rank() != 4 || image.is_open(1) || image.is_open(2)) {
    const Name sizes = w.add("Gather", {op.indices(0), w.list({1, 2})});
    y = w.reshape(y, {w.sizes(y, 0, 2), sizes});
  }
  op.set_real(op.activated(y, 3));
}

Name pooled(Operation& op, const char* onnx, const Name& x) {
  source::Attributes window = window_of(op);
  window["kernel_shape"] = height_and_width(op, 3);
  return op.w.add(onnx, {x}, window);
}

Entry pooling(std::string_view name, const char* onnx) {
  return {name, Layout::channels_first,
          [=](Operation& op) { op.set_real(op.activated(pooled(op, onnx, op.real(0)), 5)); }};
}

// The root of the mean square, where ONNX's LpPool is the root of the sum.
void l2_pooling(Operation& op) {
  const Name x = op.real(0);
  const Name mean = pooled(op, "AveragePool", op.w.add("Mul", {x, x}));
  op.set_real(op.activated(op.w.add("Sqrt", {mean}), 5));
}

// Its weights are (outputs, inputs). Without keep_num_dims, the input is flattened to rows.
void fully_connected(Operation& op) {
  enum Field { activation, is_shuffled, keeps_axes };
  Writer& w = op.w;
  if (op.options.flag(is_shuffled)) refuse("shuffled weights are not supported");
  Name x = op.real(0);
  const Name weights = w.transpose(op.weights(1), {1, 0});
  if (!op.options.flag(keeps_axes)) x = w.reshape(x, {w.list({-1}), w.sizes(weights, 0, 1)});
  Name y = w.add("MatMul", {x, weights});
  if (op.has(2)) y = w.add("Add", {y, op.bias(2, op.input(0), op.input(1))});
  y = op.activated(y, activation);
  // TensorFlow Lite Micro gives the shape that the file states, with or without the option.
  if (Integers shape = op.output().shape; !op.options.flag(keeps_axes) && shape.size() > 2) {
    shape.front() = -1;
    y = w.reshape(y, {w.list(shape)});
  }
  op.set_real(y);
}

void batch_matmul(Operation& op) {
  const auto operand = [&](int index) {
    const int rank = op.input(index).rank();
    if (!op.options.flag(index)) return op.real(index);
    if (rank < 2) refuse("input {} needs at least two axes", index);
    Integers order = sequence(0, rank);
    std::swap(order[rank - 1], order[rank - 2]);
    return op.w.transpose(op.real(index), order);
  };
  op.set_real(op.w.add("MatMul", {operand(0), operand(1)}));
}

Name resized(Operation& op, const Name& x, source::Attributes attributes) {
  attributes["axes"] = Integers{2, 3};
  return op.w.add("Resize", {x, "", "", op.indices(1)}, attributes);
}

void resize_bilinear(Operation& op) {
  enum Field { aligns_corners = 2, has_half_pixels };
  if (op.options.flag(aligns_corners) && op.options.flag(has_half_pixels))
    refuse("it cannot have both align_corners and half_pixel_centers");
  const char* mapping = op.options.flag(aligns_corners)    ? "align_corners"
                        : op.options.flag(has_half_pixels) ? "half_pixel"
                                                           : "asymmetric";
  op.set_real(
      resized(op, op.real(0), {{"mode", "linear"}, {"coordinate_transformation_mode", mapping}}));
}

void resize_nearest(Operation& op) {
  enum Field { aligns_corners, has_half_pixels };
  const bool aligns = op.options.flag(aligns_corners);
  const bool centres = op.options.flag(has_half_pixels);
  if (aligns && centres) refuse("it cannot have both align_corners and half_pixel_centers");
  op.set_stored(resized(op, op.stored(0),
                        {{"coordinate_transformation_mode", aligns    ? "align_corners"
                                                            : centres ? "half_pixel"
                                                                      : "asymmetric"},
                         {"nearest_mode", aligns || centres ? "round_prefer_ceil" : "floor"}}));
}

}  // namespace

Entries layer_entries() {
  using enum Layout;
  return {
      pooling("AVERAGE_POOL_2D", "AveragePool"),
      {"BATCH_MATMUL", channels_last, batch_matmul},
      {"CONV_2D", channels_first, convolution},
      {"DEPTHWISE_CONV_2D", channels_first, depthwise_convolution},
      {"FULLY_CONNECTED", channels_last, fully_connected},
      {"L2_POOL_2D", channels_first, l2_pooling},
      pooling("MAX_POOL_2D", "MaxPool"),
      {"RESIZE_BILINEAR", channels_first, resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", channels_first, resize_nearest},
      {"TRANSPOSE_CONV", channels_first, transposed_convolution},
  };
}

}  // namespace etch::importer::tflite
