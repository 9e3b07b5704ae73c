// Operations that are lines of code: memory, counters, run-time sizes and control flow.
#pragma once

#include "etch/core/status.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct Statement : Operation {
  [[nodiscard]] Role role() const override { return Role::statement; }
};

// Asks the caller for a row of the input that comes by rows.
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
    ring,       // the latest rows of a tensor, each written before it is read
    kept_ring,  // such a ring in the state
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

// Inputs: a variable or a view of one, then a value of the same shape.
struct Store final : Statement {
  // What a store into the state means to the next call. A provisional one writes only what that
  // call would write again before it reads it, so a call that stops after it has still changed
  // nothing.
  enum class Effect { lasting, provisional };
  Effect effect;

  explicit Store(Effect on_state = Effect::lasting) : effect(on_state) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "copy"; }
  [[nodiscard]] std::string_view fault(const Node& node) const override;
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 1; }
};

// What a variable holds at this point.
struct Load final : Operation {
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "copy"; }
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Gives a symbol the value of one of the state's counters, which are its input.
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

// Sets one of those counters.
struct StoreCounter final : Statement {
  std::int64_t index;
  Extent value;
  std::int64_t period = 0;  // if not 0, the counter wraps around there

  StoreCounter(std::int64_t counter, Extent next) : index(counter), value(std::move(next)) {}
  // What is stored, given the code for `value`. It is the same in C and C++.
  [[nodiscard]] std::string spelt(const std::string& value_text) const;
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "store_counter"; }
  [[nodiscard]] Attributes attributes() const override {
    return {{"index", index}, {"value", value}, {"period", period}};
  }
  [[nodiscard]] bool has_effects() const override { return true; }
};

// Writes its output's `sizes` into memory.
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

// Blocks are marked in the flat list of nodes, and depend only on run-time sizes.
struct Control final : Operation {
  // A chain is a loop over ticks. Each stage in it makes a block of rows at some of them.
  // A stream's call is a loop over the chunks that it is given.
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
  Extent condition;  // true unless 0; for chunks or a chain the ticks, and for a stage its blocks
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

// After blocks have been opened in the middle of a graph.
void renumber_regions(Graph& graph);

}  // namespace etch::importer
