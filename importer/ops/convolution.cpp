// Convolution.
#include "ops/window.hpp"

namespace etch::importer {
namespace {

void conv(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* filters = node.input(1);
  Value* result = b.conv(b.widened(x), b.widened(filters), read_window(node, x, filters),
                         node.integer("group"));
  if (Value* bias = node.optional_input(2))
    result = b.add(result, per_channel(b, b.widened(bias), result));
  node.set_output(b.cast(result, x->type));
}

const Family family("Convolution", {{"Conv", conv, "1 to 3 spatial axes"}});

}  // namespace
}  // namespace etch::importer
