// Reads numbers from text that a user or a file supplies.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace etch::importer {

// Empty unless the whole of `text` is a number that T can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// The same for a count or a size, which may not be negative.
inline std::optional<std::int64_t> whole_number(std::string_view text) {
  const auto number = parse_number<std::int64_t>(text);
  return number && *number >= 0 ? number : std::nullopt;
}

}  // namespace etch::importer
