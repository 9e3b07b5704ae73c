// The fingerprint of a weights file: a hash that lets firmware reject a file made for other code.
//
// It covers everything that gives the file's bytes their meaning: the inputs and outputs with their
// class labels, the operations, and the offset, type and packing of whatever they read from the
// file. It leaves out the names of nodes and variables, the arena and the library's source, so
// deployed devices can still take new weights after a change to those.
#pragma once

#include <unordered_map>

#include "emit/interface.hpp"

namespace etch::importer {

// Where the code finds things in the file.
struct FileLayout {
  std::unordered_map<const Value*, std::string>
      arrays;  // the C++ that reads each: type and offsets
  // the offsets of scalars, by node
  std::unordered_map<const Node*, std::vector<std::int64_t>> numbers;
  std::string code = {};  // for C, whose file has its own layout: all the code that reads it
};

std::uint64_t fingerprint_of(const Interface& model, const FileLayout& file);

}  // namespace etch::importer
