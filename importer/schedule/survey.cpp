// Plans the graph layer by layer, measures each node, and chooses the axis along which to split it.
#include "schedule/survey.hpp"

#include "cost/rates.hpp"
#include "graph/layers.hpp"
#include "graph/statements.hpp"
#include "schedule/block_builder.hpp"
#include "schedule/running_reduction.hpp"

namespace etch::importer {
namespace {

using Kind = RowRule::Kind;

// The default axis for splitting a layer: an image's height, or a matrix product's rows.
std::optional<RowRule> natural_rule(const Node& node) {
  if (const auto* layer = node.as<WindowLayer>()) {
    std::optional<RowRule> rule = rule_for_result(node, layer->window.rank > 0 ? 2 : 0);
    return rule || layer->window.rank < 2 ? rule : rule_for_result(node, 3);
  }
  return node.as<MatMul>() != nullptr ? rule_for_result(node, node.output()->rank() - 2)
                                      : std::nullopt;
}

void count_cycles(Site& site, const Settings& settings) {
  Work work = work_of(*site.node, settings);
  if (kernel_of(*site.node) == loop_kernel && !site.is_fused)
    work["any loop: loads and stores"] = 2 * elements_of(site.node->output());
  site.cycles = cost_of(Resource::time, work, settings);
  if (site.node->operation->multiply_accumulates(*site.node) == 0) return;
  std::erase_if(work, [](const auto& term) { return !term.first.ends_with(": products"); });
  site.product_cycles = cost_of(Resource::time, work, settings);
}

}  // namespace

Survey::Survey(Graph& graph, const Settings& settings) : producers_(graph.values.size(), -1) {
  for (const Node* node : numbered(graph)) {
    const auto index = static_cast<int>(sites.size());
    sites.emplace_back().node = node;
    for (const Value* input : node->inputs) {
      if (producer(input) >= 0) sites[producer(input)].last_user = index;
    }
    for (const Value* output : node->outputs) producers_[output->id] = index;
  }
  graph.copy_to(planned_);
  plain = make_plan(planned_, settings);
  for (const Port& port : graph.inputs) {
    if (port.row_axis < 0) continue;
    source = producer(port.value);
    sites[source].rule = RowRule{Kind::source, port.row_axis, {}};
  }
  measure_sites(settings);
  choose_rules();
}

void Survey::measure_sites(const Settings& settings) {
  Integers scratch(planned_.values.size());
  for (const Step& step : plain.steps) {
    if (step.scratch >= 0 && !step.leader().outputs.empty())
      scratch[step.leader().output()->id] = plain.buffers[step.scratch].bytes;
  }
  for (Site& site : sites) {
    if (site.node->outputs.empty()) continue;
    const Value* result = twin(site.node->output());
    site.bytes = result->bytes();
    site.scratch = scratch[result->id];
    site.is_fused = plain[result].fused;
    const Role role = site.node->operation->role();
    site.copies = role == Role::view && result->producer != nullptr &&
                  result->producer->inputs[0]->id >= std::ssize(producers_) &&
                  made_by<Variable>(result->producer->inputs[0]) == nullptr;
    if (role == Role::variable || (role == Role::view && !site.copies)) continue;
    count_cycles(site, settings);
    plain_cycles += site.cycles;
  }
}

// Propagates the choice of axis forward from the layers that have a default one, and then backward.
void Survey::choose_rules() {
  const auto usable = [](const Node& node, std::optional<RowRule> rule) {
    const bool stands_alone =
        node.outputs.size() == 1 && !node.operation->can_fail() && !node.operation->has_effects();
    return rule && stands_alone && !rule->has_memory() ? rule : std::nullopt;
  };
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const Node& node = *sites[index].node;
    std::optional<RowRule>& rule = sites[index].rule;
    if (!rule) rule = usable(node, natural_rule(node));
    for (int input = 0; !rule && input < std::ssize(node.inputs); ++input) {
      const int maker = producers_[node.inputs[input]->id];
      if (maker < 0 || !sites[maker].rule || sites[maker].rule->kind == Kind::reduction) continue;
      const int axis = sites[maker].rule->axis;
      rule = usable(node, rule_for_input(node, input, axis));
      if (!rule && RunningReduction::of(node, axis)) rule = RunningReduction::rule(axis);
    }
  }
  for (int index = static_cast<int>(sites.size()) - 1; index >= 0; --index) {
    const std::optional<RowRule>& rule = sites[index].rule;
    for (std::size_t input = 0; rule && input < rule->input_axes.size(); ++input) {
      const int maker = producers_[sites[index].node->inputs[input]->id];
      const auto axis = static_cast<int>(rule->input_axes[input]);
      if (maker >= 0 && !sites[maker].rule && axis >= 0)
        sites[maker].rule = usable(*sites[maker].node, rule_for_result(*sites[maker].node, axis));
    }
  }
}

}  // namespace etch::importer
