// Emits the model's constants: as arrays in a header or, if they are too large to compile quickly,
// as a binary file that the assembler includes.
#pragma once

#include <unordered_map>

#include "emit/emit.hpp"

namespace etch::importer {

class Weights {
 public:
  explicit Weights(const Interface& model) : model_(model) {}

  // The constant's qualified name, which is made from `hint`. Equal constants share one. Packed
  // int8 filters have their `parameters` in the same object.
  std::string name_of(const Value* constant, const std::string& hint,
                      const Value* parameters = nullptr);
  // Adds a scalar to the weights file, and returns its offset.
  std::int64_t offset_of(const Constant& number, const Node& reader);
  [[nodiscard]] Files files() const;

  struct Array {
    const Value* value;
    std::string name;
  };
  struct Object {
    std::string name;
    std::string type;
    std::vector<std::size_t> arrays;
    std::vector<const Value*> values;  // the equal constants that it stands for
  };
  struct Numbers {
    std::string bytes;
    // by the node that reads them
    std::unordered_map<const Node*, std::vector<std::int64_t>> offsets;
  };

 private:
  // The array with this constant's elements.
  std::size_t array_of(const Value* constant, const std::string& hint);

  const Interface& model_;
  Identifiers identifiers_;
  std::vector<Array> arrays_;
  std::vector<Object> objects_;
  Numbers numbers_;
  std::map<std::pair<std::string, std::vector<std::size_t>>, std::size_t> by_definition_;
  std::unordered_multimap<std::string_view, std::size_t> by_contents_;
};

// With a weights file, equal constants are merged only above this size. Small ones may be equal by
// chance, and differ after retraining. Large equal ones are tied weights.
inline constexpr std::int64_t most_bytes_equal_by_chance = 16 * 1024;

// Fills each --flash section, fastest first, with the constants that have the most reads per byte.
// Returns each candidate's section, or an empty name if none had room.
struct FlashCandidate {
  std::int64_t bytes;
  double reads;
};
std::vector<std::string> flash_sections(const Interface& model,
                                        const std::vector<FlashCandidate>& candidates);

std::string_view contents_of(const Value* constant);
std::int64_t alignment_of(const Value* constant, const Target& target);
// The text of NAME_weights.hpp.
std::string weights_header(const Interface& model, std::string_view declarations);

// The constants that the graph reads, without duplicates, and their total size.
std::vector<const Value*> distinct_constants(const Graph& graph);
std::int64_t weight_bytes(const Graph& graph);

}  // namespace etch::importer
