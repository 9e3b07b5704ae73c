// Turns users' text, such as tensor names, into identifiers and comments that cannot inject code.
#pragma once

#include <map>
#include <set>
#include <string>

namespace etch::importer {

// Hands out distinct lower-case identifiers that are safe in both C and C++.
class Identifiers {
 public:
  std::string fresh(std::string_view text);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> next_suffix_;
};

// An identifier that is also safe as a namespace, a file name and a CMake target.
std::string model_identifier(std::string_view text);

// Whether the text has only lower-case letters, digits and underscores.
bool is_identifier(std::string_view text);
std::string upper_case(std::string identifier);

// The end of `text`, which is the part of a long path that tells it from its neighbours.
std::string shortened(const std::string& text, std::size_t most);
// The text itself if it is plain, and otherwise quoted and escaped.
std::string comment_text(std::string_view text);

}  // namespace etch::importer
