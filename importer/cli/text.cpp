// Notes to the user, and the formatting of text and numbers for the terminal.
#include "cli/text.hpp"

#include <fmt/format.h>

#include <set>

namespace etch::importer {

void note(const std::string& text) {
  static std::set<std::string> said;
  if (said.insert(text).second) fmt::print(stderr, "etch: note: {}\n", printable(text));
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char each : text) {
    const auto code = static_cast<unsigned char>(each);
    shown += (code < ' ' && each != '\n') || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                                          : std::string(1, each);
  }
  return shown;
}

std::string grouped(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

}  // namespace etch::importer
