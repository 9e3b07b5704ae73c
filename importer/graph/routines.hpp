// The routines for indexing, sorting, signals and trees. Recurrent layers, resizing and the integer
// routines have files of their own.
#pragma once

#include "graph/call.hpp"

namespace etch::importer {

// A routine that selects elements of its first input along `axis`, at positions in its second
// input.
struct Picking : Call {
  int axis;

  Picking(std::string called, int chosen, Convention way)
      : Call(std::move(called), {{"axis", std::int64_t{chosen}}}, {}, std::move(way)),
        axis(chosen) {}
  [[nodiscard]] virtual bool only_copies() const { return true; }
};

struct Gather final : Picking {
  explicit Gather(int chosen) : Picking("gather", chosen, returns_status) {}
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
};

// An embedding lookup. Inputs: a table with weight-only quantisation, and the indices of rows.
struct NarrowGather final : Call {
  NarrowGather() : Call("narrow::gather", {}, {}, returns_status) {}
};

// GatherElements, GatherND and their scatters. Inputs: the data, the indices and any updates.
struct IndexedAccess final : Call {
  // The axis that the indices of a GatherElements or ScatterElements run along. It is empty for the
  // ND forms, where the last axis of the indices holds the leading coordinates.
  std::optional<int> axis;
  std::optional<Fn> scatters;  // how an update is combined with what is there

  static IndexedAccess gather_elements(int axis);
  static IndexedAccess gather_nd(int batch_axes);
  static IndexedAccess scatter_elements(int axis, Fn combine);
  static IndexedAccess scatter_nd(Fn combine);
  [[nodiscard]] bool may_overwrite(int index) const override { return scatters && index == 0; }

 private:
  IndexedAccess(std::string called, Attributes compiled, std::optional<int> replaced,
                std::optional<Fn> combine)
      : Call(std::move(called), std::move(compiled), {}, returns_status),
        axis(replaced),
        scatters(combine) {}
};

// Along the last axis. Outputs: the values, and their indices.
struct TopK final : Call {
  bool wants_largest;

  explicit TopK(bool largest)
      : Call("top_k", {{"wanted", Enumerator{"extreme", largest ? "largest" : "smallest"}}}, {},
             returns_status),
        wants_largest(largest) {}
};

// A routine whose number of results depends on the data, such as NonZero. It sets the symbol
// `count`. Outputs are allocated for the largest count, and written contiguously for the actual
// one.
struct Counting : Call {
  std::shared_ptr<Symbol> count;

  Counting(std::shared_ptr<Symbol> results, std::string called, Attributes compiled = {},
           Attributes passed = {})
      : Call(std::move(called), std::move(compiled), std::move(passed), returns_status),
        count(std::move(results)) {}
  [[nodiscard]] std::vector<Symbol*> defines() const final { return {count.get()}; }
};

// Non-maximum suppression. Inputs: the boxes, the scores in any layout, the IoU threshold and,
// optionally, a score threshold.
struct Suppression final : Counting {
  Suppression(std::shared_ptr<Symbol> chosen, Attributes rule)
      : Counting(std::move(chosen), "non_max_suppression", {}, {{"rule", std::move(rule)}}) {
    convention.takes_scratch = true;
  }
  [[nodiscard]] std::optional<dims> input_order(const Node& node, int index) const override {
    return index == 1 ? std::nullopt : Call::input_order(node, index);
  }
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

// 0, 1, 2 and so on.
struct Iota final : Call {
  Iota() : Call("iota") {}
};

// Running sums or products.
struct Cumulative final : Call {
  Fn function;
  int axis;
  bool is_reversed;

  Cumulative(Fn combine, int running, bool reversed)
      : Call("cumulative",
             {{"function", combine}, {"axis", std::int64_t{running}}, {"reverse", reversed}}),
        function(combine),
        axis(running),
        is_reversed(reversed) {}
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// The Fourier transform of each frame of some signals. Inputs: the signals, as (batch, samples, 1
// or 2), the twiddle factors, and perhaps a window.
struct Fourier final : Call {
  Extent hop;

  Fourier(const Extent& step, bool has_window)
      : Call("stft", {}, {{"hop", step}},
             {.takes_backend = true,
              .status = Convention::Status::always_ok,
              .takes_scratch = true,
              .absent = {false, false, !has_window}}),
        hop(step) {}
  [[nodiscard]] std::optional<CallAxis> along(const Node& node, int result) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

// The votes of decision trees, summed or as their maximum. `etch/ops/trees.hpp` has the format.
struct Trees final : Call {
  bool sums;
  int feature_bits;

  Trees(bool adds, int bits)
      : Call(adds ? "sum_trees" : "max_trees", {{"feature_bits", std::int64_t{bits}}}),
        sums(adds),
        feature_bits(bits) {}
};

// Copies a block of rows out of a ring buffer. Inputs: the ring, and the padding value for rows
// that lie outside the tensor.
struct ReadRows final : Call {
  int axis;
  RingRows rows;

  ReadRows(int running, RingRows range);
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::optional<dims> input_order(const Node& /*node*/,
                                                int /*index*/) const override {
    return std::nullopt;
  }
  [[nodiscard]] std::optional<dims> output_order(const Node& /*node*/,
                                                 int /*index*/) const override {
    return std::nullopt;
  }
};

}  // namespace etch::importer
