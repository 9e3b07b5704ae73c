// Operations that are lines of code: library calls, memory, run-time sizes and control flow.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

struct Statement : Operation {
  [[nodiscard]] Role role() const override { return Role::statement; }
};

// A call of a library function that writes to destinations. In `text`, {in0} and {out0} stand for
// the node's tensors, {size0} for `sizes`, {count0} for `counts` and {scratch} for its scratch;
// `backend` names the back end. It holds no user text, and other braces are doubled.
struct Call final : Statement {
  std::string function;  // for tables
  std::string text;
  bool returns_status = false;
  bool effects = false;
  // Tensors are dense and row-major, unless an entry here says otherwise.
  std::vector<std::optional<dims>> input_orders;  // none: any strides
  std::vector<dims> output_orders;
  std::vector<int> overwritable;
  std::int64_t scratch = 0;
  std::int64_t macs = 0;
  std::vector<Extent> sizes;
  // Symbols that the call sets, through an `index_t&`. Outputs whose shapes have them are passed at
  // their bounds, and are to be written densely for the final counts.
  std::vector<std::shared_ptr<Symbol>> counts;

  Call(std::string name, std::string code) : function(std::move(name)), text(std::move(code)) {}
  [[nodiscard]] std::string name() const override { return function; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool has_effects() const override { return effects; }
  [[nodiscard]] bool can_fail() const override { return returns_status; }
  [[nodiscard]] std::vector<Symbol*> defines() const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& /*node*/) const override {
    return macs;
  }
  [[nodiscard]] std::optional<dims> input_order(const Node& node, int index) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] bool may_overwrite(int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& /*node*/, std::span<const layout> /*inputs*/,
                                           const Settings& /*settings*/) const override {
    return scratch;
  }
};

// Memory that Store nodes write to, whole or through views.
struct Variable final : Operation {
  enum class Kind {
    input,
    output,
    state,
    assembled,  // each element is written once, before any is read
    patched,    // written more than once, but only before any of it is read
    mutated,    // read only through Load
  };
  Kind kind;
  std::optional<dims> order;  // row-major if none

  explicit Variable(Kind use, std::optional<dims> axes = {}) : kind(use), order(axes) {}
  [[nodiscard]] Role role() const override { return Role::variable; }
  [[nodiscard]] std::string name() const override { return "variable"; }
  [[nodiscard]] std::string code(const Node& /*node*/,
                                 const Spelling& /*spelling*/) const override {
    return {};
  }
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const override {
    return order.value_or(row_major_order::of(node.output()->rank()));
  }
};

// Inputs: a variable or a view of one, then a value of the same shape.
struct Store final : Statement {
  [[nodiscard]] std::string name() const override { return "copy"; }
  [[nodiscard]] std::string code(const Node& /*node*/, const Spelling& spelling) const override {
    return spelling.inputs[1];
  }
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 1; }
};

// What a variable holds at this point.
struct Load final : Operation {
  [[nodiscard]] Role role() const override { return Role::sweep; }
  [[nodiscard]] std::string name() const override { return "copy"; }
  [[nodiscard]] std::string code(const Node& /*node*/, const Spelling& spelling) const override {
    return spelling.inputs[0];
  }
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Writes its output's `sizes` into memory.
struct WriteSizes final : Statement {
  [[nodiscard]] std::string name() const override { return "sizes"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const override {
    return row_major_order::of(node.output()->rank());
  }
};

// Gives a symbol the value of its rank-0 input or, with no input, of `value`.
struct SetSize final : Statement {
  std::shared_ptr<Symbol> symbol;
  Extent value;
  bool saturates = false;  // a value out of range is clamped rather than reported

  explicit SetSize(std::shared_ptr<Symbol> target, Extent source = 0)
      : symbol(std::move(target)), value(std::move(source)) {}
  [[nodiscard]] std::string name() const override { return "size"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool can_fail() const override { return !saturates; }
  [[nodiscard]] std::vector<Symbol*> defines() const override { return {symbol.get()}; }
};

// "n must be from 1 to 8"
std::string range_rule(const Symbol& symbol);

// Stops the model unless one of the relations holds.
struct Check final : Statement {
  struct Relation {
    Extent left;
    bool or_less;  // left <= right, rather than ==
    Extent right;
  };
  std::vector<Relation> alternatives;
  std::string status;
  std::string message;

  Check(std::vector<Relation> any_of, std::string code, std::string text)
      : alternatives(std::move(any_of)), status(std::move(code)), message(std::move(text)) {}
  [[nodiscard]] std::string name() const override { return "check"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool can_fail() const override { return true; }
};

// Blocks are marked in the flat list of nodes, and depend only on run-time sizes.
struct Control final : Operation {
  enum class Kind { begin_if, begin_else, begin_while, end };
  Kind kind;
  Extent condition;  // true unless 0

  explicit Control(Kind marker, Extent flag = 0) : kind(marker), condition(std::move(flag)) {}
  [[nodiscard]] Role role() const override { return Role::control; }
  [[nodiscard]] std::string name() const override { return "control"; }
  [[nodiscard]] std::string code(const Node& node, const Spelling& spelling) const override;
  [[nodiscard]] bool has_effects() const override { return true; }
};

}  // namespace etch::importer
