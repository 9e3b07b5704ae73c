// Spends the flash that --max-flash leaves over on speed: int8 layers with a window of 3 by 3 take
// Winograd's form, whose weights are 3.6 times as large. It takes more RAM too, so it is
// dropped again where that would pass a budget.
#include <algorithm>
#include <map>

#include "etch/kernels/quantised/plan.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"
#include "schedule/budget.hpp"
#include "schedule/schedule.hpp"

namespace etch::importer {
namespace {

using kernels::int8::filter_bank;

// What the transforms and the microkernel add to a layer's code.
constexpr std::int64_t added_code_bytes = 2048;

filter_bank transformed(filter_bank bank, const Settings& settings) {
  bank.tile = settings.target.backend->microkernels.begin()->tile;
  bank.stored = quantised::encoding::winograd;
  return bank;
}

// Whether the node is a convolution that Winograd's algorithm would make at least 10% faster.
bool gains(const Node* node, const filter_bank& bank, const Settings& settings) {
  const Conv* conv = node->as<Conv>();
  if (conv == nullptr || conv->window.rank != 2) return false;
  const dims extents = bounds_of(node->inputs[0]->declared());
  if (!kernels::int8::suits_winograd(kernels::geometry_of(extents, extents, conv->window)))
    return false;
  const simd::microkernel_cost cost = settings.target.backend->microkernels.begin()->cost;
  const std::int64_t height = node->output()->shape[2].bound();
  const std::int64_t width = node->output()->shape[3].bound();
  const double direct = static_cast<double>(height * width * bank.filters) *
                        (static_cast<double>(bank.depth()) * cost.per_product + cost.per_result);
  // Two 2x2 output tiles are computed at once. Each of their 8 results takes 4 products per channel
  // plus about 30 cycles, and the input transform takes 90 cycles per channel.
  const std::int64_t depth = round_up(bank.channels, 4);
  const std::int64_t winograd = ceil_div(height, 2) * ceil_div(width, 4) *
                                (8 * round_up(bank.filters, 4) * (4 * depth + 30) + 90 * depth);
  return static_cast<double>(winograd) < 0.9 * direct;
}

// The weights that could be transformed, the smallest first: those tend to serve the most pixels.
std::vector<int> candidates(const Graph& graph, const Settings& settings) {
  std::vector<int> ids;
  for (const Value& value : graph.values) {
    const auto* bank = packed_as<filter_bank>(&value);
    if (bank != nullptr && !value.users.empty() && bank->groups == 1 &&
        bank->stored == quantised::encoding::bytes && bank->kind <= quantised::form::limited &&
        bank->depth() < kernels::int8::deepest_winograd &&
        std::ranges::all_of(value.users,
                            [&](const Node* user) { return gains(user, *bank, settings); }))
      ids.push_back(value.id);
  }
  std::ranges::stable_sort(ids, {}, [&](int id) { return graph.values[id].bytes(); });
  return ids;
}

// The requantisation parameters stay as they are.
void transform(Value& weights, const Settings& settings) {
  const filter_bank old = *packed_as<filter_bank>(&weights);
  const filter_bank bank = transformed(old, settings);
  const std::int8_t* const from = weights.constant->elements<std::int8_t>().data();
  Constant values(DType::int8, {bank.value_count()});
  std::int8_t* const to = values.writable<std::int8_t>().data();
  for (index_t filter = 0; filter < bank.filters; ++filter) {
    for (index_t k = 0; k < bank.depth(); ++k)
      bank.store(to, filter, k, static_cast<std::int8_t>(old.load(from, filter, k)));
  }
  weights.shape = to_shape(values.shape());
  weights.constant = std::move(values);
  weights.packing = std::make_shared<Packing>(weights.packing->shape, bank);
}

Plan trial_plan(const Graph& graph, std::span<const int> chosen, const Settings& settings,
                Graph& copy) {
  graph.copy_to(copy);
  for (const int id : chosen) transform(copy.values[id], settings);
  schedule(copy, settings);
  return make_plan(copy, settings);
}

}  // namespace

void use_integer_winograd(Graph& graph, const Settings& settings, std::int64_t flash_left) {
  if (!settings.target.backend->has_integer_winograd || settings.direct_convolution ||
      settings.schedule == Schedule::smallest)
    return;
  const std::vector<int> all = candidates(graph, settings);
  if (all.empty()) return;
  const auto code_of = [&](const Plan& plan) { return estimates_for(plan, settings).code_bytes; };
  const auto added_bytes = [&](int id) {
    const Value& weights = graph.values[id];
    return transformed(*packed_as<filter_bank>(&weights), settings).value_count() - weights.bytes();
  };
  Graph plain;
  std::int64_t room = flash_left - code_of(trial_plan(graph, {}, settings, plain));
  std::vector<int> chosen;
  for (const int id : all) {
    room -= added_bytes(id);
    if (room < 0) break;
    chosen.push_back(id);
    flash_left -= added_bytes(id);
  }
  for (; !chosen.empty(); chosen.pop_back()) {
    Graph copy;
    const Plan plan = trial_plan(graph, chosen, settings, copy);
    const std::int64_t code = code_of(plan) + added_code_bytes * std::ssize(chosen);
    if (code <= flash_left && fit_of(plan, settings).fits) break;
    flash_left += added_bytes(chosen.back());
  }
  for (const int id : chosen) transform(graph.values[id], settings);
}

}  // namespace etch::importer
