// Text passes over generated C: constant folding of indices, braces, and removal of dead variables.
#include "emit/c/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>
#include <vector>

namespace etch::importer::c {
namespace {

constexpr std::size_t none = std::string_view::npos;

// The position of the bracket that closes the one at `open`.
std::size_t closing(std::string_view code, std::size_t open) {
  for (std::size_t at = open, depth = 0; at < code.size(); ++at) {
    if (code[at] == '"') at = code.find('"', at + 1);
    if (code[at] == '(' || code[at] == '[') ++depth;
    if ((code[at] == ')' || code[at] == ']') && --depth == 0) return at;
  }
  return none;
}

// The position of the last binary operator outside all brackets that starts with one of these.
std::size_t last_operator(std::string_view code, std::string_view operators) {
  std::size_t found = none;
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    if (code[at] == '(' || code[at] == '[') {
      at = closing(code, at);
    } else if (at > 0 && code[at - 1] == ' ' && operators.find(code[at]) != none &&
               (code[at] != '-' || code[at + 1] == ' ')) {
      found = at;
    }
  }
  return found;
}

// A linear expression such as `i * 4 + j - 2`: a constant, and terms with their coefficients. A
// term is a name or is in brackets, so it can be multiplied as it stands.
struct Linear {
  std::vector<std::pair<std::string, std::int64_t>> terms;
  std::int64_t constant = 0;

  static Linear of(std::string term) { return {{{std::move(term), 1}}}; }

  [[nodiscard]] Linear plus(const Linear& other, std::int64_t factor) const {
    Linear sum{terms, constant + other.constant * factor};
    for (const auto& [term, multiple] : other.terms) {
      auto same = std::ranges::find(sum.terms, term, [](const auto& each) { return each.first; });
      if (same == sum.terms.end()) same = sum.terms.emplace(same, term, 0);
      same->second += multiple * factor;
    }
    std::erase_if(sum.terms, [](const auto& each) { return each.second == 0; });
    return sum;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    const auto add = [&](std::int64_t sign, const std::string& magnitude) {
      text += (sign < 0 ? (text.empty() ? "-" : " - ") : text.empty() ? "" : " + ") + magnitude;
    };
    for (const auto& [term, by] : terms)
      add(by, std::abs(by) == 1 ? term : fmt::format("{} * {}", term, std::abs(by)));
    if (constant != 0 || text.empty()) add(constant, std::to_string(std::abs(constant)));
    return text;
  }

  [[nodiscard]] std::string factor() const {
    const std::string whole = text();
    return last_operator(whole, "+-*") == none ? whole : '(' + whole + ')';
  }
};

Linear combined(const Linear& left, char operation, const Linear& right) {
  if (operation == '+' || operation == '-') return left.plus(right, operation == '+' ? 1 : -1);
  if (operation == '*' && left.terms.empty()) return Linear{}.plus(right, left.constant);
  if (operation == '*' && right.terms.empty()) return Linear{}.plus(left, right.constant);
  if (const std::int64_t by = right.constant; right.terms.empty() && by != 0) {
    if (by == 1) return operation == '/' ? left : Linear{};
    if (left.terms.empty()) return {{}, operation == '/' ? left.constant / by : left.constant % by};
  }
  return Linear::of(fmt::format("({} {} {})", left.factor(), operation, right.factor()));
}

Linear parsed(std::string_view code) {
  if (last_operator(code, "?<>=!&|^") != none) return Linear::of(fmt::format("({})", code));
  for (const std::string_view operators : {"+-", "*/%"}) {
    if (const std::size_t at = last_operator(code, operators); at != none)
      return combined(parsed(code.substr(0, at - 1)), code[at], parsed(code.substr(at + 2)));
  }
  if (code.starts_with('-')) return Linear{}.plus(parsed(code.substr(1)), -1);
  if (code.starts_with('(') && closing(code, 0) == code.size() - 1)
    return parsed(code.substr(1, code.size() - 2));
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(code.begin(), code.end(), number);
  return error == std::errc{} && end == code.end() ? Linear{{}, number}
                                                   : Linear::of(std::string(code));
}

std::vector<std::string_view> lines_of(std::string_view code) {
  if (code.ends_with('\n')) code.remove_suffix(1);
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(code, '\n'))
    lines.emplace_back(line.begin(), line.end());
  return lines;
}

std::vector<std::string_view> words_of(std::string_view line) {
  const auto is_letter = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  std::vector<std::string_view> words;
  for (const auto* at = line.begin(); at != line.end();) {
    const auto* const start = std::find_if(at, line.end(), is_letter);
    at = std::find_if_not(start, line.end(), is_letter);
    if (at != start) words.emplace_back(start, at);
  }
  return words;
}

}  // namespace

std::string simplified(std::string_view expression) { return parsed(expression).text(); }

std::string braced(std::string_view code) {
  std::string text;
  for (const std::string_view line : lines_of(code)) {
    const std::string_view margin = line.substr(0, line.find_first_not_of(' '));
    const std::string_view rest = line.substr(margin.size());
    if ((rest.starts_with("if (") || rest.starts_with("for (")) && rest.ends_with(';')) {
      const std::size_t end = closing(line, line.find('(')) + 1;
      text +=
          fmt::format("{0} {{\n{1} {2}\n{1}}}\n", line.substr(0, end), margin, line.substr(end));
    } else {
      text += fmt::format("{}\n", line);
    }
  }
  return text;
}

std::string without_unused(std::string_view code) {
  const std::vector<std::string_view> lines = lines_of(code);
  std::vector<std::string_view> kept;
  std::set<std::string_view> used;
  for (const std::string_view line : std::views::reverse(lines)) {
    // A line is a declaration if only a type and a name come before its `=`.
    const std::string_view head = line.substr(0, line.find(" = "));
    const std::vector<std::string_view> declared = words_of(head);
    const bool declares = declared.size() > 1 && head.find_first_of("([.-;/{") == none;
    if (declares && !used.contains(declared.back())) continue;
    for (const std::string_view word : words_of(line.substr(declares ? head.size() : 0)))
      used.insert(word);
    kept.push_back(line);
  }
  std::string text;
  for (const std::string_view line : std::views::reverse(kept)) text += fmt::format("{}\n", line);
  return text;
}

}  // namespace etch::importer::c
