// A stretched constant was written out only so that other nodes could fold. What is still used
// stays a view of the original, which takes less flash.
#include "graph/views.hpp"
#include "rewrite/rewrite.hpp"

namespace etch::importer {

void keep_broadcasts_small(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.as<Expand>() != nullptr) node.output()->constant.reset();
  }
}

}  // namespace etch::importer
