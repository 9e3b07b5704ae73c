// What every primitive operation tells the planner and the emitter.
#pragma once

#include "base/target.hpp"
#include "graph/graph.hpp"

namespace etch::importer {

enum class Role {
  view,         // another look at its operand's memory
  elementwise,  // may be fused into its user, and may have its operands fused into it
  producer,     // may take the element-wise work on its result as an epilogue
  sweep,        // an expression with a statement of its own
  statement,    // a line of code that writes to its outputs
  variable,     // memory that Store nodes write
  control,      // a line of code that opens or closes a block
};

// How the emitter spells things in the statement at hand.
struct Spelling {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string scratch;
  Extent::Naming symbol;

  [[nodiscard]] std::string size(const Extent& extent) const { return extent.code(symbol); }
  // ", a, b": the bounded extents of `shape`, as further arguments.
  [[nodiscard]] std::string bounded_sizes(const Shape& shape) const;
};

// "1, etch::upto(8)"
std::string template_extents(const dims& declared);
// User text as a C++ string literal.
std::string string_literal(std::string_view text);
// A line that returns `status` from the model, naming `where`, if `condition` is true.
std::string fail_if(std::string_view condition, std::string_view status, std::string_view where);

struct Operation {
  virtual ~Operation() = default;

  [[nodiscard]] virtual Role role() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  // An expression, or for a statement or a control whole lines.
  [[nodiscard]] virtual std::string code(const Node& node, const Spelling& spelling) const = 0;

  // Whether it has to run even if nothing reads its outputs, and as often as it is written.
  [[nodiscard]] virtual bool has_effects() const { return false; }
  // Whether `code` holds a return statement.
  [[nodiscard]] virtual bool can_fail() const { return false; }
  // The symbols to which it gives a value.
  [[nodiscard]] virtual std::vector<Symbol*> defines() const { return {}; }
  [[nodiscard]] virtual std::int64_t multiply_accumulates(const Node& /*node*/) const { return 0; }

  // The order in which an input has to be dense; none if any strides will do.
  [[nodiscard]] virtual std::optional<dims> input_order(const Node& /*node*/, int /*index*/) const {
    return std::nullopt;
  }
  // The order that suits an output; none to follow the inputs. A statement gets exactly that.
  [[nodiscard]] virtual std::optional<dims> output_order(const Node& /*node*/,
                                                         int /*index*/) const {
    return std::nullopt;
  }
  // Whether no stride of an input or an output may depend on a run-time size.
  [[nodiscard]] virtual bool needs_fixed_strides() const { return false; }
  // Whether the first output may be the very memory of this input.
  [[nodiscard]] virtual bool may_overwrite(int /*index*/) const { return false; }
  // Whether the first output may start where the first input does, whatever their shapes, when both
  // are dense in the output's order. The operation then keeps ahead of its own writes.
  [[nodiscard]] virtual bool may_outrun_input(const Node& /*node*/) const { return false; }
  [[nodiscard]] virtual std::int64_t scratch_bytes(const Node& /*node*/,
                                                   std::span<const layout> /*inputs*/,
                                                   const Settings& /*settings*/) const {
    return 0;
  }
};

}  // namespace etch::importer
