// Numbers, and functions of them, in C99. Halves are held as their bits and computed as floats.
#pragma once

#include <optional>

#include "graph/functions.hpp"

namespace etch::importer::c {

bool is_signed(DType type);
// A 0 that MISRA takes to be of the same kind as this C type.
std::string zero_of(const std::string& type);
// The type in which an element is computed.
std::string value_type(DType type);
std::string real_literal(double number, DType type = DType::float32);
// As it is stored.
std::string stored_literal(const Constant& constant, std::int64_t index = 0);
std::string loaded(DType type, const std::string& stored);
std::string to_stored(DType type, const std::string& value);

// What comes before the name that libm has for a function of doubles.
std::string_view maths_prefix(DType type);
// The operands are names, so they may be used twice. Nothing if C has no form of it here.
std::optional<std::string> applied(Fn function, DType type,
                                   const std::vector<std::string>& operands);
// Not from a storage type.
std::optional<std::string> converted(DType from, DType to, const std::string& operand);

}  // namespace etch::importer::c
