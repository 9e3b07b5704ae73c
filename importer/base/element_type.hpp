// ONNX's element types, as run-time values.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "etch/core/storage_types.hpp"

namespace etch::importer {

// The numbers are those of ONNX's TensorProto.DataType.
enum class DType {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8e4m3fn = 17,
  float8e4m3fnuz = 18,
  float8e5m2 = 19,
  float8e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4e2m1 = 23,
  float8e8m0 = 24,
  uint2 = 25,
  int2 = 26,
};

// Calls `f(T{})` with the C++ type of `type`.
template <class F>
decltype(auto) with_type(DType type, F&& f) {
  // clang-format off
  switch (type) {
    case DType::uint8: return f(std::uint8_t{});
    case DType::int8: return f(std::int8_t{});
    case DType::uint16: return f(std::uint16_t{});
    case DType::int16: return f(std::int16_t{});
    case DType::int32: return f(std::int32_t{});
    case DType::int64: return f(std::int64_t{});
    case DType::boolean: return f(bool{});
    case DType::float16: return f(float16{});
    case DType::float64: return f(double{});
    case DType::uint32: return f(std::uint32_t{});
    case DType::uint64: return f(std::uint64_t{});
    case DType::bfloat16: return f(bfloat16{});
    case DType::float8e4m3fn: return f(float8e4m3fn{});
    case DType::float8e4m3fnuz: return f(float8e4m3fnuz{});
    case DType::float8e5m2: return f(float8e5m2{});
    case DType::float8e5m2fnuz: return f(float8e5m2fnuz{});
    case DType::uint4: return f(uint4{});
    case DType::int4: return f(int4{});
    case DType::float4e2m1: return f(float4e2m1{});
    case DType::float8e8m0: return f(float8e8m0{});
    case DType::uint2: return f(uint2{});
    case DType::int2: return f(int2{});
    case DType::float32: break;
  }
  // clang-format on
  return f(float{});
}

std::optional<DType> supported_type(std::int64_t onnx_code);
// Refuses a type that etch does not have, by its name.
DType type_from_onnx(std::int64_t onnx_code);

std::string_view name_of(DType type);  // as ONNX spells it
std::int64_t size_of(DType type);
bool is_floating(DType type);
bool is_integral(DType type);  // bool is neither
bool is_half_precision(DType type);
// Whether it is a float of at most 8 bits or an integer of fewer than 8. Such types have no
// arithmetic: they can only be copied and converted.
bool is_storage_type(DType type);
// The width of an element in an ONNX file. In memory, an element takes at least a byte.
int bits_of(DType type);

inline std::string_view format_as(DType type) { return name_of(type); }

}  // namespace etch::importer
