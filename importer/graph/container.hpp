// ONNX's sequences and optionals. Their contents have to be known at import time, so they never
// exist at run time: the node only lists its items, and dead code elimination removes it.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

// An optional that holds a value is represented by the value itself.
struct Container final : Operation {
  enum class Kind { sequence, empty_optional };
  Kind kind;
  // The items are the first `count` of `list`. Appending shares the list, to avoid quadratic
  // copying.
  std::shared_ptr<Values> list;
  std::size_t count;

  Container(Kind holding, std::shared_ptr<Values> items)
      : kind(holding), list(std::move(items)), count(list->size()) {}
  [[nodiscard]] std::span<Value* const> items() const { return std::span(*list).first(count); }
  [[nodiscard]] Role role() const override { return Role::statement; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return kind == Kind::sequence ? "sequence" : "empty optional";
  }
};

inline bool is_container(const Value* value) { return made_by<Container>(value) != nullptr; }

}  // namespace etch::importer
