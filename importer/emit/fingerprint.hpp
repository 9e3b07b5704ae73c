// The fingerprint of a file of weights. Firmware accepts only files that have its own.
//
// It covers what gives the file's bytes their meaning: the inputs and outputs with their class
// names, the operations, and the place, type and packing of everything that those read from the
// file. It leaves out the names of nodes and variables, the arena, and the library's source, so a
// change to any of those leaves deployed devices able to take new weights.
#pragma once

#include <unordered_map>

#include "emit/interface.hpp"

namespace etch::importer {

// Where the code finds things in the file.
struct FileLayout {
  std::unordered_map<const Value*, std::string>
      arrays;  // the C++ that reads each: type and offsets
  std::unordered_map<const Node*, std::vector<std::int64_t>> numbers;  // offsets, by their reader
  std::string code = {};  // in C, where the file has a layout of its own: whatever reads it
};

std::uint64_t fingerprint_of(const Interface& model, const FileLayout& file);

}  // namespace etch::importer
