// Parses objdump's text into the registers that each instruction reads and writes.
#include "runner/cycles/thumb.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <sstream>
#include <vector>

namespace etch::importer {

namespace {

Registers register_named(std::string_view word) {
  constexpr std::string_view aliases[] = {"sb", "sl", "fp", "ip", "sp", "lr", "pc"};
  if (const auto* alias = std::ranges::find(aliases, word); alias != std::end(aliases))
    return Registers{1} << (9 + (alias - aliases));
  unsigned number = 0;
  const char* const end = word.data() + word.size();
  if (word.size() < 2 || std::from_chars(word.data() + 1, end, number).ptr != end) return 0;
  if (word[0] == 'r') return number < 16 ? Registers{1} << number : 0;
  const unsigned width = word[0] == 's' ? 1 : word[0] == 'd' ? 2 : word[0] == 'q' ? 4 : 0;
  return number < 32 && number * width < 32 ? ((Registers{1} << width) - 1) << (16 + number * width)
                                            : 0;
}

// Gives the registers outside brackets in order, with a range such as s0-s3 as one.
std::vector<Registers> read_operands(std::string_view text, Instruction& instruction) {
  std::vector<Registers> operands;
  bool in_brackets = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find_first_of(" ,[]{}!-", at), text.size());
    const std::string_view word = text.substr(at, end - at);
    const Registers named = register_named(word);
    instruction.has_immediate |= word.starts_with('#');
    instruction.is_vector |= named != 0 && word[0] == 'q';
    if (in_brackets) {
      instruction.address |= named;
    } else if (named != 0 && at > 0 && text[at - 1] == '-' && !operands.empty()) {
      operands.back() = 2 * std::bit_floor(named) - (operands.back() & -operands.back());
    } else if (named != 0) {
      operands.push_back(named);
    }
    if (end < text.size() && (text[end] == '[' || text[end] == ']')) in_brackets = text[end] == '[';
    at = end + 1;
  }
  return operands;
}

Instruction decode(std::uint64_t address, const std::string& mnemonic, std::string_view text) {
  Instruction result;
  result.name = mnemonic.substr(0, mnemonic.find('.'));
  if (result.name != mnemonic) result.type = mnemonic.substr(mnemonic.rfind('.') + 1);
  // A branch's target is in hexadecimal, where d8 is no register.
  if (const std::size_t label = text.find(" <"); label != std::string_view::npos) {
    std::uint64_t target = 0;
    std::from_chars(text.data() + (text.rfind(' ', label - 1) + 1), text.data() + label, target,
                    16);
    result.branches_back = target <= address && result.name.size() == 3 && result.name != "blx" &&
                           result.name.starts_with('b');
    text = text.substr(0, text.rfind(',', label) + 1);
  }
  std::vector<Registers> operands = read_operands(text, result);
  if (result.is("ldm stm vldm vstm") && !operands.empty()) {
    result.address = operands.front();
    operands.erase(operands.begin());
  }

  std::size_t written = 1;
  if (result.loads()) written = operands.size();
  if (result.stores() || result.is("cmp cmn tst teq cb bx blx vcmp vpt vctp vmsr")) written = 0;
  if (result.is("smull umull umlal umaal smlsld vmlal vrmlal vaddlv") ||
      (result.is("smlal") && operands.size() == 4)) {
    written = 2;
  }
  for (std::size_t index = 0; index < operands.size(); ++index)
    (index < written ? result.writes : result.reads) |= operands[index];
  if (result.loads() || result.stores()) result.words = std::popcount(result.reads | result.writes);
  if (result.is("smlal umlal umaal vfm vfnm vmla vmls vnml movt bfi"))
    result.reads |= result.writes;
  result.reads |= result.address;

  if (operands.empty()) return result;
  if (result.is("smlal umlal umaal smlsld vfm vfnm vmla vmls vnml")) {
    result.accumulator = result.writes;
  } else if (result.is("mla mls smla smls smmla smmls usada")) {
    result.accumulator = operands.back();
  }
  const bool has_shift = std::ranges::any_of(
      std::array{", lsl", ", lsr", ", asr", ", ror"},
      [&](const char* shift) { return text.find(shift) != std::string_view::npos; });
  // A plain extension has its rotation at no cost.
  if (result.is("sxta uxta") || (has_shift && result.address == 0 && !result.is("sxt uxt mov")))
    result.shifted = operands.back();
  if (result.is("sxta uxta") && operands.size() == 3) result.accumulator = operands[1];
  return result;
}

}  // namespace

bool Instruction::is(std::string_view stems) const {
  for (std::size_t at = 0; at < stems.size();) {
    const std::size_t end = std::min(stems.find(' ', at), stems.size());
    if (name.starts_with(stems.substr(at, end - at))) return true;
    at = end + 1;
  }
  return false;
}

std::map<std::uint64_t, Instruction> parse_disassembly(const std::string& listing) {
  std::map<std::uint64_t, Instruction> code;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string address;
    std::string encoding;
    std::string mnemonic;
    std::string operands;
    for (std::string* field : {&address, &encoding, &mnemonic, &operands})
      std::getline(fields, *field, '\t');
    if (!address.ends_with(':') || encoding.empty() || mnemonic.starts_with('.')) continue;
    const std::uint64_t place = std::stoull(address, nullptr, 16);
    Instruction& instruction = code[place] = decode(place, mnemonic, operands);
    instruction.bytes = static_cast<int>(encoding.size() - std::ranges::count(encoding, ' ')) / 2;
  }
  return code;
}

}  // namespace etch::importer
