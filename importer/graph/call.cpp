// The defaults that all calls of library routines share.
#include "graph/call.hpp"

#include <algorithm>

namespace etch::importer {

Attributes Call::attributes() const {
  Attributes all = options;
  all.insert(all.end(), parameters.begin(), parameters.end());
  if (const std::vector<bool>& absent = convention.absent; std::ranges::count(absent, true) > 0)
    all.push_back({"absent", Integers(absent.begin(), absent.end())});
  return all;
}

CallAxis Call::rows_of_first(const Node& node, int axis) {
  CallAxis rows{Integers(node.inputs.size(), -1)};
  rows.inputs[0] = axis;
  return rows;
}

}  // namespace etch::importer
