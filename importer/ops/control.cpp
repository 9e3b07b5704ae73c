// Control flow.
#include "ops/registry.hpp"

namespace etch::importer {
namespace {

void conditional(OnnxNode& node) {
  const auto then_branch = node.subgraph("then_branch");
  const auto else_branch = node.subgraph("else_branch");
  const Integers condition = node.constant_input(0).integers();
  if (condition.size() != 1) refuse("the condition needs exactly one element");
  const Values results = node.run(condition.front() != 0 ? *then_branch : *else_branch, {});
  for (int index = 0; index < std::ssize(results); ++index) node.set_output(index, results[index]);
}

const Family family("Control flow", {
                                        {"If", conditional},
                                    });

}  // namespace
}  // namespace etch::importer
