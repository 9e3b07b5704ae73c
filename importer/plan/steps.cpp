// Names the steps of a plan, relates them to their ONNX nodes, and prints the plan.
#include <algorithm>
#include <cctype>

#include "graph/elementwise.hpp"
#include "graph/print.hpp"
#include "graph/statements.hpp"
#include "graph/views.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

const Node& Step::leader() const {
  const auto works = [](const Node* node) {
    return node->operation->role() != Role::elementwise && node->as<Store>() == nullptr;
  };
  if (const auto found = std::ranges::find_if(nodes, works); found != nodes.end()) return **found;
  // Otherwise it is the last function, whose result may then be stored or put in another order.
  const auto computes = [](const Node* node) {
    return node->as<Store>() == nullptr && node->as<Copy>() == nullptr;
  };
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), computes);
  return last != nodes.rend() ? **last : root();
}

const Value* Step::result() const {
  if (root().as<Store>() != nullptr) return root().inputs[0];
  return root().outputs.empty() ? nullptr : root().output();
}

std::vector<const Origin*> Step::origins() const {
  std::vector<const Origin*> all;
  for (const Node* node : nodes) {
    all.insert(all.end(), node->origins.begin(), node->origins.end());
    for (const Value* input : node->inputs) {
      for (; made_by<View>(input) != nullptr; input = input->producer->inputs[0]) {
        all.insert(all.end(), input->producer->origins.begin(), input->producer->origins.end());
      }
    }
  }
  std::ranges::sort(all, {}, &Origin::position);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

const Origin* Step::leading_origin() const {
  const std::vector<const Origin*> all = leader().origins.empty() ? origins() : leader().origins;
  if (all.empty()) return nullptr;
  // The one that does the work, rather than a conversion around it.
  return std::ranges::min(all, {}, [](const Origin* origin) {
    return std::pair(origin->converts(), origin->position);
  });
}

std::string Step::operations() const {
  std::string text;
  for (const Node* node : nodes) text += (text.empty() ? "" : "+") + label_of(*node);
  return text;
}

void name_steps(Plan& plan) {
  int count = 0;
  for (Step& step : plan.steps) {
    if (step.writes.empty()) continue;
    std::string stem = step.leader().operation->name(step.leader());
    if (const auto scope = stem.find("::"); scope != std::string::npos) stem.replace(scope, 2, "_");
    step.name = fmt::format("{}{}{}", stem, std::isdigit(stem.back()) != 0 ? "_" : "", ++count);
  }
}

std::string to_text(const Graph& graph, const Plan& plan) {
  std::unordered_map<const Node*, const Step*> ending_in;
  for (const Step& step : plan.steps) ending_in[&step.root()] = &step;
  const auto place = [&](int index) {
    const Buffer& buffer = plan.buffers[index];
    if (buffer.space == Buffer::Space::caller) return std::string("the caller's");
    return fmt::format("{} {}..{}{}", buffer.space == Buffer::Space::state ? "state" : "arena",
                       buffer.offset, buffer.offset + buffer.bytes,
                       buffer.overwrites >= 0 ? " in place" : "");
  };
  GraphPrinter printer;
  std::string text;
  for (const Node& node : graph.nodes) {
    text += printer.line(node);
    const Value* result = node.outputs.empty() ? nullptr : node.output();
    if (result != nullptr && plan[result].fused) {
      text += " fused";
    } else if (result != nullptr && plan[result].destination != nullptr) {
      text += " into " + printer.reference(plan[result].destination);
    } else if (result != nullptr && plan[result].buffer >= 0) {
      if (plan[result].order != row_major_order::of(result->rank()))
        text += fmt::format(" order={}", to_integers(plan[result].order));
      text += " at " + place(plan[result].buffer);
    }
    if (const auto step = ending_in.find(&node); step != ending_in.end()) {
      if (step->second->scratch >= 0) text += ", scratch at " + place(step->second->scratch);
      if (!step->second->name.empty()) text += "  # " + step->second->name;
    }
    text += '\n';
  }
  return text;
}

}  // namespace etch::importer
