// Adds up each chain's rings and weights from the steps of a plan.
#include "cli/chains.hpp"

#include <set>

#include "cli/layers.hpp"
#include "cli/text.hpp"
#include "graph/statements.hpp"

namespace etch::importer {

std::string ChainSummary::text() const {
  return fmt::format(
      "{} to {}: {} bytes of rings, in place of tensors of up to {}; {} bytes of weights",
      layers.front(), layers.back(), grouped(ring_bytes), grouped(spared_bytes),
      grouped(weight_bytes));
}

std::vector<ChainSummary> summarise_chains(const Graph& graph, const Plan& plan) {
  std::vector<ChainSummary> chains;
  std::set<int> rings;
  const std::vector<LayerSummary> layers = summarise_layers(graph, plan);
  auto layer = layers.begin();
  for (std::size_t index = 0, depth = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (const auto* control = step.root().as<Control>()) {
      if (control->kind == Control::Kind::begin_chain) chains.emplace_back();
      if (depth > 0 || control->kind == Control::Kind::begin_chain)
        depth = control->opens() ? depth + 1 : depth - 1;
    }
    if (step.writes.empty()) continue;
    const LayerSummary& own = *layer++;
    if (depth == 0) continue;
    ChainSummary& chain = chains.back();
    chain.layers.push_back(own.name);
    chain.weight_bytes += own.weight_bytes;
    const Buffer& written = plan.buffers[step.writes.front()];
    const Variable* variable = made_by<Variable>(written.value);
    const bool is_ring = variable != nullptr && variable->is_ring();
    if (is_ring && rings.insert(step.writes.front()).second) chain.ring_bytes += written.bytes;
    if (is_ring || variable == nullptr)
      chain.spared_bytes = std::max(chain.spared_bytes, step.result()->bytes() * step.repeats);
  }
  std::erase_if(chains, [](const ChainSummary& chain) { return chain.layers.empty(); });
  return chains;
}

}  // namespace etch::importer
