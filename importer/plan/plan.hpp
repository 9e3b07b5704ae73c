// The memory plan: each value's layout, which nodes are fused into one statement, and each buffer's
// offset in the arena.
#pragma once

#include "graph/operation.hpp"

namespace etch::importer {

struct Placement {
  dims order;  // the axis order of its own buffer, if it has one, outermost first
  layout strides;
  Value* destination = nullptr;  // the part of a variable in which it is computed directly
  bool fused = false;            // never stored: it is part of its user's expression
  int buffer = -1;               // index in `Plan::buffers`, if it has a buffer of its own
};

struct Buffer {
  enum class Space { arena, caller, state };

  const Value* value;  // none for a step's scratch
  Space space;
  std::int64_t bytes;
  int first;  // its live range, as indices of steps
  int last;
  int overwrites = -1;    // the buffer that it overwrites in place, or -1
  std::int64_t lead = 0;  // it starts this many bytes before the buffer that it overwrites
  std::int64_t offset = 0;
  int region = 0;
};

struct Access {
  int buffer;
  bool may_be_overwritten = false;  // the step's result may be written over it in place
};

// One statement of the generated code.
struct Step {
  std::string name;                // such as conv1; empty if it writes nothing
  std::vector<const Node*> nodes;  // in post-order: the last is the expression's root
  std::vector<Access> reads;
  std::vector<int> writes;
  int scratch = -1;
  std::int64_t repeats = 1;  // in a chain, the most times that it runs

  [[nodiscard]] const Node& root() const { return *nodes.back(); }
  // The node that does most of the work.
  [[nodiscard]] const Node& leader() const;
  // The first tensor that it writes, or null.
  [[nodiscard]] const Value* result() const;
  // The ONNX nodes that it comes from, in the model's order, and the main one among them.
  [[nodiscard]] std::vector<const Origin*> origins() const;
  [[nodiscard]] const Origin* leading_origin() const;
  [[nodiscard]] std::string operations() const;  // as in conv+add+relu
};

// One of the memories that --memory names. Arena offsets are continuous across all of the regions.
struct Region {
  Memory memory;
  std::int64_t start;
  std::int64_t bytes;  // in use; only the last region can exceed its capacity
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
  // The number of steps, without the boundary steps of boundary.hpp.
  [[nodiscard]] std::int64_t own_steps() const;
  // The live bytes of the arena at each step. Memory that is overwritten in place counts once.
  [[nodiscard]] Integers live_bytes() const;
  [[nodiscard]] bool fits_regions() const {
    return regions.empty() || regions.back().bytes <= regions.back().memory.bytes;
  }

  Placement& operator[](const Value* value) {
    if (value->id >= std::ssize(placements)) placements.resize(value->id + 1);
    return placements[value->id];
  }
  const Placement& operator[](const Value* value) const { return placements.at(value->id); }

  // The value that owns this one's memory, found by following views and destinations.
  [[nodiscard]] const Value* owner(const Value* value) const;
  // The layout of a variable, of a view of one, or of a value whose destination is one.
  [[nodiscard]] layout strides_in_owner(const Value* value);
  [[nodiscard]] Surroundings surroundings(const Node& node) const;
};

// Runs the stages below in order. They add copies and variables to the graph.
Plan make_plan(Graph& graph, const Settings& settings);

// An order of all axes that is consistent with the strides, preferring row-major, then
// channels-last.
dims order_like(const layout& strides, int rank);

void choose_layouts(Graph& graph, Plan& plan);
void place_results(Graph& graph, Plan& plan);  // part of choosing layouts
// Whether the node has to run on scalars, because it reads a denormal constant that the target's
// vector unit would flush to 0. A bias is exempt.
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
