// Operations that are lines of code: memory, counters, run-time sizes and control flow.
#pragma once

#include "etch/core/status.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct Statement : Operation {
  [[nodiscard]] Role role() const override { return Role::statement; }
};

// Asks the caller for one row of the input that --by-rows names.
struct FetchRow final : Statement {
  Extent row;
  dims order;

  FetchRow(Extent index, const dims& axes) : row(std::move(index)), order(axes) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "row"; }
  [[nodiscard]] Attributes attributes() const override { return {{"row", row}}; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool can_fail() const override { return true; }
  [[nodiscard]] std::optional<dims> output_order(const Node& /*node*/,
                                                 int /*index*/) const override {
    return order;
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
    ring,       // a ring buffer (line buffer) of the latest rows of a tensor
    kept_ring,  // a ring buffer that is kept in the state between calls
  };
  Kind kind;
  std::optional<dims> order;  // row-major if none

  explicit Variable(Kind use, std::optional<dims> axes = {}) : kind(use), order(axes) {}
  [[nodiscard]] bool is_kept() const { return kind == Kind::state || kind == Kind::kept_ring; }
  [[nodiscard]] bool is_ring() const { return kind == Kind::ring || kind == Kind::kept_ring; }
  [[nodiscard]] Role role() const override { return Role::variable; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    constexpr const char* names[] = {"input",   "output",  "state", "assembled",
                                     "patched", "mutated", "ring",  "kept_ring"};
    return names[static_cast<int>(kind)];
  }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const override {
    return order.value_or(row_major_order::of(node.output()->rank()));
  }
};

inline bool is_variable(const Value* value, Variable::Kind kind) {
  const Variable* variable = made_by<Variable>(value);
  return variable != nullptr && variable->kind == kind;
}

// Inputs: a variable or a view of one, then a value of the same shape.
struct Store final : Statement {
  // Whether a store into the state is visible to the next call. A provisional store writes only
  // memory that the next call overwrites before reading, so a call that fails after it has still
  // left the state unchanged.
  enum class Effect { lasting, provisional };
  Effect effect;

  explicit Store(Effect on_state = Effect::lasting) : effect(on_state) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "copy"; }
  [[nodiscard]] std::string_view fault(const Node& node) const override;
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 1; }
};

// A snapshot of a variable's contents at this point.
struct Load final : Operation {
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "copy"; }
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Sets a symbol from one of the counters in the state. Its input is the array of counters.
struct LoadCounter final : Statement {
  std::int64_t index;
  std::shared_ptr<Symbol> symbol;

  LoadCounter(std::int64_t counter, std::shared_ptr<Symbol> target)
      : index(counter), symbol(std::move(target)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "load_counter"; }
  [[nodiscard]] Attributes attributes() const override {
    return {{"index", index}, {"to", Extent(symbol)}};
  }
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] std::vector<Symbol*> defines() const override { return {symbol.get()}; }
};

// Writes one of the counters in the state.
struct StoreCounter final : Statement {
  std::int64_t index;
  Extent value;
  std::int64_t period = 0;  // if not 0, the counter wraps around there

  StoreCounter(std::int64_t counter, Extent next) : index(counter), value(std::move(next)) {}
  // The code for the stored value, given the code for `value`. It is the same in C and C++.
  [[nodiscard]] std::string spelt(const std::string& value_text) const;
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "store_counter"; }
  [[nodiscard]] Attributes attributes() const override {
    return {{"index", index}, {"value", value}, {"period", period}};
  }
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Materialises a tensor of symbolic sizes: writes its output's `Value::sizes` to memory.
struct WriteSizes final : Statement {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "sizes"; }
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
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "size"; }
  [[nodiscard]] Attributes attributes() const override {
    return {{"of", Extent(symbol)}, {"value", value}, {"saturates", saturates}};
  }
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
  status code;
  std::string message;

  Check(std::vector<Relation> any_of, status fault, std::string text)
      : alternatives(std::move(any_of)), code(fault), message(std::move(text)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check"; }
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool can_fail() const override { return true; }
};

// Marks the start or end of a block (a branch or a loop) in the flat list of nodes. Conditions are
// extents, so a condition in a tensor is first read into a symbol by SetSize.
struct Control final : Operation {
  // A chain (see schedule/chain.hpp) is a loop whose iterations are called ticks. It contains
  // stages, each of which computes one block of rows on some of the ticks. `begin_chunks` is a
  // stream's loop over the chunks that one call is given.
  enum class Kind {
    begin_if,
    begin_else,
    begin_while,
    begin_chunks,
    begin_chain,
    begin_stage,
    end
  };
  Kind kind;
  // For an if or a while, true unless 0. For chunks or a chain, the number of ticks. For a stage,
  // the number of blocks.
  Extent condition;
  std::shared_ptr<Symbol> tick;
  std::shared_ptr<Symbol> block;  // a stage's block k is due at the tick offset + k * period
  std::int64_t offset = 0;
  std::int64_t period = 1;

  explicit Control(Kind marker, Extent flag = 0) : kind(marker), condition(std::move(flag)) {}
  [[nodiscard]] bool counts_ticks() const {
    return kind == Kind::begin_chunks || kind == Kind::begin_chain;
  }
  [[nodiscard]] bool repeats() const { return kind == Kind::begin_while || counts_ticks(); }
  [[nodiscard]] bool opens() const { return kind != Kind::end; }
  [[nodiscard]] bool closes() const { return kind == Kind::begin_else || kind == Kind::end; }
  [[nodiscard]] int depth_change() const { return (opens() ? 1 : 0) - (closes() ? 1 : 0); }
  [[nodiscard]] Role role() const override { return Role::control; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    constexpr const char* names[] = {"if", "else", "while", "chunks", "chain", "stage", "end"};
    return names[static_cast<int>(kind)];
  }
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Recomputes `Node::region`. Call it after inserting Control nodes into the middle of a graph.
void renumber_regions(Graph& graph);

}  // namespace etch::importer
