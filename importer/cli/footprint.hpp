// Where a compiled model's RAM and flash go, and whether they are within budget.
#pragma once

#include "cli/compilation.hpp"
#include "cli/measurement.hpp"

namespace etch::importer {

// A tensor, or a layer's scratch, that takes memory.
struct Occupant {
  std::string name;
  std::string type;   // with its shape
  std::string place;  // "arena", "caller", "state" or "flash"
  std::int64_t bytes;
  std::int64_t offset = 0;
  int first = 0;  // the steps during which it is live
  int last = 0;
  bool at_peak = false;
};

struct Footprint {
  explicit Footprint(const Compilation& compilation);

  std::vector<LayerSummary> layers;
  std::int64_t multiply_accumulates = 0;
  std::int64_t flash_bytes;
  std::vector<Occupant> ram;  // largest first
  int peak_step = 0;          // when the arena is fullest
  std::string peak_layer;

  // What is in RAM at the peak, the caller's tensors and the state included.
  [[nodiscard]] std::vector<Occupant> peak() const;
};

// A line for each of the first few.
std::string listing(const std::vector<Occupant>& occupants);

// Refuses a model that the core cannot address.
void check_address_space(const Compilation& compilation, const Target& target);

// Refuses a model that passes --max-ram or --max-flash, naming the tensors that take the most.
// The stack and the code are measured if their estimates leave the answer in doubt.
void check_budgets(const Compilation& compilation, const Options& options);
// The same, where the stack and the code are already known.
void check_budgets(const Compilation& compilation, const Options& options,
                   Figure<std::int64_t> stack, Figure<std::int64_t> code);

}  // namespace etch::importer
