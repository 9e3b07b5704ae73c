// What the scheduler learns about each node before it tries any chain: its row rule, and its memory
// and time in the baseline ("plain") plan, which runs layer by layer.
#pragma once

#include "plan/plan.hpp"
#include "schedule/row_rule.hpp"

namespace etch::importer {

struct Site {
  const Node* node = nullptr;
  std::optional<RowRule> rule;
  int last_user = -1;
  bool copies = false;  // it is a view whose operand has to be copied first
  bool is_fused = false;
  std::int64_t bytes = 0;
  std::int64_t scratch = 0;
  double cycles = 0;
  double product_cycles = 0;  // the part of `cycles` spent on multiply-accumulates
};

class Survey {
 public:
  Survey(Graph& graph, const Settings& settings);

  // The corresponding value in the baseline plan, which was made from a copy of the graph.
  [[nodiscard]] const Value* twin(const Value* value) const { return &planned_.values[value->id]; }
  // The site that makes a value, or -1 for a constant or a value that the planner added.
  [[nodiscard]] int producer(const Value* value) const {
    return value->id < std::ssize(producers_) ? producers_[value->id] : -1;
  }

  std::vector<Site> sites;  // in the graph's order
  Plan plain;
  double plain_cycles = 0;
  int source = -1;  // the site of the --by-rows input, or -1

 private:
  void measure_sites(const Settings& settings);
  void choose_rules();

  Graph planned_;
  std::vector<int> producers_;  // by value id
};

}  // namespace etch::importer
