// Operations that are lines of code: library calls, memory, run-time sizes and control flow.
#pragma once

#include "etch/core/status.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

struct Statement : Operation {
  [[nodiscard]] Role role() const override { return Role::statement; }
};

// An axis along which a routine can be called on some rows at a time.
struct CallAxis {
  Integers inputs;  // which axis it is of each; -1 for an input that is needed whole
  Integers outputs;
  rules::window_axis window = {};                 // the input rows that an output row reads
  std::vector<std::pair<int, int>> carried = {};  // inputs that are an earlier call's outputs
  bool accumulates = false;                       // each row is a sum of all so far
  std::string obstacle = {};                      // why, after all, it cannot
  // Inputs with an entry for each output row. The first lists the rows of input 0 that it reads.
  std::vector<int> tables = {};
};

// The rows that a call reads of its first input, which may be a ring.
struct RowsRead {
  int axis;
  RingRows rows;
  Extent count;
};

// One of the library's routines that write to destinations. They all take, in this order: the
// outputs, the counts, the inputs that no parameter reads, the parameters, and scratch.
struct Call : Statement {
  std::string routine;
  Attributes options;          // known when it is compiled
  Attributes parameters;       // passed when it runs
  std::vector<bool> absent;    // for each operand in turn, whether it is an optional one left out
  bool is_vectorised = false;  // it is compiled for the back end
  bool returns_status = false;
  bool effects = false;
  bool picks = false;  // its result is elements of its first input, chosen by the others
  // Tensors are dense and row-major, unless an entry here says otherwise.
  std::vector<std::optional<dims>> input_orders;  // none: any strides
  std::vector<dims> output_orders;
  std::vector<int> overwritable;
  bool takes_scratch = false;
  std::int64_t scratch = 0;
  std::int64_t macs_per_element = 0;  // of the first output
  // Symbols that the call sets, through an `index_t&`. Outputs whose shapes have them are passed at
  // their bounds, and are to be written densely for the final counts.
  std::vector<std::shared_ptr<Symbol>> counts;
  std::vector<CallAxis> row_axes;
  std::optional<RowsRead> rows_read;  // of one that goes by `CallAxis::tables`
  bool depends_on_weights = false;    // its parameters are made from them, or from their scales

  explicit Call(std::string called, Attributes compiled = {}, Attributes passed = {})
      : routine(std::move(called)), options(std::move(compiled)), parameters(std::move(passed)) {}
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return routine; }
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] bool has_effects() const override { return effects; }
  [[nodiscard]] bool can_fail() const override { return returns_status; }
  [[nodiscard]] std::vector<Symbol*> defines() const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override {
    return macs_per_element == 0 ? 0 : macs_per_element * node.output()->count().bound();
  }
  [[nodiscard]] std::optional<dims> input_order(const Node& node, int index) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] bool may_overwrite(int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& /*node*/, const Surroundings& /*around*/,
                                           const Settings& /*settings*/) const override {
    return scratch;
  }
};

// An RNN, a GRU or an LSTM on floats, after the product of its inputs.
struct Recurrent final : Call {
  using Call::Call;
  std::int64_t gates = 1;
  bool rounds_state = false;  // to bytes, before its weights read it
  bool has_usual_activations = true;
  std::optional<float> cell_limit;  // an LSTM's cells are clamped to this magnitude at each step
};

// Inputs: a tensor, and indices along its `axis`.
struct Gather final : Call {
  int axis;

  explicit Gather(int along) : Call("gather", {{"axis", std::int64_t{along}}}), axis(along) {}
};

// 0, 1, 2 and so on.
struct Iota final : Call {
  Iota() : Call("iota") {}
};

// Inputs: a ring, and the element that stands for whatever lies outside the tensor.
struct ReadRows final : Call {
  int axis;
  RingRows rows;

  ReadRows(int along, RingRows range);
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }
  [[nodiscard]] std::optional<dims> output_order(const Node& /*node*/,
                                                 int /*index*/) const override {
    return std::nullopt;
  }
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
  enum class Kind { begin_if, begin_else, begin_while, begin_chain, begin_stage, end };
  Kind kind;
  Extent condition;  // true unless 0; for a chain its ticks, and for a stage its blocks
  std::shared_ptr<Symbol> tick;
  std::shared_ptr<Symbol> block;  // a stage's block k is due at the tick offset + k * period
  std::int64_t offset = 0;
  std::int64_t period = 1;

  explicit Control(Kind marker, Extent flag = 0) : kind(marker), condition(std::move(flag)) {}
  [[nodiscard]] bool repeats() const {
    return kind == Kind::begin_while || kind == Kind::begin_chain;
  }
  [[nodiscard]] bool opens() const { return kind != Kind::end; }
  [[nodiscard]] bool closes() const { return kind == Kind::begin_else || kind == Kind::end; }
  [[nodiscard]] int depth_change() const { return (opens() ? 1 : 0) - (closes() ? 1 : 0); }
  [[nodiscard]] Role role() const override { return Role::control; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    constexpr const char* names[] = {"if", "else", "while", "chain", "stage", "end"};
    return names[static_cast<int>(kind)];
  }
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] bool has_effects() const override { return true; }
};

// After blocks have been opened in the middle of a graph.
void renumber_regions(Graph& graph);

}  // namespace etch::importer
