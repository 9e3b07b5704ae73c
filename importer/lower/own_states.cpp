// Adds the states that a file declares to the user's request.
#include "lower/own_states.hpp"

#include <algorithm>

#include "lower/order.hpp"

namespace etch::importer {

Request with_own_states(Request request, const source::Model& model) {
  if (model.states.empty()) return request;
  if (request.outputs.empty()) {
    for (const source::Declaration& output : model.graph.outputs)
      request.outputs.push_back(output.name);
    for (const auto& [input, output] : model.states) std::erase(request.outputs, output);
  }
  // A state that the user gives a value is an ordinary input.
  std::map<std::string, std::string> left = model.states;
  std::erase_if(left, [&](const auto& pair) {
    return request.states.contains(pair.first) || request.constants.contains(pair.first) ||
           std::ranges::count(request.samples, pair.first, &Request::Sample::input) > 0;
  });
  // The next value of a state may in turn depend on another.
  for (std::size_t before = 0;
       !left.empty() && std::exchange(before, left.size()) != left.size();) {
    for (const source::Node* node : needed_nodes(model.graph, request.outputs,
                                                 {request.inputs.begin(), request.inputs.end()})) {
      for (const std::string& name : names_read(*node)) {
        if (auto pair = left.extract(name)) {
          request.outputs.push_back(pair.mapped());
          request.states.insert(std::move(pair));
        }
      }
    }
  }
  // The remaining states are never read. Making them constants keeps them out of the interface.
  for (const auto& [input, output] : left) request.constants[input] = "0";
  return request;
}

}  // namespace etch::importer
