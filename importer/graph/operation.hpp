// What every primitive operation tells the passes. None knows how it is written in C++.
#pragma once

#include "base/settings.hpp"
#include "graph/attribute.hpp"
#include "graph/graph.hpp"

namespace etch::importer {

enum class Role {
  view,         // another look at its operand's memory
  elementwise,  // may be fused into its user, and may have its operands fused into it
  producer,     // may take the element-wise work on its result as an epilogue
  standalone,   // an expression with a statement of its own
  statement,    // a line of code that writes to its outputs
  variable,     // memory that Store nodes write
  control,      // a line of code that opens or closes a block
};

// Where the plan has put a node.
struct Surroundings {
  std::vector<layout> inputs;
  layout result;
  bool input_is_bounded = false;  // the first input is, or is part of a tensor that is
  bool has_epilogue = false;
};

// Some rows of a tensor that has `height` of them, of which a ring holds row r at r + origin,
// modulo its own extent.
struct RingRows {
  Extent first;
  Extent height;
  Extent origin;

  [[nodiscard]] Attributes attributes() const {
    return {{"first", first}, {"height", height}, {"origin", origin}};
  }
};

struct Operation {
  virtual ~Operation() = default;

  [[nodiscard]] virtual Role role() const = 0;
  [[nodiscard]] virtual std::string name(const Node& node) const = 0;
  [[nodiscard]] virtual Attributes attributes() const { return {}; }
  // What is wrong with the node's types, or nothing.
  [[nodiscard]] virtual std::string_view fault(const Node& /*node*/) const { return {}; }

  // How its result gets a quantisation: not at all, as stated, or from the elements that it moves.
  enum class Quantises { never, as_stated, as_inputs };
  [[nodiscard]] virtual Quantises quantises() const { return Quantises::never; }

  // Whether it has to run even if nothing reads its outputs, and as often as it is written.
  [[nodiscard]] virtual bool has_effects() const { return false; }
  // Whether it may stop the model with a status.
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
  // Whether the first output may be the very memory of this input.
  [[nodiscard]] virtual bool may_overwrite(int /*index*/) const { return false; }
  // Whether the first output may start where the first input does, whatever their shapes, when both
  // are dense in the output's order. The operation then reads each row before it writes over it.
  [[nodiscard]] virtual bool works_in_place(const Node& /*node*/, const Surroundings& /*around*/,
                                            const Settings& /*settings*/) const {
    return false;
  }
  [[nodiscard]] virtual std::int64_t scratch_bytes(const Node& /*node*/,
                                                   const Surroundings& /*around*/,
                                                   const Settings& /*settings*/) const {
    return 0;
  }
};

}  // namespace etch::importer
