// The routines that implement Resize. Precomputed tables say which input positions (taps) each
// output position reads, and with what weights.
#pragma once

#include <algorithm>

#include "graph/quantised.hpp"
#include "graph/routines.hpp"

namespace etch::importer {

// In a chain, such a routine's first input may be a ring buffer. The table then lists ring slots.
struct ReadsByTable {
  struct Rows {
    int axis;
    RingRows rows;
    Extent count;
  };
  std::optional<Rows> rows_read;  // the input rows that each block reads
};

// Resizes one axis. Inputs: the tensor, the taps' positions and, with more than one tap, their
// weights.
struct Resample final : Picking, ReadsByTable {
  bool has_one_tap;

  Resample(int resized, bool copies)
      : Picking("resample", resized, {.takes_backend = true}), has_one_tap(copies) {}
  [[nodiscard]] bool only_copies() const override { return has_one_tap; }
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override {
    CallAxis rows = rows_of_first(node, result);
    if (result == axis) rows.tables = has_one_tap ? std::vector{1} : std::vector{1, 2};
    return rows;
  }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "resize"; }
  [[nodiscard]] std::optional<dims> input_order(const Node& /*node*/, int index) const override {
    return index == 0 ? std::nullopt : std::optional(row_major_order::of(2));
  }
  // The result keeps its operand's layout, unless it ends up as a model's output, which is
  // row-major. In that case the first Resample changes the layout, while the tensor is still small.
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const override {
    const Value* result = node.output();
    for (int pass = 1; pass < max_rank; ++pass) {
      const Node* user = result->sole_user();
      if (user != nullptr && user->as<Resample>() != nullptr) result = user->output();
    }
    const auto& users = result->users;
    const bool leaves = users.empty() || std::ranges::any_of(users, [](const Node* each) {
                          const auto* target = made_by<Variable>(each->inputs[0]);
                          return each->as<Store>() != nullptr && target != nullptr &&
                                 target->kind == Variable::Kind::output;
                        });
    return leaves ? std::optional(row_major_order::of(node.output()->rank())) : std::nullopt;
  }
};

// Resizes two axes at once, on integers. Inputs: a (batch, height, width, channels) tensor, the
// positions and weights of the vertical taps, and those of the horizontal taps.
struct QuantisedResize final : QuantisedCall, ReadsByTable {
  explicit QuantisedResize(Attributes terms) : QuantisedCall("resize", std::move(terms)) {
    convention.takes_scratch = true;
  }
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override {
    if (result > 1) return {};
    CallAxis rows = rows_of_first(node, result);
    if (result == 1) rows.tables = {1, 2};
    return rows;
  }
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

}  // namespace etch::importer
