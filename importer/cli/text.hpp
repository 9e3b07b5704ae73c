// Text for the terminal.
#pragma once

#include <cstdint>
#include <string>

namespace etch::importer {

// Tells the user, once, of something that was assumed or left alone.
void note(const std::string& text);
// Escapes control characters, so that users' text cannot send commands to the terminal.
std::string printable(std::string_view text);
// 1234567 as 1,234,567
std::string grouped(std::int64_t number);

}  // namespace etch::importer
