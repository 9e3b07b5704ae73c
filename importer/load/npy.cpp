// Parses and writes the .npy header and data.
#include "load/npy.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"

namespace etch::importer {

namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string type_code(DType type) {
  const char kind = type == DType::boolean ? 'b' : is_floating(type) ? 'f' : name_of(type)[0];
  return fmt::format("{}{}", kind, size_of(type));
}

// What follows `key` and its colon in the header, which is a Python dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t start = header.find_first_not_of(" ", header.find(':', header.find(key)) + 1);
  if (header.find(key) == std::string_view::npos || start == std::string_view::npos) {
    refuse("its .npy header has no {}", key);
  }
  return header.substr(start);
}

Integers parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos) {
    refuse("its .npy header has no shape");
  }
  Integers shape;
  text = text.substr(1, text.find(')') - 1);
  for (std::size_t at = 0; (at = text.find_first_not_of(" ,L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{}) refuse("its .npy header has the shape ({:?})", text);
    at = end - text.data();
  }
  return shape;
}

DType parse_type(std::string_view code) {
  for (int number = 1; number < static_cast<int>(DType::bfloat16); ++number) {
    const auto type = supported_type(number);
    if (type && code.size() == 3 && code.substr(1) == type_code(*type)) return *type;
  }
  refuse("its NumPy type {:?} is not a bool, an integer, or a float of up to 64 bits", code);
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Constant parse_npy(std::string_view bytes) {
  if (bytes.size() < 12) refuse("it is truncated");
  if (bytes[6] < 1 || bytes[6] > 3) refuse("it has version {} of the .npy format", int{bytes[6]});
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t at = start; at > 8; --at)
    length = length << 8U | static_cast<unsigned char>(bytes[at - 1]);
  if (length > bytes.size() - start) refuse("it is truncated");
  const std::string_view header = bytes.substr(start, length);
  const std::string_view data = bytes.substr(start + length);

  const std::string_view quoted = field(header, "descr");
  const std::string_view code = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  const DType type = parse_type(code);
  Integers shape = parse_shape(field(header, "shape"));
  const std::int64_t width = size_of(type);
  if (const std::int64_t wanted = checked_count(shape) * width; std::ssize(data) != wanted) {
    refuse("{}{} takes {} bytes, but it holds {}{}", type, shape, wanted, data.size(),
           std::ssize(data) < wanted ? ": it is truncated" : "");
  }

  const bool fortran = field(header, "fortran_order").starts_with("True");
  if (fortran) std::ranges::reverse(shape);
  Constant result(type, shape);
  const std::span<char> elements = result.writable<char>();
  std::ranges::transform(data, elements.begin(), [&](char byte) {
    return type == DType::boolean ? static_cast<char>(byte != 0) : byte;
  });
  for (std::int64_t at = 0; code[0] == '>' && at < std::ssize(elements); at += width) {
    std::ranges::reverse(elements.subspan(at, width));
  }
  if (!fortran) return result;
  dims reversed;
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) reversed.push_back(axis);
  return result.transposed(reversed);
}

std::string to_npy(const Constant& tensor) {
  if (tensor.type() == DType::bfloat16 || is_storage_type(tensor.type())) {
    const DType wider = is_floating(tensor.type()) ? DType::float32 : DType::int8;
    return to_npy(Constant::from(wider, tensor.shape(), tensor.doubles()));
  }
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.type()) == 1 ? '|' : '<', type_code(tensor.type()),
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';
  const std::span<const char> elements = tensor.elements<char>();
  return std::string(magic) +
         std::string{1, 0, static_cast<char>(header.size()),
                     static_cast<char>(header.size() >> 8U)} +
         header + std::string(elements.begin(), elements.end());
}

}  // namespace etch::importer
