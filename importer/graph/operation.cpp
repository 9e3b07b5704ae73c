#include "graph/operation.hpp"

#include "base/error.hpp"

namespace etch::importer {

std::string Spelling::bounded_sizes(const Shape& shape) const {
  std::string arguments;
  for (const Extent& extent : shape) {
    if (!extent.is_constant()) arguments += ", " + size(extent);
  }
  return arguments;
}

std::string template_extents(const dims& declared) {
  std::vector<std::string> extents;
  for (const index_t extent : declared) {
    extents.push_back(is_bounded(extent) ? fmt::format("etch::upto({})", bound_of(extent))
                                         : std::to_string(extent));
  }
  return fmt::to_string(fmt::join(extents, ", "));
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char each : text) {
    // Octal escapes cannot run on into the next character, and an escaped ? starts no trigraph.
    const bool plain = each >= ' ' && each <= '~' && each != '"' && each != '\\' && each != '?';
    literal +=
        plain ? std::string(1, each) : fmt::format("\\{:03o}", static_cast<unsigned char>(each));
  }
  return literal + '"';
}

std::string fail_if(std::string_view condition, std::string_view status, std::string_view where) {
  return fmt::format("if ({}) return {{etch::status::{}, {}}};", condition, status,
                     string_literal(where));
}

}  // namespace etch::importer
