// ONNX's sequences and optionals. The importer has to know what one holds, so none is ever stored:
// its node only names its items, and is removed as dead.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

// Its inputs are the items. An optional that holds something is simply that thing.
struct Container final : Operation {
  enum class Kind { sequence, empty_optional };
  Kind kind;

  explicit Container(Kind holding) : kind(holding) {}
  [[nodiscard]] Role role() const override { return Role::statement; }
  [[nodiscard]] std::string name() const override {
    return kind == Kind::sequence ? "sequence" : "empty optional";
  }
  [[nodiscard]] std::string code(const Node& /*node*/,
                                 const Spelling& /*spelling*/) const override {
    return name();
  }
};

inline bool is_container(const Value* value) { return made_by<Container>(value) != nullptr; }

}  // namespace etch::importer
