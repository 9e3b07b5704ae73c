// Limits on how large a model may grow as its functions are inlined and its loops are unrolled.
#pragma once

#include "load/source.hpp"

namespace etch::importer {

// Counts the nodes that are lowered, and refuses a model at the first limit that it passes.
class LoweringWork {
 public:
  // Checks the nodes and the nesting of the model's functions and subgraphs, without expanding
  // them.
  explicit LoweringWork(const source::Model& model);

  [[nodiscard]] std::int64_t kept() const { return kept_; }
  void count_node();
  void expect(std::int64_t more_nodes) const;
  // Resets the count to `kept`, before a loop's body is lowered again with other shapes.
  void take_back_to(std::int64_t kept);

 private:
  std::int64_t model_nodes_;
  std::int64_t kept_ = 0;
  std::int64_t taken_back_ = 0;
};

}  // namespace etch::importer
