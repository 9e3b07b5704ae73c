// The steps of a call that deal with its caller: the checks on entry, the copies in and out, the
// yields, and undoing a call that fails. They are decided here, once, for every language.
#pragma once

#include "graph/statements.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

// Adds those steps to the graph, once it is known which nodes share a statement.
void add_boundary(Graph& graph, const Settings& settings, Plan& plan);

struct StateWrite {
  const Value* variable;
  // It is to memory that the state does not count as its own until the call commits, such as the
  // oldest rows of a ring. That holds only if it happens once before the commit, not in a loop.
  bool is_provisional;
};
std::vector<StateWrite> writes_to_state(const Plan& plan, const Node& node);

// Some of the memory of a call.
struct Span {
  enum class Kind {
    arena,     // one region of it
    state,     // all of it
    argument,  // what the caller passes for the input or output `tensor`
    buffer,    // where the plan has put `tensor`
  };
  Kind kind;
  const Value* tensor = nullptr;
  Extent bytes = 0;  // of an argument or a buffer
  int region = 0;
};

struct Move {
  Span to;
  Span from;  // says how many bytes
};

struct Boundary : Statement {
  [[nodiscard]] bool has_effects() const final { return true; }
};

struct EntryCheck : Boundary {
  std::string rule;

  explicit EntryCheck(std::string text) : rule(std::move(text)) {}
  [[nodiscard]] bool can_fail() const final { return true; }
};

// Gives a symbol the value that the caller has passed, if that is in its range.
struct TakeSize final : EntryCheck {
  std::shared_ptr<Symbol> symbol;

  TakeSize(std::shared_ptr<Symbol> given, std::string text)
      : EntryCheck(std::move(text)), symbol(std::move(given)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "take_size"; }
  [[nodiscard]] Attributes attributes() const override { return {{"of", Extent(symbol)}}; }
};

// The quick part of the check of a file of weights.
struct CheckWeights final : EntryCheck {
  CheckWeights() : EntryCheck("") {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_weights"; }
};

// None of the first `written` spans may overlap any other.
struct CheckApart final : EntryCheck {
  std::vector<Span> spans;
  std::size_t written;
  bool may_coincide = false;  // there are two, and they may be the very same bytes

  CheckApart(std::vector<Span> all, std::size_t first, std::string text)
      : EntryCheck(std::move(text)), spans(std::move(all)), written(first) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_apart"; }
};

// None of these moves, made in order, may spoil another.
struct CheckMoves final : EntryCheck {
  std::vector<Move> moves;

  explicit CheckMoves(std::vector<Move> all)
      : EntryCheck("a tensor is given in the place of another"), moves(std::move(all)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_moves"; }
};

// Between the caller's tensor and its place in the arena, which is the node's input.
struct CopyPort final : Boundary {
  // The caller's tensor is `chunks` chunks long. Each of its `lines` has a part of every chunk.
  struct Cut {
    std::int64_t lines;
    Extent chunks;
    Extent index;
  };
  bool is_input;
  std::optional<Cut> cut;

  CopyPort(bool inward, std::optional<Cut> part) : is_input(inward), cut(std::move(part)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return is_input ? "copy_in" : "copy_out";
  }
};

// Tells the caller the actual shape of the output that is the node's input.
struct ReportShape final : Boundary {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "report_shape"; }
};

// Calls the function that --yield gives, which may cancel the call.
struct Yield final : Boundary {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "yield"; }
  [[nodiscard]] bool can_fail() const override { return true; }
};

// Its output is a copy of memory that the call changes before it is sure to succeed.
struct Save final : Boundary {
  Span original;

  explicit Save(Span saved) : original(std::move(saved)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "save"; }
};

// The last step, which runs only if the call fails after its saves. Its inputs are their outputs,
// and it copies each of them back.
struct Undo final : Boundary {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "undo"; }
};

}  // namespace etch::importer
