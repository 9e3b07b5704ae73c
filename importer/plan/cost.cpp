#include "plan/cost.hpp"

namespace etch::importer {

double cycles_of(const Plan& plan, const Settings& settings) {
  constexpr double statement_work = 110;
  const simd::description& core = *settings.target.backend;
  double cycles = 0;
  for (const Step& step : plan.steps) {
    if (step.writes.empty()) continue;
    const Node& leader = step.leader();
    const bool on_bytes = !leader.inputs.empty() && size_of(leader.inputs[0]->type) == 1;
    const auto products = static_cast<double>(leader.operation->multiply_accumulates(leader));
    const auto elements = static_cast<double>(step.result()->count().bound());
    double weights = 0;
    for (const Value* input : leader.inputs)
      weights += input->constant && products > 0 ? static_cast<double>(input->count().bound()) : 0;
    const double work = (products + 0.4 * weights + elements * (on_bytes ? 14 : 3)) /
                        (on_bytes ? core.byte_speed : core.float_speed);
    cycles += (statement_work + work) * static_cast<double>(step.repeats);
  }
  return cycles;
}

}  // namespace etch::importer
