// Layers: convolution, pooling, matrix multiplication, reductions, softmax and the like. The
// library has each as a lazy expression. The same operation serves floats and quantised integers,
// and its tensors' types say which.
#pragma once

#include <algorithm>

#include "etch/kernels/im2col/plan.hpp"
#include "etch/kernels/quantised/requantisation.hpp"
#include "graph/operation.hpp"

namespace etch::importer {

// A quantised result is clamped to `limits`, which is how a following ReLU or Clip is fused.
struct Layer : Operation {
  quantised::range limits;

  [[nodiscard]] Quantises quantises() const override { return Quantises::as_stated; }

 protected:
  [[nodiscard]] Attributes with_limits(Attributes others) const;
};

// Whether the node is a layer that works on integers of 8 or 16 bits.
bool is_integer_layer(const Node& node);

inline bool is_padded(const rules::window& window) {
  return window.padding != rules::auto_pad::none ||
         std::ranges::any_of(window.axis,
                             [](const auto& along) { return along.before + along.after > 0; });
}

// Whether the window has one position along the axis, which covers all `extent` elements.
inline bool covers(const rules::window_axis& along, const Extent& extent) {
  return along.size == extent && along.span() == along.size && along.before + along.after == 0;
}
// The same for every spatial axis of the image, as in a global pooling.
inline bool covers(const rules::window& window, const Shape& image) {
  for (int axis = 0; axis < window.rank; ++axis) {
    if (!covers(window.axis[axis], image[axis + 2])) return false;
  }
  return window.padding == rules::auto_pad::none;
}

struct WindowLayer : Layer {
  rules::window window;
  // Set in a chain or a stream. The layer then computes only the output rows from `rows->first` on,
  // and its input is a ring buffer.
  std::optional<RingRows> rows;

  explicit WindowLayer(const rules::window& shape) : window(shape) {}
  [[nodiscard]] Role role() const final { return Role::producer; }
  [[nodiscard]] std::optional<dims> output_order(const Node& node, int /*index*/) const final {
    return channels_last_order::of(node.output()->rank());
  }
  // Whether its kernels can read `image` directly from a ring buffer along this axis.
  [[nodiscard]] bool reads_rings(const Value& image, int axis) const {
    return axis == 2 && window.rank <= 2 && window.padding == rules::auto_pad::none &&
           !is_half_precision(image.type);
  }

 protected:
  [[nodiscard]] Attributes with_rows(Attributes others) const;
};

// Inputs: the image and the filters. An integer convolution has a third input. Before packing, that
// is an int64 bias in units of input scale * filter scale. After packing, it holds the
// requantisation parameters. Its result has the image's type, or is the raw int32 accumulators.
//
// With no spatial axes, this is a dense (fully connected) layer.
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

// The reduced axes are kept, with an extent of 1.
struct Reduce final : Operation {
  Reduction kind;
  axis_set axes;

  Reduce(Reduction combining, axis_set along) : kind(combining), axes(along) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& node) const override;
  [[nodiscard]] Attributes attributes() const override { return {{"axes", listed(axes)}}; }
};

// The operation that produces `value`, if it is this kind of reduction; otherwise null.
const Reduce* reduced_by(const Value* value, Reduction kind);

// On int8 it has one axis, and its second input is a lookup table of exponentials.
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

// The planner replaces this with a variable, and writes each input to a slice of it.
struct Concat final : Operation {
  int axis;

  explicit Concat(int along) : axis(along) {}
  [[nodiscard]] Role role() const override { return Role::standalone; }
  [[nodiscard]] std::string name(const Node& /*node*/) const override { return "concat"; }
  [[nodiscard]] Attributes attributes() const override { return {{"axis", std::int64_t{axis}}}; }
  [[nodiscard]] Quantises quantises() const override { return Quantises::as_inputs; }
};

}  // namespace etch::importer
