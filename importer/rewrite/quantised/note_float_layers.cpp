// Records which ONNX nodes of a quantised model fall back to floats, and why. It runs after the
// integer layers are made, and before quantised constants are folded.
#include <algorithm>

#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {

namespace {

// Where a float tensor's values come from. With several inputs, the later enumerator wins.
enum class Source { real, weights, computed, scaled_at_run_time, stored };

bool moves(const Node& node) {
  return only_selects(node) || picks(node) || changes_precision(node);
}

class Survey {
 public:
  explicit Survey(Graph& graph) : graph_(graph) {}

  void visit(const Node& node) {
    const Source source = strongest_input(node);
    const bool has_constants = std::ranges::all_of(node.inputs, [&](const Value* input) {
      return is_constant(input) || source_of(input) == Source::weights;
    });
    Source result = source > Source::weights ? Source::computed : Source::real;
    if (has_constants && std::ranges::any_of(node.inputs, [](const Value* input) {
          return input->quantisation != nullptr;
        })) {
      result = Source::weights;
    } else if (node.as<Dequantise>() != nullptr) {
      result = Source::stored;
    } else if (moves(node) || has_constants) {
      result = source;
    } else if (!node.origins.empty() && node.origins.back()->dequantises()) {
      result = Source::scaled_at_run_time;
    }
    for (const Value* output : node.outputs) {
      if (is_floating(output->type)) sources_[output] = result;
    }
    if (source == Source::real || has_constants || !computes_in_float(node)) return;
    for (const Origin* origin : node.origins) {
      if (!origin->converts()) graph_.through_float.try_emplace(origin, reason_for(node, source));
    }
  }

 private:
  [[nodiscard]] Source source_of(const Value* value) const {
    // Blocks and 32-bit integers are dequantised as they are read.
    if (is_constant(value) && is_floating(value->type) && value->rank() > 1 &&
        value->origin != nullptr && value->origin->dequantises())
      return Source::weights;
    const auto found = sources_.find(value);
    return found != sources_.end() ? found->second : Source::real;
  }

  [[nodiscard]] Source strongest_input(const Node& node) const {
    Source strongest = Source::real;
    for (const Value* input : node.inputs) strongest = std::max(strongest, source_of(input));
    return strongest;
  }

  // Whether a Quantise follows, past element-wise work and what only moves values.
  static bool is_quantised_again(const Node& node) {
    std::vector reached{&node};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      if (reached[next]->as<Quantise>() != nullptr) return true;
      for (const Value* output : reached[next]->outputs) {
        for (const Node* user : output->users) {
          const bool passes =
              user->as<Elementwise>() != nullptr || moves(*user) || user->origins == node.origins;
          if (passes && std::ssize(reached) < longest_search) reached.push_back(user);
        }
      }
    }
    return false;
  }

  [[nodiscard]] std::string reason_for(const Node& node, Source strongest) const {
    const auto reads = [&](Source source, bool constants) {
      return std::ranges::any_of(node.inputs, [&](const Value* input) {
        return is_floating(input->type) && is_constant(input) == constants &&
               source_of(input) == source;
      });
    };
    if (strongest == Source::weights) return "its weights are quantised, but its input is not";
    if (reads(Source::scaled_at_run_time, false))
      return "its input has more than 16 bits, or no single constant scale";
    if (reads(Source::computed, false)) return "its input is computed in float";
    if (reads(Source::real, false)) return "one of its inputs is not quantised";
    if (node.operation->role() == Role::producer && reads(Source::real, true))
      return "its weights are not quantised";
    if (!is_quantised_again(node)) return "its result is not quantised with one constant scale";
    return "there is no integer form of it for these types, scales and shapes";
  }

  Graph& graph_;
  std::map<const Value*, Source> sources_;
};

}  // namespace

void note_float_layers(Graph& graph) {
  Survey survey(graph);
  for (const Node& node : graph.nodes) survey.visit(node);
}

}  // namespace etch::importer
