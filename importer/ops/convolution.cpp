// Lowers Conv.
#include "ops/products.hpp"
#include "ops/window.hpp"

namespace etch::importer {

Value* convolution_of(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* filters = node.input(1);
  Value* result = b.conv(b.widened(x), b.widened(filters), read_window(node, x, filters),
                         node.integer("group", 1));
  if (Value* bias = node.optional_input(2))
    result = b.add(result, per_channel(b, b.widened(bias), result));
  return result;
}

namespace {

void conv(OnnxNode& node) {
  node.set_output(node.builder.cast(convolution_of(node), node.input(0)->type));
}

const Family family("Convolution", {{"Conv", conv, "1 to 3 spatial axes"}});

}  // namespace
}  // namespace etch::importer
