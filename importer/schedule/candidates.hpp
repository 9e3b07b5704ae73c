// The ways to run each stretch of a graph, with an estimate of the RAM and the time of each.
#pragma once

#include "plan/plan.hpp"
#include "schedule/chain.hpp"

namespace etch::importer {

struct Candidate {
  int from;  // the cuts that it lies between
  int to;
  std::int64_t rows;  // in a block of a chain; 0 for a layer at a time
  std::int64_t bytes;
  double added_work;  // in instructions
};

class Candidates {
 public:
  Candidates(Graph& graph, const Settings& settings);

  [[nodiscard]] const std::vector<Candidate>& all() const { return all_; }  // in order of `from`
  [[nodiscard]] int last_cut() const { return static_cast<int>(cuts_.size()) - 1; }
  [[nodiscard]] const Plan& plain_plan() const { return plain_; }
  [[nodiscard]] double plain_work() const { return plain_work_; }
  [[nodiscard]] Chain chain_of(const Candidate& candidate) const;
  [[nodiscard]] std::int64_t weight_bytes(const Candidate& candidate) const;

 private:
  // A place between nodes that no statement of the plain plan spans.
  struct Cut {
    int node;
    int step;
  };
  struct Site {
    std::optional<RowRule> rule;
    int last_user = -1;
    bool copies = false;  // it is a view, but of a copy
    bool is_fused = false;
    std::int64_t bytes = 0;
    std::int64_t scratch = 0;
    double work = 0;
    double products = 0;  // the part of the work that multiplies
  };

  void survey();
  void choose_rules();
  void find_cuts();
  void add_chains_from(int cut, const Integers& plain_bytes, std::int64_t worthwhile);
  // False if the node can neither join the chain that starts at `first` nor run before it.
  bool extend(Timetable& members, std::vector<int>& member_of, int first, int index) const;
  [[nodiscard]] Integers block_sizes(const Timetable& members) const;
  [[nodiscard]] Candidate estimate(const Timetable& members, Candidate chain,
                                   const std::vector<const Buffer*>& held) const;
  [[nodiscard]] dims order_of(const Member& member) const;
  [[nodiscard]] const Value* twin(const Value* value) const { return &planned_.values[value->id]; }

  const Settings& settings_;
  std::vector<Node*> nodes_;
  std::vector<int> producers_;  // by value id
  Graph planned_;               // a copy, as the plain plan has left it
  Plan plain_;
  double plain_work_ = 0;
  int source_ = -1;  // the node of the input that comes by rows
  std::vector<Site> sites_;
  std::vector<Cut> cuts_;
  std::vector<Candidate> all_;
};

}  // namespace etch::importer
