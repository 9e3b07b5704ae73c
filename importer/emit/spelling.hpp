// How types, numbers, sizes and text are written in C++.
#pragma once

#include "etch/core/status.hpp"
#include "graph/graph.hpp"

namespace etch::importer {

std::string cpp_type(DType type);
std::string c_type(DType type);  // 16-bit floats are passed as uint16_t
// "1, etch::upto(8)"
std::string template_extents(const dims& declared);
// The type of a contiguous view in this axis order, using the shortest alias.
std::string view_type(const std::string& element, const TensorType& type, const dims& order);

// One element of a constant as an expression of exactly its type.
std::string literal(const Constant& constant, std::int64_t index = 0);
std::string literal(float number);
std::string literal(double number);
// The same for an initialiser list, where the type need not be spelt.
std::string list_item(const Constant& constant, std::int64_t index);
// User text as a string literal.
std::string string_literal(std::string_view text);

std::string size_code(const Extent& extent, const Extent::Naming& name_of);
// ", a, b": the bounded extents of `shape`, as further arguments.
std::string bounded_sizes(const Shape& shape, const Extent::Naming& name_of);

std::string comma_separated(const std::vector<std::string>& items);
// etch::function<options>(arguments)
std::string library_call(std::string_view function, const std::vector<std::string>& options,
                         const std::vector<std::string>& arguments);
// Indexed by etch::status.
inline constexpr std::string_view status_names[] = {
    "ok",           "size_mismatch", "size_past_bound", "index_out_of_range", "invalid_value",
    "no_temporary", "cancelled",     "damaged_weights", "foreign_weights"};
std::string c_status(status code);
// A line that returns `code` from the model, naming `where`, if `condition` is true.
std::string fail_if(std::string_view condition, status code, std::string_view where);

}  // namespace etch::importer
