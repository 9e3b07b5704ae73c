// The model's constants: arrays in a header, or a binary file where compilers would choke on those.
#pragma once

#include <unordered_map>

#include "emit/emit.hpp"

namespace etch::importer {

class Weights {
 public:
  explicit Weights(const Interface& model) : model_(model) {}

  // The constant's qualified name. Equal constants share one.
  std::string name_of(const Value* constant);
  [[nodiscard]] Files files() const;

 private:
  struct Entry {
    const Value* value;
    std::string name;
  };

  const Interface& model_;
  Identifiers identifiers_;
  std::vector<Entry> entries_;
  std::unordered_multimap<std::string_view, std::size_t> by_contents_;
};

// The constants that a plan reads, equal ones once, and their bytes together.
std::vector<const Value*> distinct_constants(const Graph& graph);
std::int64_t weight_bytes(const Graph& graph);

}  // namespace etch::importer
