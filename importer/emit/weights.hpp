// The model's constants: arrays in a header, or a binary file where compilers would choke on those.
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
  // Where a number lies in a file of weights that come at run time.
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
    std::unordered_map<const Node*, std::vector<std::int64_t>> offsets;  // by their reader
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

// Small constants can be equal by chance, which other weights will not share. Large ones are tied.
inline constexpr std::int64_t most_bytes_equal_by_chance = 16 * 1024;

// Fills each --flash section with the constants whose bytes are read most often. Gives the name of
// each one's section, which is empty if there was no room for it.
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

// The constants that a plan reads, equal ones once, and their bytes together.
std::vector<const Value*> distinct_constants(const Graph& graph);
std::int64_t weight_bytes(const Graph& graph);

}  // namespace etch::importer
