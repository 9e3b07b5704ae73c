// What a plan costs in time.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

double cycles_of(const Plan& plan, const Settings& settings);

}  // namespace etch::importer
