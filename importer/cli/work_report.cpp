// Prints the cost model's amounts of work as JSON.
#include "cli/work_report.hpp"

#include <nlohmann/json.hpp>

#include "emit/weights.hpp"
#include "plan/cost.hpp"

namespace etch::importer {

std::string work_as_json(const Graph& graph, const Plan& plan, const Settings& settings) {
  nlohmann::ordered_json report{{"ram_bytes", plan.ram_bytes()},
                                {"weight_bytes", weight_bytes(graph)},
                                {"code", code_work(plan, settings)},
                                {"steps", nlohmann::ordered_json::array()}};
  for (const Step& step : plan.steps) {
    report["steps"].push_back({{"name", step.name},
                               {"time", time_work(plan, step, settings)},
                               {"stack", stack_work(plan, step, settings)}});
  }
  return report.dump(2) + '\n';
}

}  // namespace etch::importer
