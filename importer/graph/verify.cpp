// Checks that values are defined before use and in scope, that blocks nest, that lists of users are
// current, and that each node's types are valid.
#include "graph/verify.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "graph/print.hpp"
#include "graph/statements.hpp"

namespace etch::importer {
namespace {

std::string_view quantisation_fault(const Value& value) {
  if (value.quantisation == nullptr) return {};
  const Quantisation& by = *value.quantisation;
  if (!is_integral(value.type)) return "a quantised tensor is not of an integer type";
  if (by.scales.empty() || by.scales.size() != by.zero_points.size())
    return "a tensor has not as many scales as zero points";
  if (by.is_per_tensor()) return {};
  if (by.axis < 0 || by.axis >= value.rank()) return "a tensor lacks the axis of its scales";
  const std::int64_t extent = value.shape[by.axis].bound();
  const std::int64_t wanted =
      by.block == 0 ? extent
                    : value.count().bound() / max_of(extent, 1) * ceil_div(extent, by.block);
  return std::ssize(by.scales) == wanted ? "" : "a tensor has the wrong number of scales";
}

class Verifier {
 public:
  std::string_view fault_in(const Node& node) {
    for (const Value* input : node.inputs) {
      ++uses_[input];
      if (input->producer == nullptr ? !input->constant : !in_sight_.contains(input))
        return "an input is not made before it, in a block that is still open";
      if (const auto fault = quantisation_fault(*input); !fault.empty()) return fault;
    }
    for (const Value* output : node.outputs) {
      if (output->producer != &node) return "an output names another producer";
      in_sight_.insert(output);
      blocks_.back().push_back(output);
    }
    if (const Control* control = node.as<Control>()) {
      if (control->closes() && blocks_.size() == 1) return "no block is open";
      if (control->closes()) {
        for (const Value* value : blocks_.back()) in_sight_.erase(value);
        blocks_.pop_back();
      }
      if (control->opens()) blocks_.emplace_back();
    }
    return node.operation->fault(node);
  }

  [[nodiscard]] std::string_view fault_at_end(const Graph& graph) const {
    if (blocks_.size() != 1) return "a block is never closed";
    const auto knows_its_users = [&](const Value& value) {
      const auto found = uses_.find(&value);
      return value.users.size() == (found == uses_.end() ? 0 : found->second);
    };
    return std::ranges::all_of(graph.values, knows_its_users) ? "" : "a list of users is stale";
  }

 private:
  std::unordered_set<const Value*> in_sight_;
  std::vector<std::vector<const Value*>> blocks_{1};
  std::unordered_map<const Value*, std::size_t> uses_;
};

}  // namespace

void verify(const Graph& graph, std::string_view pass) {
  Verifier verifier;
  for (const Node& node : graph.nodes) {
    if (const std::string_view fault = verifier.fault_in(node); !fault.empty()) {
      throw std::logic_error(
          fmt::format("after {}, in `{}`: {}", pass, GraphPrinter().line(node), fault));
    }
  }
  if (const std::string_view fault = verifier.fault_at_end(graph); !fault.empty())
    throw std::logic_error(fmt::format("after {}: {}", pass, fault));
}

}  // namespace etch::importer
