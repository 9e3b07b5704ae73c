// The steps at the boundary between a model and its caller: argument checks, copies in and out,
// yields, and rolling back the state when a call fails. They are planned here so that the C and C++
// printers cannot disagree about them.
#pragma once

#include "graph/statements.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

// Adds those steps to the graph. It has to run after fusion.
void add_boundary(Graph& graph, const Settings& settings, Plan& plan);

struct StateWrite {
  const Value* variable;
  // The write goes to memory that holds nothing of value until the call commits, such as the oldest
  // rows of a ring, so it needs no rollback. That is only true outside a loop: a second write would
  // reach rows that are still needed.
  bool is_provisional;
};
std::vector<StateWrite> writes_to_state(const Plan& plan, const Node& node);

// A range of memory that a call uses.
struct Span {
  enum class Kind {
    arena,     // one memory region of the arena
    state,     // the whole state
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
  Span from;  // its `bytes` is the length of the move
};

struct Boundary : Statement {
  [[nodiscard]] bool has_effects() const final { return true; }
};

struct EntryCheck : Boundary {
  std::string rule;

  explicit EntryCheck(std::string text) : rule(std::move(text)) {}
  [[nodiscard]] bool can_fail() const final { return true; }
};

// Checks that a size passed by the caller is in range, and sets its symbol.
struct TakeSize final : EntryCheck {
  std::shared_ptr<Symbol> symbol;

  TakeSize(std::shared_ptr<Symbol> given, std::string text)
      : EntryCheck(std::move(text)), symbol(std::move(given)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "take_size"; }
  [[nodiscard]] Attributes attributes() const override { return {{"of", Extent(symbol)}}; }
};

// Checks the header of a weights file on each call. The full checksum is a separate function.
struct CheckWeights final : EntryCheck {
  CheckWeights() : EntryCheck("") {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_weights"; }
};

// An aliasing check: none of the first `written` spans may overlap any other span.
struct CheckApart final : EntryCheck {
  std::vector<Span> spans;
  std::size_t written;
  bool may_coincide = false;  // the two spans may also be identical, for in-place use

  CheckApart(std::vector<Span> all, std::size_t first, std::string text)
      : EntryCheck(std::move(text)), spans(std::move(all)), written(first) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_apart"; }
};

// Checks that, when these moves are made in order, none overwrites what another needs or wrote.
struct CheckMoves final : EntryCheck {
  std::vector<Move> moves;

  explicit CheckMoves(std::vector<Move> all)
      : EntryCheck("a tensor is given in the place of another"), moves(std::move(all)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "check_moves"; }
};

// Copies between the caller's tensor and its buffer in the arena, which is the node's input.
struct CopyPort final : Boundary {
  // Selects chunk `index` of a caller's tensor that holds `chunks` of them. The axes before the
  // time axis divide the tensor into `lines`, and a chunk has one contiguous part in each.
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

// Backs up memory that the call will change while it can still fail. The output is the backup.
struct Save final : Boundary {
  Span original;

  explicit Save(Span saved) : original(std::move(saved)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "save"; }
};

// The rollback, which runs last and only if the call fails after its Save steps. It copies each of
// its inputs, the backups, to where it came from.
struct Undo final : Boundary {
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "undo"; }
};

}  // namespace etch::importer
