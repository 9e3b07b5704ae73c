// The operations that are expressions of the library but not element-wise. Each serves floats and,
// where its tensors are quantised, integers.
#pragma once

#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/quantised/requantisation.hpp"
#include "graph/operation.hpp"

namespace etch::ETCH_BUILD::kernels::int8 {
struct convolution_plan;
}

namespace etch::importer {

// A layer with a quantised result stays within `limits`, which is how it takes in a ReLU or a Clip.
struct Layer : Operation {
  quantised::range limits;

  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }

 protected:
  [[nodiscard]] Attributes with_limits(Attributes others) const;
};

// Whether the node is a layer that works on integers of 8 or 16 bits.
bool is_integer_layer(const Node& node);

struct WindowLayer : Layer {
  rules::window window;
  // If there are any, the layer makes only the rows from `first` on, and its input is a ring.
  std::optional<RingRows> rows;

  explicit WindowLayer(const rules::window& shape) : window(shape) {}
  [[nodiscard]] Role role() const final { return Role::producer; }
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const final {
    return channels_last_order::of(node.output()->rank());
  }
  // Whether its kernels can take the rows along this axis of `image` from a ring.
  [[nodiscard]] bool reads_rings(const Value& image, int axis) const {
    return axis == 2 && window.rank <= 2 && window.padding == rules::auto_pad::none &&
           !is_half_precision(image.type);
  }

 protected:
  [[nodiscard]] Attributes with_rows(Attributes others) const;
};

// Inputs: the image and the filters. On integers there is a third: an int64 bias, in units of the
// input's scale times the filter's, or once the filters are packed, their requantisation
// parameters. Its result is then of the image's type or the int32 sums, and with no spatial axis it
// is a dense layer.
struct Conv final : WindowLayer {
  std::int64_t groups;

  Conv(const rules::window& shape, std::int64_t group_count)
      : WindowLayer(shape), groups(group_count) {}
  [[nodiscard]] std::string name(const Node& node) const override;
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] std::string_view fault(const Node& node) const override;
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override;
  [[nodiscard]] bool works_in_place(const Node& node, const Surroundings& around,
                                    const Settings& settings) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;

  // (filters, channels / groups, window...), even once they are packed.
  static Integers filter_shape(const Node& node);
  [[nodiscard]] bool is_depthwise(const Node& node) const;
  // Of an integer layer whose filters are packed.
  [[nodiscard]] kernels::im2col_plan plan(const Node& node, const Surroundings& around) const;
};

struct Pool final : WindowLayer {
  enum class Kind { max, sum, average, average_with_padding };
  Kind kind;

  Pool(Kind combining, const rules::window& shape) : WindowLayer(shape), kind(combining) {}
  [[nodiscard]] std::string name(const Node& node) const override;
  [[nodiscard]] Attributes attributes() const override;
  [[nodiscard]] Quantises quantises() const override {
    return kind == Kind::max ? Quantises::as_inputs : Quantises::as_stated;
  }
};

// Both operands have at least two axes.
struct MatMul final : Operation {
  [[nodiscard]] Role role() const override { return Role::producer; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "matmul"; }
  [[nodiscard]] std::int64_t multiply_accumulates(const Node& node) const override;
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int index) const override;
  [[nodiscard]] std::int64_t scratch_bytes(const Node& node, const Surroundings& around,
                                           const Settings& settings) const override;
};

enum class Reduction { sum, mean, product, max, min, argmax, argmin, last_argmax, last_argmin };

// The reduced axes stay, as 1.
struct Reduce final : Operation {
  Reduction kind;
  axis_set axes;

  Reduce(Reduction combining, axis_set along) : kind(combining), axes(along) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& node) const override;
  [[nodiscard]] Attributes attributes() const override { return {{"axes", listed(axes)}}; }
};

// The node that made `value`, if it is this reduction.
const Reduce* reduced_by(const Value* value, Reduction kind);

// On int8 it has one axis, and a table of powers as its second input.
struct Softmax final : Layer {
  axis_set axes;
  bool is_logarithm;

  Softmax(axis_set along, bool logarithm) : axes(along), is_logarithm(logarithm) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override {
    return is_logarithm ? "log_softmax" : "softmax";
  }
  [[nodiscard]] Attributes attributes() const override { return {{"axes", listed(axes)}}; }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// Inputs: the values, a scale and a bias.
struct LayerNorm final : Operation {
  axis_set axes;
  float epsilon;

  LayerNorm(axis_set along, float least) : axes(along), epsilon(least) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "layer_norm"; }
  [[nodiscard]] Attributes attributes() const override {
    return {{"axes", listed(axes)}, {"epsilon", epsilon}};
  }
  [[nodiscard]] bool may_overwrite(int index) const override { return index == 0; }
};

// The planner turns this into a variable whose slices the inputs are written to.
struct Concat final : Operation {
  int axis;

  explicit Concat(int along) : axis(along) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "concat"; }
  [[nodiscard]] Attributes attributes() const override { return {{"axis", std::int64_t{axis}}}; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_inputs; }
};

}  // namespace etch::importer
