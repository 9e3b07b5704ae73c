// Pooling.
#include "ops/window.hpp"

namespace etch::importer {
namespace {

void max_pool(OnnxNode& node) {
  node.ignore("storage_order");  // it concerns only the indices
  node.set_output(
      node.builder.pool(node.input(0), Pool::Kind::max, read_window(node, node.input(0))));
}

void average_pool(OnnxNode& node) {
  const auto kind =
      node.flag("count_include_pad") ? Pool::Kind::average_with_padding : Pool::Kind::average;
  node.set_output(node.builder.pool(node.input(0), kind, read_window(node, node.input(0))));
}

auto global(std::string function) {
  return [function = std::move(function)](OnnxNode& node) {
    node.set_output(
        node.builder.reduce(function, node.input(0), sequence(2, node.input(0)->rank())));
  };
}

const Family family("Pooling", {
                                   {"AveragePool", average_pool, "1 to 3 spatial axes"},
                                   {"GlobalAveragePool", global("mean")},
                                   {"GlobalMaxPool", global("reduce_max")},
                                   {"MaxPool", max_pool, "1 to 3 spatial axes"},
                               });

}  // namespace
}  // namespace etch::importer
