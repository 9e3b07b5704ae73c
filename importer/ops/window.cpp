// Checks a window's attributes, and resolves auto_pad.
#include "ops/window.hpp"

#include "base/limits.hpp"

namespace etch::importer {

Integers read_list(OnnxNode& node, std::string_view name, std::int64_t length, std::int64_t least,
                   const Integers& usual) {
  Integers values = node.integers(name, usual);
  if (values.empty()) values = usual;
  if (std::ssize(values) != length) refuse("{} is {}, but needs {} entries", name, values, length);
  for (const std::int64_t value : values) {
    if (value < least || value > limits::elements)
      refuse("{} is {}, but each entry must be at least {} and fit in 32 bits", name, values,
             least);
  }
  return values;
}

rules::window read_window_attributes(OnnxNode& node, const Value* image, const Value* filters) {
  rules::window window;
  window.rank = image->rank() - 2;
  if (window.rank < 1 || window.rank > rules::max_window_rank) {
    refuse("the input needs a batch axis, a channel axis and 1 to 3 spatial axes, but has rank {}",
           image->rank());
  }
  Integers from_filters;
  if (filters != nullptr)
    from_filters =
        TensorType{filters->type, part_of(filters->shape, 2, filters->rank())}.static_shape();
  const Integers sizes = read_list(node, "kernel_shape", window.rank, 1, from_filters);
  if (filters != nullptr && sizes != from_filters)
    refuse("kernel_shape is {}, but the weights' window is {}", sizes, from_filters);
  const Integers strides = read_list(node, "strides", window.rank, 1, Integers(window.rank, 1));
  const Integers dilations = read_list(node, "dilations", window.rank, 1, Integers(window.rank, 1));
  Integers pads = read_list(node, "pads", 2 * window.rank, 0, Integers(2 * window.rank, 0));
  const std::string padding =
      node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  const bool is_explicit = padding == "NOTSET" || padding.empty();
  if (!is_explicit) pads.assign(pads.size(), 0);
  if (padding == "SAME_UPPER") window.padding = rules::auto_pad::same_upper;
  if (padding == "SAME_LOWER") window.padding = rules::auto_pad::same_lower;
  // With auto_pad, ONNX's formulas give the same size in both modes.
  window.ceil_mode = node.flag("ceil_mode") && is_explicit;

  for (int axis = 0; axis < window.rank; ++axis) {
    window.axis[axis] = {sizes[axis], strides[axis], dilations[axis], pads[axis],
                         pads[axis + window.rank]};
  }
  return window;
}

rules::window read_window(OnnxNode& node, const Value* image, const Value* filters) {
  rules::window window = read_window_attributes(node, image, filters);
  bool fixed = true;
  for (int axis = 0; axis < window.rank; ++axis)
    fixed = fixed && (image->shape[axis + 2].is_constant() || window.axis[axis].stride == 1);
  for (int axis = 0; fixed && axis < window.rank; ++axis) {
    window.axis[axis] = rules::resolve_padding(image->shape[axis + 2].bound(), window, axis);
  }
  if (fixed) window.padding = rules::auto_pad::none;
  return window;
}

Value* per_channel(Builder& builder, Value* values, const Value* image) {
  const Extent channels = image->rank() > 1 ? image->shape[1] : 1;
  builder.require_equal(
      values->count(), channels,
      fmt::format("{:?} has {} values for {} channels", values->name, values->count(), channels));
  return builder.reshape(values, joined({{channels}, Shape(std::max(image->rank() - 2, 0), 1)}));
}

}  // namespace etch::importer
