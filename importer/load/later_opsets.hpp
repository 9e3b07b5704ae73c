// What ONNX added to its operators after the release of libonnx that etch is built with, whose
// schemas stop at opset 27. The facts are from the definitions in onnx 1.24. Operators that are
// wholly new need nothing here, since their entries in ops/ check their own operands.
#pragma once

#include <algorithm>

#include "load/source.hpp"

namespace etch::importer {

inline constexpr int newest_opset = 29;

inline bool is_later_attribute(const source::Node& node, std::string_view name) {
  struct Addition {
    std::string_view op;
    int opset;
    std::string_view name;
  };
  static constexpr Addition additions[] = {
      {"Attention", 25, "left_window_size"},
      {"Attention", 25, "right_window_size"},
      {"CausalConvWithState", 29, "dilation"},
      {"HammingWindow", 29, "alpha"},
      {"HammingWindow", 29, "beta"},
      {"LinearAttention", 29, "v_num_heads"},
      {"MeanVarianceNormalization", 29, "epsilon"},
      {"SpaceToDepth", 28, "mode"},
  };
  return node.domain.empty() && std::ranges::any_of(additions, [&](const Addition& each) {
           return each.op == node.op && each.opset <= node.opset && each.name == name;
         });
}

// Element types that the operator's data may now have too.
inline std::vector<DType> later_types(std::string_view op) {
  using enum DType;
  if (op == "BitShift") return {int8, int16, int32, int64};
  if (op == "Celu") return {float16, bfloat16, float64};
  for (const std::string_view other :
       {"Compress", "Einsum", "OneHot", "Optional", "OptionalGetElement", "OptionalHasElement",
        "ReverseSequence", "Unique"}) {
    if (op == other) return {bfloat16};
  }
  return {};
}

}  // namespace etch::importer
