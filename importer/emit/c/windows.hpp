// What convolutions, products and poolings share in C. A few sums are kept at a time, with the
// channels innermost, which is the form that a DSP's compiler vectorises and pipelines.
#pragma once

#include <functional>

#include "emit/c/step_writer.hpp"
#include "graph/layers.hpp"

namespace etch::importer::c {

std::string plus(const std::string& a, const std::string& b);

// Opens a loop over blocks of sums, and starts one. No block spans two groups of columns.
class Sums {
 public:
  Sums(StepWriter& out, std::int64_t columns, std::int64_t in_group, const std::string& type,
       const std::string& start = "0");

  [[nodiscard]] const std::string& first() const { return first_; }
  // Has `body` write its lines for each column of the block, where the next two have a meaning.
  void each(const std::function<void()>& body) const;
  [[nodiscard]] const std::string& sum() const { return sum_; }
  [[nodiscard]] std::string column() const { return block_ == 1 ? first_ : plus(first_, "lane"); }
  // A variable for each column.
  [[nodiscard]] std::string keep(const std::string& type, const std::string& value,
                                 const std::string& stem) const;

 private:
  StepWriter& out_;
  std::int64_t block_;
  std::string first_;
  std::string sum_;
};

// One tap of a window.
struct Taps {
  Index tap;
  Index position;          // in the input, after its batch and channel
  std::string inside;      // the condition that it is on the input; empty if it always is
  std::string in_padding;  // and that it is no further than the padding

  // Opens loops over them all, unless one is `chosen` by its row-major number.
  Taps(StepWriter& out, const Node& node, const WindowLayer& layer, const Index& at,
       const std::string& chosen = {});

  [[nodiscard]] Index in_image(const std::string& item, const std::string& channel) const;
  [[nodiscard]] Index in_filters(const std::string& filter, const std::string& channel) const;
};

// The loops of a product of the node's two inputs, with sums of `type`.
using Accumulate = std::function<std::string(const std::string& sum, const std::string& left,
                                             const std::string& right)>;
void multiply_matrices(StepWriter& out, const Node& node, const std::string& type,
                       const Accumulate& accumulate,
                       const std::function<std::string(const std::string&)>& result);

}  // namespace etch::importer::c
