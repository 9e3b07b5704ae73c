// Weight-only quantisation in C: weights of 2, 4 or 8 bits, or float16, that multiply floats. Each
// is converted as it is read. `etch/kernels/narrow/layout.hpp` describes how they are stored.
#pragma once

#include "emit/c/windows.hpp"
#include "etch/kernels/narrow/layout.hpp"

namespace etch::importer::c {

class NarrowMatrix {
 public:
  using Weight = std::function<std::string()>;
  using Use = std::function<void(const std::string& k, const Weight& weight)>;

  // Empty if the weights are not stored in this way.
  static std::optional<NarrowMatrix> of(StepWriter& out, const Value* weights);

  [[nodiscard]] const kernels::narrow::matrix_layout& layout() const { return layout_; }
  // Loops over the matrix's depth, and calls `use` to write the loop's body. Each column of the
  // tile reads the row `first` + column, so call `weight` inside `sums.for_each_column`.
  void for_each_weight(Accumulators& sums, const std::string& first, const Use& use) const;
  [[nodiscard]] std::string element(const std::string& row, const std::string& k) const;

 private:
  NarrowMatrix(StepWriter& out, const Constant& stored, const kernels::narrow::matrix_layout& rows);

  // Blocks of weights share a scale and a zero point, and are numbered through all the rows.
  [[nodiscard]] std::string field(const std::string& block, const std::string& place) const;
  [[nodiscard]] std::string scale(const std::string& block) const;
  [[nodiscard]] std::string zero(const std::string& block) const;

  StepWriter& out_;
  kernels::narrow::matrix_layout layout_;
  Array values_;
  Array scales_;
  Array zeros_;
};

}  // namespace etch::importer::c
