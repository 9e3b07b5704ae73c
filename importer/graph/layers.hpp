// The operations that are expressions of the library but not element-wise.
#pragma once

#include "etch/core/window_rules.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

// The template arguments that describe `window`, leaving out its size and every default.
std::vector<std::string> window_options(const rules::window& window);
// The same with the size, for pooling.
std::vector<std::string> pool_options(const rules::window& window, bool counts_padding);
// etch::function<options>(arguments)
std::string library_call(std::string_view function, const std::vector<std::string>& options,
                         const std::vector<std::string>& arguments);

// Inputs: the image, and filters whose shape is `filters` even once they are packed.
struct Conv final : Operation {
  rules::window window;
  std::int64_t groups;
  Integers filters;

  Conv(const rules::window& shape, std::int64_t group_count, Integers filter_shape)
      : window(shape), groups(group_count), filters(std::move(filter_shape)) {}
  [[nodiscard]] Role role() const override { return Role::producer; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, std::span<const layout> inputs,
                                           const Settings& settings) const override;
};

// Both operands have at least two axes.
struct MatMul final : Operation {
  [[nodiscard]] Role role() const override { return Role::producer; }
  [[nodiscard]] std::string name() const override { return "matmul"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, std::span<const layout> inputs,
                                           const Settings& settings) const override;
};

struct Pool final : Operation {
  enum class Kind { max, sum, average, average_with_padding };
  Kind kind;
  rules::window window;

  Pool(Kind combining, const rules::window& shape) : kind(combining), window(shape) {}
  [[nodiscard]] Role role() const override { return Role::producer; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
};

// A library function over some axes: a reduction, which keeps them as 1, a softmax or a norm.
struct Sweep final : Operation {
  std::string function;
  axis_set axes;
  std::optional<float> epsilon;  // a norm's last argument

  Sweep(std::string called, axis_set along, std::optional<float> last = {})
      : function(std::move(called)), axes(along), epsilon(last) {}
  [[nodiscard]] bool reduces() const {
    return !function.ends_with("softmax") && !function.ends_with("norm");
  }
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override { return function; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0 && !reduces(); }
};

// The planner turns this into a variable whose slices the inputs are written to.
struct Concat final : Operation {
  int axis;

  explicit Concat(int along) : axis(along) {}
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override { return "concat"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

}  // namespace etch::importer
