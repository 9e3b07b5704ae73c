// The interface of a primitive operation: what the passes can ask about it. How an operation is
// written in generated code is in emit/.
#pragma once

#include "base/settings.hpp"
#include "graph/attribute.hpp"
#include "graph/graph.hpp"

namespace etch::importer {

enum class Role {
  view,         // reinterprets its operand's memory, without copying
  elementwise,  // may be fused into its user, and may have its operands fused into it
  producer,     // a layer that can fuse following element-wise work as its epilogue
  standalone,   // an expression that is not fused into its user
  statement,    // a line of code that writes to its outputs
  variable,     // memory that Store nodes write
  control,      // a line of code that opens or closes a block
};

// The layouts and fusion that the plan has chosen around a node, on which its scratch depends.
struct Surroundings {
  std::vector<layout> inputs;
  layout result;
  // the first input, or a tensor that it is part of, has a run-time size
  bool input_is_bounded = false;
  bool has_epilogue = false;
};

// Locates a block of rows in a ring buffer. The block starts at row `first` of a tensor that has
// `height` rows in all. Row r is stored in slot (r + origin) % (the ring's extent).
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
  // For the verifier: what is wrong with the node's types, or an empty string.
  [[nodiscard]] virtual std::string_view fault(const Node& /*node*/) const { return {}; }

  // Where the result's scale and zero point come from: it has none, they are given when the node is
  // built, or they are inherited from the input whose elements it moves.
  enum class Quantises { never, as_stated, as_inputs };
  [[nodiscard]] virtual Quantises quantises() const { return Quantises::never; }

  // Whether it has side effects, so that it must be neither removed as dead nor merged with
  // another.
  [[nodiscard]] virtual bool has_effects() const { return false; }
  // Whether it may stop the model with a status.
  [[nodiscard]] virtual bool can_fail() const { return false; }
  // The symbols to which it gives a value.
  [[nodiscard]] virtual std::vector<Symbol*> defines() const { return {}; }
  [[nodiscard]] virtual std::int64_t multiply_accumulates(const Node& /*node*/) const { return 0; }

  // The axis order in which an input has to be contiguous; empty if any strides will do.
  [[nodiscard]] virtual std::optional<dims> input_order(const Node& /*node*/, int /*index*/) const {
    return std::nullopt;
  }
  // The preferred axis order of an output; empty to use that of the inputs. For a statement the
  // order is a requirement.
  [[nodiscard]] virtual std::optional<dims> output_order(const Node& /*node*/,
                                                         int /*index*/) const {
    return std::nullopt;
  }
  // Whether the first output may share this input's memory, element for element.
  [[nodiscard]] virtual bool may_overwrite(int /*index*/) const { return false; }
  // Whether the first output may start at the first input's address even though their shapes
  // differ, provided that both are contiguous in the output's axis order. That is safe if the
  // kernel reads each input row before it writes over it.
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
