// What a generated model's caller passes, and under which names.
#pragma once

#include <functional>

#include "emit/names.hpp"
#include "emit/spelling.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

struct EmitOptions {
  std::string name = "model";  // an identifier, from `model_identifier`
  bool weights_as_arrays = false;
  bool always_assembly = false;  // so that a build system knows the sources beforehand
  std::string weights_section;
  std::vector<Memory> flashes;  // sections for the busiest weights, fastest first
  std::string arena_section;
  bool probes = false;  // call etch_probe(step) after each step, for `etch bench`
};

struct Interface {
  struct Tensor {
    std::string name;
    std::string identifier;
    const Value* value;
    bool is_input;
    std::optional<PortScale> scale;
    const Port* port;

    [[nodiscard]] std::string element() const {
      return (is_input ? "const " : "") + cpp_type(value->type);
    }
  };

  Interface(const Graph& model, const Plan& memory, const Settings& chosen,
            const EmitOptions& asked);

  const Graph& graph;
  const Plan& plan;
  const Settings& settings;
  const EmitOptions& options;
  Identifiers identifiers;
  std::vector<Tensor> tensors;    // inputs, then outputs
  std::optional<Tensor> by_rows;  // an input that is not among those
  std::map<const Symbol*, std::string> symbols;

  [[nodiscard]] bool has_state() const { return !graph.states.empty(); }
  // Whether the caller passes a struct of sizes.
  [[nodiscard]] bool has_sizes() const;
  [[nodiscard]] bool has_workers() const { return settings.workers > 1; }
  // With --memory the arena is a struct of pointers, one for each region.
  [[nodiscard]] std::string arena_type() const {
    return plan.regions.empty() ? "void*" : options.name + "_arenas";
  }
  // "arena, 64" or "arena.sram, 64", where `arena` is what the code at hand calls it.
  [[nodiscard]] std::string place_of(const Buffer& buffer, std::string_view arena = "arena") const;
  // Each part of the arena as "start, bytes".
  [[nodiscard]] std::vector<std::string> arena_ranges() const;
  // Likewise all that a call is given. The first `written` may overlap no other.
  struct Ranges {
    static constexpr std::string_view rule =
        "the arena, the state or an output overlaps another tensor";
    std::vector<std::string> all;
    std::size_t written;
  };
  [[nodiscard]] Ranges ranges(std::string_view state,
                              const std::function<std::string(const Tensor&)>& bytes_of) const;
  // The C header's name for one of the model's constants.
  [[nodiscard]] std::string macro(std::string_view what) const;
  // The parameters of the `run` that takes pointers, each with its type and without. A stream's
  // other functions take the number of steps too.
  using Parameters = std::vector<std::pair<std::string, std::string>>;
  [[nodiscard]] Parameters parameters(bool with_steps = false) const;
  // Those that are the same in C: the weights, and the caller's functions.
  [[nodiscard]] Parameters further_parameters() const;
};

}  // namespace etch::importer
