// What reports say about each chain of a plan.
#pragma once

#include "plan/plan.hpp"

namespace etch::importer {

struct ChainSummary {
  std::vector<std::string> layers;
  std::int64_t ring_bytes = 0;
  std::int64_t spared_bytes = 0;  // the largest tensor that it avoids holding whole
  std::int64_t weight_bytes = 0;  // reread for every block of rows

  [[nodiscard]] std::string text() const;
};
std::vector<ChainSummary> summarise_chains(const Graph& graph, const Plan& plan);

}  // namespace etch::importer
