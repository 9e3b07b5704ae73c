// Lowers If. A condition that is known at import selects its branch then, and no other is compiled.
#include <algorithm>

#include "graph/container.hpp"
#include "lower/registry.hpp"
#include "ops/block_variable.hpp"

namespace etch::importer {
namespace {

// The three nodes that mark the blocks.
struct Branches {
  Node* begin_if;
  Node* begin_else;
  Node* end;
  std::size_t outer_symbols;  // how many symbols there were before them
};

// `value` as a list of symbolic sizes that stay valid after the branches; null if it is not one.
Value* as_outer_sizes(Builder& b, const Value* value, const Branches& branches) {
  const auto known = is_integral(value->type) ? Builder::known_sizes(value) : std::nullopt;
  const auto is_outer = [&](const Extent& size) { return predates(size, branches.outer_symbols); };
  if (!known || !std::ranges::all_of(*known, is_outer)) return nullptr;
  return b.sizes(*known, value->static_shape(), value->type);
}

Value* merged(Builder& b, const Branches& branches, const Extent& condition,
              const std::string& name, Value* yes, Value* no) {
  if (yes == no) return yes;
  if (is_container(yes) || is_container(no))
    refuse("the output {:?} is a sequence or an optional", name);
  if (yes->type != no->type || yes->rank() != no->rank()) {
    refuse("the output {:?} is {} in one branch and {} in the other, but needs one type and rank",
           name, yes->text(), no->text());
  }
  BlockVariable::Bounds bounds(yes->rank());
  for (int axis = 0; axis < yes->rank(); ++axis) {
    if (yes->shape[axis] != no->shape[axis])
      bounds[axis] = std::max(yes->shape[axis].bound(), no->shape[axis].bound());
  }
  if (yes->shape == no->shape) {
    // Keep sizes symbolic if possible, so that shapes computed from them still have bounds.
    Value* first = as_outer_sizes(b, yes, branches);
    Value* second = as_outer_sizes(b, no, branches);
    if (first != nullptr && second != nullptr)
      return b.where(b.sizes({condition}, {}, DType::boolean), first, second);
  }
  Builder before(b.graph(), *branches.begin_if);
  const BlockVariable variable(before, Variable::Kind::patched, name, *yes, bounds);
  Builder in_then(b.graph(), *branches.begin_else);
  variable.put(in_then, yes);
  Builder in_else(b.graph(), *branches.end);
  variable.put(in_else, no);
  return variable.result(b);
}

void branch_at_run_time(OnnxNode& node, const Extent& condition, const source::Graph& then_branch,
                        const source::Graph& else_branch) {
  Builder& b = node.builder;
  const auto mark = [&](Control::Kind kind) {
    b.control(kind, condition);
    return &b.graph().nodes.back();
  };
  Branches branches{mark(Control::Kind::begin_if), nullptr, nullptr, b.graph().symbols.size()};
  const Values yes = node.run(then_branch, {});
  branches.begin_else = mark(Control::Kind::begin_else);
  const Values no = node.run(else_branch, {});
  branches.end = mark(Control::Kind::end);
  if (yes.size() != no.size()) refuse("the branches have {} and {} outputs", yes.size(), no.size());
  for (int index = 0; index < std::ssize(yes); ++index) {
    if (!node.wants(index)) continue;
    node.set_output(
        index, merged(b, branches, condition, node.source().outputs[index], yes[index], no[index]));
  }
}

void conditional(OnnxNode& node) {
  const auto then_branch = node.subgraph("then_branch");
  const auto else_branch = node.subgraph("else_branch");
  const Extent condition =
      node.builder.read_size(node.input(0), node.source().label() + " condition", {0, 1}, true);
  if (condition.is_constant())
    return node.set_outputs(node.run(condition != 0 ? *then_branch : *else_branch, {}));
  try {
    branch_at_run_time(node, condition, *then_branch, *else_branch);
  } catch (const Refusal& refusal) {
    refuse("{}\n  Both branches are compiled, unless the condition is pinned with {}",
           refusal.what(), node.how_to_pin(0));
  }
}

const Family family("Control flow",
                    {{"If", conditional, "on a run-time condition, both branches need one rank"}});

}  // namespace
}  // namespace etch::importer
