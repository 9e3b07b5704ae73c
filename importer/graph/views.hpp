// Views: operations that change a tensor's shape or strides without copying its elements.
#pragma once

#include "graph/graph.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct View : Operation {
  [[nodiscard]] Role role() const final { return Role::view; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_inputs; }
  [[nodiscard]] std::string_view fault(const Node& node) const final {
    return node.inputs[0]->type == node.output()->type ? "" : "it changes the element type";
  }
  // The result's layout, by the library's own rule; none if the operand has to be copied first.
  [[nodiscard]] virtual std::optional<layout> apply(const Node& node,
                                                    const layout& operand) const = 0;
};

// The value that owns the memory, found by following views back to their operands.
template <class Pointer>
Pointer beneath_views(Pointer value) {
  while (made_by<View>(value) != nullptr) value = value->producer->inputs[0];
  return value;
}

// Views nest in the generated code, where compilers limit the depth of brackets and templates.
inline constexpr int most_nested_views = 32;

// Transpose, squeeze or unsqueeze: axis i is the operand's `sources[i]`, or new where that is -1.
struct Rearrange final : View {
  dims sources;

  explicit Rearrange(const dims& axes) : sources(axes) {}
  // The operand's axes that remain, in their new order. They are sorted unless it transposes.
  [[nodiscard]] Integers kept_axes() const {
    Integers kept = to_integers(sources);
    std::erase(kept, -1);
    return kept;
  }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "transpose"; }
  [[nodiscard]] Attributes attributes() const override { return {{"axes", to_integers(sources)}}; }
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

struct Reshape final : View {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "reshape"; }
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

struct Slice final : View {
  int axis;
  Extent start;
  std::int64_t step;
  bool wraps = false;  // the operand is a ring buffer, so `start` is taken modulo its extent

  Slice(int along, Extent first, std::int64_t stride)
      : axis(along), start(std::move(first)), step(stride) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return wraps ? "ring_slice" : "slice";
  }
  [[nodiscard]] Attributes attributes() const override {
    return {{"axis", std::int64_t{axis}}, {"start", start}, {"step", step}};
  }
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

// The same integers, with another scale and zero point.
struct Reinterpret final : View {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "reinterpret"; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::optional<layout> apply(const Node& /*node*/,
                                            const layout& operand) const override {
    return operand;
  }
};

// The same stored integers, before any Reinterpret views.
template <class Pointer>
Pointer beneath_reinterprets(Pointer value) {
  while (made_by<Reinterpret>(value) != nullptr) value = value->producer->inputs[0];
  return value;
}

struct Expand final : View {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "broadcast"; }
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

}  // namespace etch::importer
