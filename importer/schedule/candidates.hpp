// Lists the ways to run each stretch of a graph, layer by layer or as a chain, with estimates of
// the RAM and the time of each. schedule.cpp chooses among them.
#pragma once

#include "schedule/chain.hpp"
#include "schedule/chain_estimate.hpp"

namespace etch::importer {

struct Candidate {
  int from;  // it covers the nodes between these two cuts
  int to;
  std::int64_t rows;  // the chain's block height; 0 for layer by layer
  std::int64_t bytes;
  double added_cycles;
};

class Candidates {
 public:
  Candidates(Graph& graph, const Settings& settings);

  [[nodiscard]] const std::vector<Candidate>& all() const { return all_; }  // in order of `from`
  [[nodiscard]] int last_cut() const { return static_cast<int>(cuts_.size()) - 1; }
  [[nodiscard]] const Plan& plain_plan() const { return survey_.plain; }
  [[nodiscard]] double plain_cycles() const { return survey_.plain_cycles; }
  [[nodiscard]] Chain chain_of(const Candidate& candidate) const;
  [[nodiscard]] std::int64_t weight_bytes(const Candidate& candidate) const;

 private:
  // A point between two nodes where a chain may start or end: no fused expression crosses it.
  struct Cut {
    int node;
    int step;
  };

  void find_cuts();
  void add_chains_from(int cut, const Integers& plain_bytes, std::int64_t worthwhile);
  // Adds node `index` to the chain that starts at node `first`, or lets it run before the chain.
  // Returns false if it can do neither.
  bool extend(Timetable& members, std::vector<int>& member_of, int first, int index) const;
  [[nodiscard]] Integers block_sizes(const Timetable& members) const;
  [[nodiscard]] std::vector<const Buffer*> held_at(int step) const;
  [[nodiscard]] dims order_of(const Member& member) const;

  const Settings& settings_;
  Survey survey_;
  BlockPrices prices_;
  std::vector<Cut> cuts_;
  std::vector<Candidate> all_;
};

}  // namespace etch::importer
