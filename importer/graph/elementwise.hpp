// Operations that compute each element from the same position of their operands.
#pragma once

#include "base/error.hpp"
#include "graph/functions.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct Elementwise : Operation {
  [[nodiscard]] Role role() const final { return Role::elementwise; }
  [[nodiscard]] bool may_overwrite(int /*index*/) const final { return true; }
  [[nodiscard]] std::string_view fault(const Node& node) const override;
};

struct Map final : Elementwise {
  Fn function;

  explicit Map(Fn applied) : function(applied) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return fmt::to_string(function);
  }
  [[nodiscard]] Attributes attributes() const override { return {{"function", function}}; }
};

// The node that produces `value`, if it is a Map of this function; otherwise null.
Node* mapped_by(const Value* value, Fn function);

// x, if `square` is square(x) or x * x; otherwise null.
const Value* squared_by(const Value* square);

struct Cast final : Elementwise {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "cast"; }
};

// Copies its operand into another memory layout. `order` lists the axes from the outermost.
struct Copy final : Elementwise {
  dims order;

  explicit Copy(const dims& axes) : order(axes) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "copy"; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_inputs; }
  [[nodiscard]] Attributes attributes() const override { return {{"order", to_integers(order)}}; }
  [[nodiscard]] std::optional<dims> output_order(const Node& /*node*/,
                                                 int /*index*/) const override {
    return order;
  }
};

// Several float functions merged into one element-wise operation. An expression tree cannot share a
// subexpression, but here a step's result can be used more than once.
struct Composite final : Elementwise {
  struct Argument {
    enum class Kind { input, step, number } kind;
    int index = 0;
    float number = 0;
    bool operator==(const Argument& other) const {
      return kind == other.kind && index == other.index &&
             bit_cast<std::uint32_t>(number) == bit_cast<std::uint32_t>(other.number);
    }
  };
  struct Step {
    Fn function;
    std::vector<Argument> arguments;
    bool operator==(const Step&) const = default;
  };
  std::vector<Step> steps;  // the last gives the result

  explicit Composite(std::vector<Step> all) : steps(std::move(all)) {}
  [[nodiscard]] std::string name(const Node& node) const override;
  [[nodiscard]] Attributes attributes() const override;
};

}  // namespace etch::importer
