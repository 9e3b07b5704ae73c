// The routines of a Resize, which read the rows that a table lists.
#pragma once

#include <algorithm>

#include "graph/quantised.hpp"
#include "graph/routines.hpp"

namespace etch::importer {

// In a chain, the first input of such a routine may be a ring, and the table then lists its slots.
struct ReadsByTable {
  struct Rows {
    int axis;
    RingRows rows;
    Extent count;
  };
  std::optional<Rows> rows_read;  // by each block
};

// One axis. Inputs: the tensor, the positions of its taps, and their weights unless there is only
// one tap.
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
  // The result follows its operand, unless it is bound for the model's output. Then the first pass
  // turns it row-major, while it is still small.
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

// Two axes at once, on integers. Inputs: (batch, height, width, channels), then the positions and
// the weights of the taps down, and those of the taps across.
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
