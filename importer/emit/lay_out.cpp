// A small pretty-printer. A long line is broken at its lowest-precedence separators or, if it has
// none, after an opening bracket. Each piece is then treated in the same way, so the layout follows
// the structure of the expression.
#include "emit/lay_out.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace etch::importer {

namespace {

constexpr std::size_t columns = 100;
constexpr std::size_t deepest_margin = 48;
constexpr std::size_t none = std::string_view::npos;

// The top-level structure of a line: its spaces and bracketed groups, outside any bracket or
// string.
struct Outline {
  struct Group {
    std::size_t open, close;
  };
  std::vector<std::size_t> spaces;
  std::vector<Group> groups;

  explicit Outline(std::string_view code) {
    int depth = 0;
    std::size_t open = 0;
    std::size_t word = 0;
    for (std::size_t at = 0; at < code.size(); ++at) {
      const char each = code[at];
      // `<` and `>` are operators if spaces surround them, and otherwise a template's brackets.
      const bool is_operator =
          code.find_first_not_of("<>", word) > at || code.substr(0, at).ends_with('-');
      if (each == '"') {
        at = std::min(code.find('"', at + 1), code.size());
      } else if (each == ' ') {
        word = at + 1;
        if (depth == 0) spaces.push_back(at);
      } else if (each == '(' || each == '{' || (each == '<' && !is_operator)) {
        if (depth++ == 0) open = at;
      } else if (depth > 0 && (each == ')' || each == '}' || (each == '>' && !is_operator))) {
        if (--depth == 0) groups.push_back({open, at});
      }
    }
  }
};

// Splits `code` at its lowest-precedence separators. Each piece keeps its trailing separator.
std::vector<std::string_view> pieces_of(std::string_view code, const Outline& outline) {
  static const std::vector<std::vector<std::string_view>> levels = {
      {";"},        {","},
      {" ="},       {" ||"},
      {" &&"},      {" ==", " !=", " <", " >", " <=", " >="},
      {" +", " -"}, {" *", " /", " %"}};
  for (const auto& separators : levels) {
    std::vector<std::string_view> pieces;
    std::size_t start = 0;
    for (const std::size_t space : outline.spaces) {
      const std::string_view piece = code.substr(start, space - start);
      if (std::ranges::none_of(separators, [&](auto each) { return piece.ends_with(each); }))
        continue;
      pieces.push_back(piece);
      start = space + 1;
    }
    pieces.push_back(code.substr(start));
    if (pieces.size() > 1) return pieces;
  }
  return {code};
}

// Returns head + code + tail, breaking only `code`. Continuation lines start with `margin`.
std::string broken(const std::string& head, std::string_view code, const std::string& tail,
                   const std::string& margin) {
  const auto whole = [&] { return head + std::string(code) + tail + '\n'; };
  if (head.size() + code.size() + tail.size() <= columns) return whole();
  const Outline outline(code);
  const std::string deeper = margin.size() < deepest_margin ? margin + "    " : margin;
  if (const auto pieces = pieces_of(code, outline); pieces.size() > 1) {
    // A few arguments get a line each. Operands, and the items of a long list, share lines.
    const bool is_list = pieces.front().ends_with(',');
    const bool shares = !is_list || pieces.size() > 4;
    const std::string& next = is_list || head != margin ? margin : deeper;
    std::string text;
    for (std::size_t first = 0, last = 0; first < pieces.size(); first = ++last) {
      const std::string& start = first == 0 ? head : next;
      const auto through = [&](std::size_t index) {
        return std::string_view(pieces[first].begin(), pieces[index].end());
      };
      const auto ending = [&](std::size_t index) { return index + 1 == pieces.size() ? tail : ""; };
      while (shares && last + 1 < pieces.size() &&
             start.size() + through(last + 1).size() + ending(last + 1).size() <= columns) {
        ++last;
      }
      text += broken(start, through(last), ending(last), first == 0 ? margin : next);
    }
    return text;
  }
  // Split a long string literal into adjacent ones, but never inside an octal escape.
  if (code.size() > 8 && code.front() == '"' && code.back() == '"') {
    std::size_t end =
        std::clamp<std::size_t>(columns - std::min(head.size() + 1, columns), 6, code.size() - 2);
    if (const std::size_t escape = code.rfind('\\', end - 1); escape != none && escape + 4 > end)
      end = escape;
    return head + std::string(code.substr(0, end)) + "\"\n" +
           broken(margin, '"' + std::string(code.substr(end)), tail, margin);
  }
  // Try groups from the right, so as to break a call's arguments before its template arguments.
  for (const auto& [open, close] : std::views::reverse(outline.groups)) {
    if (close == open + 1) continue;
    const std::string before(code.substr(0, open + 1));
    const std::string_view inside = code.substr(open + 1, close - open - 1);
    const std::string after = std::string(code.substr(close)) + tail;
    if (before.size() <= 4) return broken(head + before, inside, after, deeper);
    return broken(head, code.substr(0, open), {code[open]}, margin) +
           broken(deeper, inside, after, deeper);
  }
  // Last of all, between words: a type and a name, or `return` and its value.
  if (!outline.spaces.empty()) {
    const std::size_t space = outline.spaces.back();
    return broken(head, code.substr(0, space), "", margin) +
           broken(deeper, code.substr(space + 1), tail, deeper);
  }
  // A run of closing brackets, or a name that is too deep for its margin.
  if (head.size() + code.size() <= columns && !tail.empty())
    return head + std::string(code) + '\n' + broken("", tail, "", "");
  return whole();
}

std::string wrapped_comment(const std::string& margin, std::string_view words) {
  const std::string head = margin + "// ";
  const std::size_t room = columns - std::min(head.size(), deepest_margin);
  std::string text;
  while (words.size() > room) {
    const std::size_t space = std::min(words.rfind(' ', room), words.find(' ', room));
    if (space == none) break;
    text += head + std::string(words.substr(0, space)) + '\n';
    words.remove_prefix(space + 1);
  }
  return text + head + std::string(words) + '\n';
}

std::string laid_out_line(const std::string& margin, std::string_view line) {
  if (margin.size() + line.size() <= columns || line.starts_with('#') || line.starts_with("/*"))
    return margin + std::string(line) + '\n';
  if (line.starts_with("// ")) return wrapped_comment(margin, line.substr(3));
  if (const Outline outline(line);
      line.starts_with("if (") && line.ends_with(';') && !outline.groups.empty()) {
    const std::size_t end = outline.groups.front().close + 1;
    return broken(margin, line.substr(0, end), " {", margin) +
           laid_out_line(margin + "  ", line.substr(end + 1)) + margin + "}\n";
  }
  return broken(margin, line, "", margin);
}

}  // namespace

std::string lay_out(std::string_view code, int indent) {
  std::string text;
  for (const auto piece : std::views::split(code, '\n')) {
    const std::string_view line(piece.begin(), piece.end());
    const std::size_t own_indent = line.find_first_not_of(' ');
    text += own_indent == none
                ? "\n"
                : laid_out_line(std::string(indent + own_indent, ' '), line.substr(own_indent));
  }
  return text;
}

}  // namespace etch::importer
