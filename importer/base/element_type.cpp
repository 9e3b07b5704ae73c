// The names, sizes and properties of element types.
#include "base/element_type.hpp"

#include "base/error.hpp"

namespace etch::importer {

std::optional<DType> supported_type(std::int64_t code) {
  const bool known = (code >= 1 && code <= 13 && code != 8) || (code >= 16 && code <= 26);
  return known ? std::optional(static_cast<DType>(code)) : std::nullopt;
}

DType type_from_onnx(std::int64_t code) {
  if (const auto type = supported_type(code)) return *type;
  std::string name = code == 8 ? "string" : fmt::format("number {}", code);
  if (code == 14 || code == 15) name = code == 14 ? "complex64" : "complex128";
  refuse("the element type {} is not supported; etch has bool, and ONNX's integers and floats",
         name);
}

std::string_view name_of(DType type) {
  return with_type(type, []<class T>(T) { return dtype_name<T>(); });
}

std::int64_t size_of(DType type) {
  return with_type(type, []<class T>(T) { return std::int64_t{sizeof(T)}; });
}

bool is_floating(DType type) {
  return with_type(type, []<class T>(T) {
    if constexpr (is_storage<T>) return !T::format::is_integer;
    return is_float<T>;
  });
}

bool is_integral(DType type) { return !is_floating(type) && type != DType::boolean; }

bool is_half_precision(DType type) { return type == DType::float16 || type == DType::bfloat16; }

bool is_storage_type(DType type) { return type > DType::bfloat16; }

int bits_of(DType type) {
  return with_type(type, []<class T>(T) -> int {
    if constexpr (is_storage<T>) return T::format::width;
    return 8 * sizeof(T);
  });
}

}  // namespace etch::importer
