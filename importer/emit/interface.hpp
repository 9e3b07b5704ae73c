// The interface of a generated model: its parameters, and the identifiers chosen for them.
#pragma once

#include "emit/names.hpp"
#include "emit/spelling.hpp"
#include "plan/plan.hpp"

namespace etch::importer {

struct EmitOptions {
  std::string name = "model";  // an identifier, from `model_identifier`
  bool weights_as_arrays = false;
  bool always_assembly = false;  // always write the .S file, so that the list of sources is fixed
  std::string weights_section;
  std::vector<Memory> flashes;  // --flash: sections for the most read weights, fastest first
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
  std::optional<Tensor> by_rows;  // the --by-rows input, which is not in `tensors`
  std::map<const Symbol*, std::string> symbols;

  [[nodiscard]] bool has_state() const { return !graph.states.empty(); }
  [[nodiscard]] bool has_weights_file() const { return graph.has_weights_file; }
  // Whether the caller passes a struct of sizes.
  [[nodiscard]] bool has_sizes() const;
  [[nodiscard]] bool has_workers() const { return settings.workers > 1; }
  // With --memory the arena is a struct of pointers, one for each region.
  [[nodiscard]] std::string arena_type() const {
    return plan.regions.empty() ? "void*" : options.name + "_arenas";
  }
  // The base and offset of a buffer, as arguments: "arena, 64", or "arena.sram, 64" with --memory.
  [[nodiscard]] std::string place_of(const Buffer& buffer, std::string_view arena = "arena") const;
  [[nodiscard]] const Tensor& tensor_of(const Value* port) const;
  // The C header's name for one of the model's constants.
  [[nodiscard]] std::string macro(std::string_view what) const;
  // The (type, name) of each parameter of the functions that take pointers, in the model's
  // language. `Counts` says which counts a stream's function takes: none for `run`, `steps` for
  // `flush` and `run_steps`, and also `chunks` for the internal function behind them.
  enum class Counts { none, steps, all };
  using Parameters = std::vector<std::pair<std::string, std::string>>;
  [[nodiscard]] Parameters parameters(Counts counts = Counts::none) const;
  [[nodiscard]] std::string parameter_list(Counts counts) const;
  // The signature of one of the model's public functions, as written at its definition.
  [[nodiscard]] std::string signature(std::string_view function, Counts counts) const;
  // The optional parameters that C and C++ share: the weights, the row source and the yield.
  [[nodiscard]] Parameters further_parameters() const;
};

}  // namespace etch::importer
