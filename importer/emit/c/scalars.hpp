// C expressions for single numbers: literals, casts and element-wise functions. float16 and
// bfloat16 are stored as their bits, and computed as floats.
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
// One element as it is stored, so a float16 is its bits.
std::string stored_literal(const Constant& constant, std::int64_t index = 0);
// These two convert between the stored type and the one in which it is computed.
std::string loaded(DType type, const std::string& stored);
std::string to_stored(DType type, const std::string& value);

// "etch_" for floats, as in `etch_exp`. Doubles have no prefix, since they use libm's `exp`.
std::string_view maths_prefix(DType type);
// The expression for a function of these operands. They have to be names or literals, since it may
// repeat them. Empty if the C printer lacks the function for this type.
std::optional<std::string> applied(Fn function, DType type,
                                   const std::vector<std::string>& operands);
// A cast, as ONNX defines it. `from` may not be an 8-bit float or have fewer than 8 bits.
std::optional<std::string> converted(DType from, DType to, const std::string& operand);

}  // namespace etch::importer::c
