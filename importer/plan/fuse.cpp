// Operator fusion: decides which values are never stored. A value is inlined into its only user's
// expression if that repeats no work. An expression holds at most one producer (a convolution,
// matrix product or pooling), and the rest of it becomes that producer's epilogue.
#include <algorithm>
#include <cmath>

#include "graph/elementwise.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

namespace {

// More operands than this would not stay in registers.
constexpr int most_operands = 12;
// Compilers limit the nesting of templates.
constexpr int most_nodes = 32;

struct Expression {
  int operands = 1;
  int nodes = 1;
  int producer = -1;  // the producer's position in the graph, or -1
  bool is_scalar = false;
};

bool is_denormal(float number) { return std::fpclassify(number) == FP_SUBNORMAL; }

bool holds_denormal(const Value* value) {
  if (!value->constant) value = beneath_views(value);
  return value->fixed() != nullptr && value->type == DType::float32 &&
         std::ranges::any_of(value->fixed()->elements<float>(), is_denormal);
}

}  // namespace

bool needs_scalar_unit(const Node& node, const Settings& settings) {
  if (!settings.target.backend->flushes_denormals || node.operation->role() != Role::elementwise)
    return false;
  if (const auto* function = node.as<Composite>()) {
    for (const Composite::Step& step : function->steps) {
      if (std::ranges::any_of(step.arguments, is_denormal, &Composite::Argument::number))
        return true;
    }
  }
  const bool adds = mapped_by(node.output(), Fn::add) != nullptr;
  return std::ranges::any_of(node.inputs, [&](const Value* input) {
    const bool is_bias = adds && input->count() != 1;
    return !is_bias && holds_denormal(input);
  });
}

void fuse(const Graph& graph, const Settings& settings, Plan& plan) {
  std::vector<Expression> expressions(graph.values.size());
  int position = 0;
  for (const Node& node : graph.nodes) {
    const Role role = node.operation->role();
    const bool stores = node.as<Store>() != nullptr;
    const bool reduces = node.as<Reduce>() != nullptr;
    if (role == Role::producer) expressions[node.output()->id].producer = position;
    ++position;
    if (role != Role::elementwise && !stores && !reduces) continue;

    const Shape& reduced = role == Role::elementwise ? node.output()->shape : node.inputs[0]->shape;
    const auto may_join = [&](const Value* input) {
      const Node* source = input->producer;
      return source != nullptr && source->region == node.region && input->sole_user() != nullptr &&
             plan[input].destination == nullptr &&
             (source->operation->role() == Role::elementwise ||
              source->operation->role() == Role::producer) &&
             provably_equal(input->shape, reduced);
    };
    // If several inputs have producers, fuse the latest. The others then run earlier, which frees
    // their operands sooner.
    int latest = -1;
    Expression whole{static_cast<int>(node.inputs.size()), 1, -1,
                     needs_scalar_unit(node, settings)};
    for (const Value* input : node.inputs) {
      if (!may_join(input)) continue;
      latest = std::max(latest, expressions[input->id].producer);
      whole.is_scalar = whole.is_scalar || expressions[input->id].is_scalar;
    }
    // No producer is fused into a reduction, nor into scalar work, which would take it off the
    // vector unit. Nor is one fused into a commit of the state under --yield: that cannot yield, so
    // it has to be short.
    const Variable* target = stores ? made_by<Variable>(beneath_views(node.inputs[0])) : nullptr;
    const bool commits = target != nullptr && target->kind == Variable::Kind::state;
    if (reduces || whole.is_scalar || (commits && settings.yields)) latest = -1;
    for (const Value* input : node.inputs) {
      const Expression& part = expressions[input->id];
      if (!may_join(input) || (part.producer >= 0 && part.producer != latest) ||
          whole.operands + part.operands - 1 > most_operands ||
          whole.nodes + part.nodes > most_nodes)
        continue;
      plan[input].fused = true;
      whole = {whole.operands + part.operands - 1, whole.nodes + part.nodes,
               std::max(whole.producer, part.producer), whole.is_scalar};
    }
    if (role == Role::elementwise) expressions[node.output()->id] = whole;
  }
}

}  // namespace etch::importer
