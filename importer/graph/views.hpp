// Operations that only change how memory is looked at.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

struct View : Operation {
  [[nodiscard]] Role role() const final { return Role::view; }
  // The result's layout, by the library's own rule; none if the operand has to be copied first.
  [[nodiscard]] virtual std::optional<layout> apply(const Node& node,
                                                    const layout& operand) const = 0;
};

// Views nest in the generated code, where compilers limit the depth of brackets and templates.
inline constexpr int most_nested_views = 32;

// Transpose, squeeze or unsqueeze: axis i is the operand's `sources[i]`, or new where that is -1.
struct Rearrange final : View {
  dims sources;

  explicit Rearrange(const dims& axes) : sources(axes) {}
  [[nodiscard]] std::string name() const override { return "transpose"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

struct Reshape final : View {
  [[nodiscard]] std::string name() const override { return "reshape"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

struct Slice final : View {
  int axis;
  Extent start;
  std::int64_t step;

  Slice(int along, Extent first, std::int64_t stride)
      : axis(along), start(std::move(first)), step(stride) {}
  [[nodiscard]] std::string name() const override { return "slice"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

struct Expand final : View {
  [[nodiscard]] std::string name() const override { return "broadcast"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<layout> apply(const Node& node, const layout& operand) const override;
};

}  // namespace etch::importer
