// Reads the window attributes that convolutions and poolings share.
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

// An attribute of `length` numbers, none below `least`.
Integers read_list(OnnxNode& node, std::string_view name, std::int64_t length, std::int64_t least,
                   const Integers& usual);

// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode. A convolution passes its
// filters, which give the window's size.
rules::window read_window_attributes(OnnxNode& node, const Value* image,
                                     const Value* filters = nullptr);
// The same, with SAME padding turned into numbers where the shapes allow.
rules::window read_window(OnnxNode& node, const Value* image, const Value* filters = nullptr);

// A vector with one value per channel, shaped to broadcast against `image`.
Value* per_channel(Builder& builder, Value* values, const Value* image);

}  // namespace etch::importer
