// Makes safe identifiers, avoiding the names that C, C++, toolchains and build systems reserve.
#include "emit/names.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "emit/spelling.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t longest_identifier = 48;

// Keywords, macros of toolchains that no header shows, and the generated code's own names.
constexpr std::string_view reserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float"
    " for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr"
    " operator or or_eq private protected public register reinterpret_cast requires restrict"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile while xor xor_eq alloca assert complex errno far i386 imaginary interface linux"
    " major max min minor mips near noreturn offsetof pixel small stderr stdin stdout sun unix"
    " vector actual arena arena_alignment arena_bytes backend code etch frame memory model outcome"
    " part reset run seed sizes state std weights workers xsimd ";

// Build systems' targets, and names in headers that programs often include beside a model's.
constexpr std::string_view global =
    " access alarm all bind clean close connect elf error fcntl help install inttypes kill link"
    " listen main malloc mode nice open package pause pipe poll raise read send signal sleep stat"
    " sync tee test times unistd wait write ";

// Defines `library_macros` and `library_globals`: names taken by the headers that a model includes.
#include "emit/library_names.inc"

bool is_listed(std::string_view list, const std::string& word) {
  return list.find(' ' + word + ' ') != std::string_view::npos;
}

std::string words_of(std::string_view text) {
  std::string words;
  for (const char each : text) {
    if ((each >= 'a' && each <= 'z') || (each >= '0' && each <= '9')) {
      words += each;
    } else if (each >= 'A' && each <= 'Z') {
      words += static_cast<char>(each - 'A' + 'a');
    } else if (!words.empty() && words.back() != '_') {
      words += '_';
    }
  }
  // The end of a long path is the part that tells it from its neighbours.
  if (words.size() > longest_identifier) words.erase(0, words.size() - longest_identifier);
  if (words.starts_with('_')) words.erase(0, 1);
  if (words.ends_with('_')) words.pop_back();
  return words;
}

}  // namespace

std::string Identifiers::fresh(std::string_view text) {
  std::string stem = words_of(text);
  if (stem.empty() || stem.front() <= '9') stem = 't' + stem;
  // Names that end in _t belong to the C library, and those in _data or _shape to other tensors.
  if (is_listed(reserved, stem) || is_listed(library_macros, stem) || stem.ends_with("_t") ||
      stem.ends_with("_data") || stem.ends_with("_shape"))
    stem += "_tensor";
  std::string name = stem;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++next_suffix_[stem] + 1);
  return name;
}

std::string model_identifier(std::string_view text) {
  std::string name = words_of(text);
  // A name with no ASCII letters would become empty, and collide with other such names. Hash it.
  const auto is_foreign = [](unsigned char each) { return each >= 128; };
  if (std::ranges::any_of(text, is_foreign) &&
      name.find_first_not_of("0123456789_") == std::string::npos) {
    return "model_" + checksum(std::string(text)).substr(0, 8);
  }
  if (name.empty() || name == "model") return "model";
  if (name.front() <= '9') return "model_" + name;
  const bool is_taken =
      std::ranges::any_of(std::array{reserved, global, library_macros, library_globals},
                          [&](std::string_view list) { return is_listed(list, name); });
  return is_taken || name.ends_with("_t") ? name + "_model" : name;
}

bool is_identifier(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

std::string upper_case(std::string identifier) {
  for (char& each : identifier)
    each = each >= 'a' && each <= 'z' ? static_cast<char>(each - 'a' + 'A') : each;
  return identifier;
}

std::string shortened(const std::string& text, std::size_t most) {
  return text.size() <= most
             ? text
             : "..." + text.substr(text.size() - (std::max<std::size_t>(most, 3) - 3));
}

std::string comment_text(std::string_view text) {
  const std::string quoted = string_literal(text);
  const bool plain = !text.empty() && quoted.size() == text.size() + 2;
  std::string safe;
  for (const char each : plain ? text : quoted) {
    if ((each == '/' && safe.ends_with('*')) || (each == '*' && safe.ends_with('/'))) safe += ' ';
    safe += each;
  }
  return safe;
}

}  // namespace etch::importer
