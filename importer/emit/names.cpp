#include "emit/names.hpp"

#include "base/error.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

namespace {

constexpr std::size_t longest_identifier = 48;

// Keywords, macros that toolchains define in lower case, and the generated code's own names.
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

// Functions and headers of C libraries, which a namespace or a header of that name would hide.
constexpr std::string_view global =
    " abort abs access acos acosh alarm all asin asinh atan atanh bind cbrt ceil clean clock close"
    " connect cos cosh ctype div drem elf endian erf erfc error exit exp fabs fcntl features fenv"
    " finite floor fma fmax fmin fmod free gamma getc help hypot index install inttypes j0 j1 jn"
    " kill limits link listen locale log log10 log2 main malloc math mode nan nice open package"
    " pause pipe poll pow printf pthread puts raise rand random read remainder remove rename"
    " rewind rint round sched select send signal sin sinh sleep sqrt stat stddef stdint stdio"
    " stdlib string strings sync system tan tanh tee test time times trunc unistd wait wchar write"
    " y0 y1 yn ";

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
  if (is_listed(reserved, stem) || stem.ends_with("_t") || stem.ends_with("_data") ||
      stem.ends_with("_shape"))
    stem += "_tensor";
  std::string name = stem;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++next_suffix_[stem] + 1);
  return name;
}

std::string model_identifier(std::string_view text) {
  std::string name = words_of(text);
  if (name.empty() || name == "model") return "model";
  if (name.front() <= '9') return "model_" + name;
  return is_listed(reserved, name) || is_listed(global, name) || name.ends_with("_t")
             ? name + "_model"
             : name;
}

std::string upper_case(std::string identifier) {
  for (char& each : identifier)
    each = each >= 'a' && each <= 'z' ? static_cast<char>(each - 'a' + 'A') : each;
  return identifier;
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
