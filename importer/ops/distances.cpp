// The distances between two sets of points, which skl2onnx writes for nearest neighbours.
#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// The differences are taken first. Expanding the square into a matrix product would be faster, but
// loses the distance between points that are close, and those are the ones that matter.
void pairwise_distances(OnnxNode& node) {
  Builder& b = node.builder;
  Value* from = node.input(0);
  Value* to = node.input(1);
  if (from->rank() != 2 || to->rank() != 2) refuse("the inputs need two axes each");
  b.require_equal(from->shape[1], to->shape[1], "the points must have equally many features");
  Value* squares = b.map(Fn::square, {b.subtract(b.unsqueeze(from, {1}), to)});
  Value* sums = b.squeeze(b.reduce(Reduction::sum, squares, {2}), {2});
  const bool is_root = node.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean";
  node.set_output(is_root ? b.map(Fn::sqrt, {sums}) : sums);
}

const Family family("Classical models",
                    {{"com.microsoft.CDist", pairwise_distances, "euclidean or sqeuclidean"}});

}  // namespace
}  // namespace etch::importer
