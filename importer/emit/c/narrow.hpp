// Weights that stay narrower than the floats they multiply. `etch/kernels/narrow/layout.hpp` has
// their layout.
#pragma once

#include "emit/c/windows.hpp"
#include "etch/kernels/narrow/layout.hpp"

namespace etch::importer::c {

class NarrowMatrix {
 public:
  using Weight = std::function<std::string()>;
  using Use = std::function<void(const std::string& k, const Weight& weight)>;

  // Nothing if the weights are not packed so.
  static std::optional<NarrowMatrix> of(StepWriter& out, const Value* weights);

  [[nodiscard]] const kernels::narrow::matrix_layout& layout() const { return layout_; }
  // Loops along the rows `first` + column of a tile of sums. `weight` is for use in `sums.each`.
  void along(Sums& sums, const std::string& first, const Use& use) const;
  [[nodiscard]] std::string element(const std::string& row, const std::string& k) const;

 private:
  NarrowMatrix(StepWriter& out, const Constant& stored, const kernels::narrow::matrix_layout& rows);

  // Each is of the block with this number, counted through all rows.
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
