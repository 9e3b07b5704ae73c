// Decides how each value lies in memory, which nodes share a statement, and where in the one arena
// each buffer goes.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

struct Placement {
  dims order;  // of its own buffer, if it has one
  layout strides;
  Value* destination = nullptr;  // the part of a variable that it is computed straight into
  bool fused = false;            // never stored: it is part of its user's expression
  int buffer = -1;               // its own
};

struct Buffer {
  enum class Space { arena, caller, state };

  const Value* value;  // none for a step's scratch
  Space space;
  std::int64_t bytes;
  int first;  // the steps during which it is live
  int last;
  int overwrites = -1;    // the buffer whose place it takes
  std::int64_t lead = 0;  // how far before that one it starts
  std::int64_t offset = 0;
  int region = 0;
};

struct Access {
  int buffer;
  bool may_be_overwritten = false;  // by the step's result, from the same address on
};

// One statement of the generated code.
struct Step {
  std::string name;                // such as conv1; empty if it writes nothing
  std::vector<const Node*> nodes;  // the last holds the others in its expression
  std::vector<Access> reads;
  std::vector<int> writes;
  int scratch = -1;
  std::int64_t repeats = 1;  // in a chain, the most blocks of rows that it makes

  [[nodiscard]] const Node& root() const { return *nodes.back(); }
  // The node that does most of the work.
  [[nodiscard]] const Node& leader() const;
  // What it writes first, or null.
  [[nodiscard]] const Value* result() const;
  // The ONNX nodes that it comes from, in the model's order, and the one that it is known by.
  [[nodiscard]] std::vector<const Origin*> origins() const;
  [[nodiscard]] const Origin* leading_origin() const;
  [[nodiscard]] std::string operations() const;  // as in conv+add+relu
};

// With --memory, the arena's offsets run on through one region after another.
struct Region {
  Memory memory;
  std::int64_t start;
  std::int64_t bytes;  // in use; only the last may hold more than it has
};

struct Plan {
  std::deque<Placement> placements;  // by value id
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Region> regions;
  std::int64_t arena_bytes = 0;
  std::int64_t state_bytes = 0;

  // The arena, the state and the caller's tensors.
  [[nodiscard]] std::int64_t ram_bytes() const;
  // How many steps are the model's own, and do not deal with the caller.
  [[nodiscard]] std::int64_t own_steps() const;
  // What the arena holds during each step. A result counts once with what it overwrites.
  [[nodiscard]] Integers live_bytes() const;
  [[nodiscard]] bool fits_regions() const {
    return regions.empty() || regions.back().bytes <= regions.back().memory.bytes;
  }

  Placement& operator[](const Value* value) {
    if (value->id >= std::ssize(placements)) placements.resize(value->id + 1);
    return placements[value->id];
  }
  const Placement& operator[](const Value* value) const { return placements.at(value->id); }

  // The value whose memory this one lies in, past all views and destinations.
  [[nodiscard]] const Value* owner(const Value* value) const;
  // The layout of a variable, of a view of one, or of a value whose destination is one.
  [[nodiscard]] layout strides_in_owner(const Value* value);
  [[nodiscard]] Surroundings surroundings(const Node& node) const;
};

// Runs the stages below in order. They add copies and variables to the graph.
Plan make_plan(Graph& graph, const Settings& settings);

// An order of all axes that agrees with the strides; a familiar one where there is a choice.
dims order_like(const layout& strides, int rank);

void choose_layouts(Graph& graph, Plan& plan);
void place_results(Graph& graph, Plan& plan);  // part of choosing layouts
// Whether the node reads a denormal constant, other than as a bias, that vectors would take for 0.
bool needs_scalar_unit(const Node& node, const Settings& settings);
void fuse(const Graph& graph, const Settings& settings, Plan& plan);
void find_lifetimes(const Graph& graph, const Settings& settings, Plan& plan);
void allocate(const Settings& settings, Plan& plan);
void name_steps(Plan& plan);

// For `etch inspect --graph plan` and for tests.
std::string to_text(const Graph& graph, const Plan& plan);

// Replays the plan. It throws if any step would read memory that has been written over, or if a
// call that fails would leave the state changed.
void verify(const Plan& plan);

}  // namespace etch::importer
