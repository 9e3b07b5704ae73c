// What a node does, counted in quantities that each have a rate: so many multiply-accumulates, so
// many results to requantise. This knows the kernels' algorithms, and rates.hpp knows the cores.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

// Amounts, by names such as "int8 conv: products". The first word is the kind of number, or "any".
using Work = std::map<std::string, double>;

inline void add(Work& sum, const Work& more, double times = 1) {
  for (const auto& [term, amount] : more) sum[term] += amount * times;
}

// The family of kernels that runs the node, such as "int8 conv" or "float softmax". Element-wise
// nodes are all "any loop".
std::string kernel_of(const Node& node);
inline constexpr std::string_view loop_kernel = "any loop";

// For each function that an element-wise node applies, its family, such as "float exp".
std::vector<std::string> functions_of(const Node& node);

// Of one run of the node at its largest shape. It leaves out whatever depends on layouts.
Work work_of(const Node& node, const Settings& settings);

// The arrays on the stack whose lengths come from the model.
std::int64_t local_array_bytes(const Node& node, const Settings& settings);

inline double elements_of(const TensorType* tensor) {
  return static_cast<double>(tensor->count().bound());
}

}  // namespace etch::importer
