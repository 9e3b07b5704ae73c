// Operations that compute each element from the same position of their operands.
#pragma once

#include "graph/functions.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct Elementwise : Operation {
  [[nodiscard]] Role role() const final { return Role::elementwise; }
  [[nodiscard]] bool may_overwrite(int /*index*/) const final { return true; }
};

struct Map final : Elementwise {
  const Function& function;

  explicit Map(const Function& applied) : function(applied) {}
  [[nodiscard]] std::string name() const override { return std::string(function.name); }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// The node that made `value`, if it applies the function of this name.
Node* mapped_by(const Value* value, std::string_view function);

struct Cast final : Elementwise {
  [[nodiscard]] std::string name() const override { return "cast"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// Its operand, in another order.
struct Copy final : Elementwise {
  dims order;

  explicit Copy(const dims& axes) : order(axes) {}
  [[nodiscard]] std::string name() const override { return "copy"; }
  [[nodiscard]] std::string code(const Node& /*node*/, const Spelling& spelling) const override {
    return spelling.inputs[0];
  }
  [[nodiscard]] std::optional<dims> output_order(const Node& /*node*/,
                                                 int /*index*/) const override {
    return order;
  }
};

// A function of floats that the generated source defines, since it uses some result more than once.
struct Composite final : Elementwise {
  std::string identifier;
  std::string definition;

  Composite(std::string called, std::string text)
      : identifier(std::move(called)), definition(std::move(text)) {}
  [[nodiscard]] std::string name() const override { return identifier; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
};

// One element of a constant as a C++ expression of exactly its type.
std::string literal(const Constant& constant, std::int64_t index = 0);
std::string literal(float number);
// The same for an initialiser list, where the type need not be spelt.
std::string list_item(const Constant& constant, std::int64_t index);

}  // namespace etch::importer
