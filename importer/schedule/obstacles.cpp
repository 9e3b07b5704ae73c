// Recognises the common reasons that a node cannot be streamed, and words them for the user.
#include "schedule/obstacles.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/layers.hpp"
#include "graph/recurrent.hpp"
#include "graph/routines.hpp"
#include "graph/views.hpp"

namespace etch::importer {
namespace {

bool comes_from(const Node& node, std::string_view op) {
  return std::ranges::count(node.origins, op, &Origin::op) > 0;
}

std::string_view likely_setting(const Node& node) {
  if (comes_from(node, "InstanceNormalization") || comes_from(node, "GroupNormalization"))
    return ". InstanceNorm and GroupNorm do that; BatchNorm, a LayerNorm over the channels and a "
           "cumulative layer norm all stream";
  if (comes_from(node, "Pad"))
    return ". Circular padding does that (padding_mode=\"circular\" in PyTorch), and so does "
           "reflection that is longer than the clip";
  if (const auto* layer = node.as<RecurrentCall>()) {
    if (layer->cell.direction == CellForm::Direction::bidirectional)
      return " (bidirectional=True in PyTorch, Bidirectional in Keras)";
    return layer->cell.direction == CellForm::Direction::reverse
               ? " (go_backwards=True in Keras)"
               : " (pack_padded_sequence in PyTorch, Masking in Keras)";
  }
  return {};
}

std::string work_along_time(const Node& node, int input, int axis) {
  if (const auto* call = node.as<Call>()) {
    for (int result = 0; result < node.output()->rank(); ++result) {
      const std::optional<CallAxis> each = call->along(node, result);
      if (each && each->inputs[input] == axis && !each->obstacle.empty()) return each->obstacle;
    }
  }
  if (const auto* layer = node.as<WindowLayer>();
      layer != nullptr && layer->window.padding != rules::auto_pad::none)
    return "with auto_pad and a stride (padding=\"same\" in Keras), the padding at its start "
           "depends on the length. " +
           how_to_fix(node.inputs[0]->shape[axis]);
  if (node.as<Softmax>() != nullptr || node.as<LayerNorm>() != nullptr)
    return "it normalises over all of time";
  if (node.as<Concat>() != nullptr)
    return "it joins tensors along time, and only padding by a constant, the edge or a reflection "
           "streams";
  if (node.as<Slice>() != nullptr)
    return "it runs backward in time, or from a step that is not fixed";
  if (node.as<Store>() != nullptr)
    return "it keeps a whole sequence, in a state, a branch or a loop";
  if (node.as<Fourier>() != nullptr)
    return "it is one transform over all of time, where an STFT would take a frame at a time";
  if (node.as<TopK>() != nullptr) return "it sorts the steps";
  if (node.as<Gather>() != nullptr || node.as<IndexedAccess>() != nullptr)
    return "it picks or places steps by indices that are not evenly spaced windows. " +
           how_to_fix(node.inputs[input]->shape[axis]);
  if (comes_from(node, "Resize") || comes_from(node, "Upsample"))
    return "it interpolates along time, which streams only with mode=\"nearest\" and a whole "
           "factor";
  return "etch cannot divide its work into steps along this axis";
}

}  // namespace

const Origin* known_as(const Node& node) {
  // A conversion that has been fused into a layer is not what the user knows it by.
  return node.origins.empty() ? nullptr : std::ranges::min(node.origins, {}, &Origin::converts);
}

void cannot_stream(const Node& node, std::string_view reason) {
  while (reason.ends_with(' ') || reason.ends_with('.')) reason.remove_suffix(1);
  const Origin* origin = known_as(node);
  if (origin == nullptr) refuse("--stream: {}", reason);
  refuse("node {:?} ({}) cannot be streamed: {}", origin->name, origin->op, reason);
}

std::string obstacle_in(const Node& node, int input, int axis) {
  return fmt::format("{}{}", work_along_time(node, input, axis), likely_setting(node));
}

std::string obstacle_in_head(const Node& node) {
  const auto is_constant = [](const Value* input) { return input->constant.has_value(); };
  if (node.as<MatMul>() != nullptr && std::ranges::none_of(node.inputs, is_constant))
    return "it compares every step with every other. Attention streams only under a constant mask "
           "that leaves each step a limited number of others, and is_causal=True alone leaves it "
           "all the earlier ones";
  const char* work =
      node.as<Reduce>() != nullptr || node.as<Pool>() != nullptr ? "it pools over all of time"
      : node.as<Slice>() != nullptr         ? "it takes steps at a fixed place in the clip"
      : node.as<RecurrentCall>() != nullptr ? "its last state needs the whole sequence"
                                            : "it mixes all the steps";
  return fmt::format("{}, and its result feeds every step{}", work,
                     node.as<RecurrentCall>() != nullptr ? "" : likely_setting(node));
}

std::string how_to_fix(const Extent& length) {
  if (length.is_constant()) return {};
  return fmt::format("If it is to work as for one length, give that with --dim {}=N",
                     length.symbols().front()->name);
}

}  // namespace etch::importer
