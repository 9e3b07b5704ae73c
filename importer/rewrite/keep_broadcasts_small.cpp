// A broadcast constant was expanded only so that other nodes could fold. This rewrite drops the
// expanded elements, leaving a view of the original, which takes less flash.
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void keep_broadcasts_small(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.as<Expand>() != nullptr) node.output()->constant.reset();
  }
}

}  // namespace etch::importer
