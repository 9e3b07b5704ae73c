// `inspect --graph cost`: the amounts of work behind the cost estimates, which `./dev fit` reads.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

std::string work_as_json(const Graph& graph, const Plan& plan, const Settings& settings);

}  // namespace etch::importer
