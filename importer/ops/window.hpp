// What convolutions and pooling share.
#pragma once

#include "ops/registry.hpp"

namespace etch::importer {

// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode. A convolution passes its
// filters, which give the window's size. SAME padding becomes numbers where the shapes allow.
rules::window read_window(OnnxNode& node, const Value* image, const Value* filters = nullptr);

// A vector with one value per channel, shaped to broadcast against `image`.
Value* per_channel(Builder& builder, Value* values, const Value* image);

}  // namespace etch::importer
