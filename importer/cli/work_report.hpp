// `inspect --graph cost`: the quantities that the estimates are made of. `./dev fit` reads them.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

std::string work_as_json(const Graph& graph, const Plan& plan, const Settings& settings);

}  // namespace etch::importer
