// Holds the table of operators.
#include "lower/registry.hpp"

namespace etch::importer {

namespace {

std::map<std::string, ListedOperator>& table() {
  static std::map<std::string, ListedOperator> operators;
  return operators;
}

}  // namespace

Family::Family(const std::string& title, std::vector<OperatorEntry> entries) {
  for (OperatorEntry& entry : entries) {
    const std::string name = entry.name;
    if (!table().try_emplace(name, title, std::move(entry)).second)
      throw std::logic_error(name + " has two entries");
  }
}

const OperatorEntry* find_operator(const std::string& domain, const std::string& op) {
  const auto found = table().find(domain.empty() ? op : domain + '.' + op);
  return found == table().end() ? nullptr : &found->second.entry;
}

const std::map<std::string, ListedOperator>& all_operators() { return table(); }

}  // namespace etch::importer
