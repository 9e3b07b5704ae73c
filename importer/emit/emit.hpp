// The entry point of code generation: turns a planned graph into C++ or C source files.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"
#include "emit/lay_out.hpp"

namespace etch::importer {

// The model's own files. They point into the graph's constants, so the graph has to outlive them.
Files emit(const Interface& model);
// The CMakeLists.txt of a folder with these models in it.
std::string emit_cmake_lists(const std::set<std::string>& models);
std::string emit_make_rule(const fs::path& target, const std::set<fs::path>& prerequisites);

// The parts of `emit`.
Files emit_headers(const Interface& model, std::string_view further_c_declarations = {});
std::string emit_c_functions(const Interface& model);
std::string emit_cmake_target(const Interface& model, const Files& sources);
std::string c_constants(const Interface& model, const Interface::Tensor& tensor);
std::string cpp_constants(const Interface& model, const Interface::Tensor& tensor);

}  // namespace etch::importer
