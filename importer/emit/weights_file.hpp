// Weights that come at run time: their file, and the code that checks and reads it. The format is
// that of etch/ops/weights_file.hpp.
#pragma once

#include "emit/weights.hpp"

namespace etch::importer {

inline std::string weights_file_name(const Interface& model) {
  return model.options.name + ".weights";
}

// The offset of the scalars, which follow the header and the scales of the inputs and outputs.
std::int64_t first_number(const Interface& model);

// The bytes before those scalars, with the header still blank.
std::string start_of_weights_file(const Interface& model);
// Fills in the header of a file that is otherwise whole.
Contents finished_weights_file(Contents file, std::uint64_t fingerprint);

// The file, and the header whose functions find each of the `objects` in it.
Files emit_weights_file(const Interface& model, const Weights::Numbers& numbers,
                        std::span<const Weights::Array> arrays,
                        std::span<const Weights::Object> objects);

// For the C header, and the definitions of what that declares.
std::string declare_weights_functions(const Interface& model, const Contents& file);
std::string define_weights_functions(const Interface& model);
std::string check_weights_signature(const Interface& model);
std::string define_scaling_functions(const Interface& model);

}  // namespace etch::importer
