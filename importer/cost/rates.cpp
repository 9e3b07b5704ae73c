#include "cost/rates.hpp"

#include <algorithm>
#include <array>

namespace etch::importer {
namespace {

// A column for each of these in C++, and then one for each in C.
constexpr std::array<std::string_view, 6> cores{"cortex-m0", "cortex-m4", "cortex-m55",
                                                "hexagon",   "riscv32",   "riscv64v"};

struct Rate {
  Resource resource;
  std::string_view term;
  std::array<double, 2 * cores.size()> columns;
};

constexpr Rate rates[] = {
#include "cost/rates.inc"
};

std::size_t column_of(std::string_view core, Language language) {
  const auto index = static_cast<std::size_t>(std::ranges::find(cores, core) - cores.begin());
  return language == Language::c ? cores.size() + index : index;
}

// A term that no measured model had takes the highest rate of that quantity in any kernel.
double rate_of(Resource resource, std::string_view term, std::size_t column) {
  const auto key = [](const Rate& rate) { return std::pair(rate.resource, rate.term); };
  const Rate* const found = std::ranges::lower_bound(rates, std::pair(resource, term), {}, key);
  if (found != std::end(rates) && key(*found) == std::pair(resource, term))
    return found->columns.at(column);
  double highest = 0;
  for (const Rate& rate : rates) {
    if (rate.resource == resource && rate.term.ends_with(term.substr(term.find(':'))))
      highest = std::max(highest, rate.columns.at(column));
  }
  return highest;
}

double cost_in_column(Resource resource, const Work& work, std::size_t column) {
  double cost = 0;
  for (const auto& [term, amount] : work) cost += amount * rate_of(resource, term, column);
  return cost;
}

}  // namespace

double cost_of(Resource resource, const Work& work, const Settings& settings) {
  const Target& target = settings.target;
  const double own = cost_in_column(resource, work, column_of(target.rates, settings.language));
  if (settings.language == Language::c || target.backend == find_target(target.name).backend)
    return own;
  // With --backend portable, the kernels are those that were measured on the portable target.
  const double portable =
      cost_in_column(resource, work, column_of(find_target("portable").rates, Language::cpp));
  return resource == Resource::time ? portable : std::max(own, portable);
}

}  // namespace etch::importer
