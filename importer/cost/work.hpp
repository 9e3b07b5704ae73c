// Counts the work that a node does: so many multiply-accumulates, so many results to requantise,
// and so on. Its cost is each amount times a rate. This file knows how the kernels work, and
// rates.hpp knows how fast each core is.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

// The amount of each term. A term's name has the form "KERNEL: QUANTITY", as in "int8 conv:
// products". The kernel's first word is the kind of number that it works on, or "any".
using Work = std::map<std::string, double>;

inline double real(std::int64_t count) { return static_cast<double>(count); }

inline void add(Work& sum, const Work& more, double times = 1) {
  for (const auto& [term, amount] : more) sum[term] += amount * times;
}

// The family of kernels that runs the node, such as "int8 conv" or "float softmax". Element-wise
// nodes are all "any loop".
std::string kernel_of(const Node& node);
inline constexpr std::string_view loop_kernel = "any loop";

// Functions that cost about the same form a family, such as "float exp" for exp, sigmoid and ELU.
// This gives the family of each function that an element-wise node applies.
std::vector<std::string> functions_of(const Node& node);

// The work of running the node once, at its largest shape. plan/cost.hpp adds what layouts cost.
Work work_of(const Node& node, const Settings& settings);

// The size of the kernel's arrays on the stack, where that depends on the model.
std::int64_t local_array_bytes(const Node& node, const Settings& settings);

inline double elements_of(const TensorType* tensor) {
  return static_cast<double>(tensor->count().bound());
}

}  // namespace etch::importer
