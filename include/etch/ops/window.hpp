// The options of convolution and pooling, named as ONNX names them. They are template arguments and
// may come in any order.
#pragma once

#include "etch/expr/views.hpp"
#include "etch/kernels/window_geometry.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class Node>
inline constexpr bool has_contiguous_channels =
    (shape_of<Node>::extents[1] == 1 || Node::layouts[0].strides[1] == 1) &&
    !contains(Node::layouts[0].dynamic, 1);

struct window_options {
  rules::window window;
  index_t groups = 1;
  bool count_include_pad = false;
  bool valid = true;

  // Sets one field of every axis from `values`, beginning at `first`.
  constexpr void set(index_t rules::window_axis::* field, const dims& values, int first,
                     int count) {
    valid = valid && values.rank == count;
    for (int axis = 0; valid && axis < window.rank; ++axis)
      window.axis[axis].*field = values[first + axis];
  }
};

template <index_t rules::window_axis::* Field, index_t... Values>
struct per_axis_option {
  static constexpr void apply(window_options& options) {
    options.set(Field, dims_of<Values...>, 0, options.window.rank);
  }
};

template <rules::auto_pad Padding>
struct auto_pad_option {
  static constexpr void apply(window_options& options) { options.window.padding = Padding; }
};

template <class... Options>
constexpr window_options options_for(int input_rank) {
  window_options options;
  options.valid = input_rank >= 2 && input_rank - 2 <= rules::max_window_rank;
  options.window.rank = options.valid ? input_rank - 2 : 0;
  (Options::apply(options), ...);
  return options;
}

// Whether the window finds room on every static axis that has any elements.
constexpr bool window_fits(const dims& input, const dims& output) {
  for (int axis = 2; axis < input.rank; ++axis) {
    if (input[axis] > 0 && output[axis] == 0) return false;
  }
  return true;
}

// An operand of a convolution or a pooling, as `etch::rows` makes it.
template <class Node, index_t Count>
struct row_range : Node {
  index_t first;
  index_t height;
  index_t origin;
};

template <class Node>
inline constexpr index_t rows_asked = 0;
template <class Node, index_t Count>
inline constexpr index_t rows_asked<row_range<Node, Count>> = Count;

// `rules::slide`, for just the rows that are asked for if any are.
constexpr rules::outcome slide_over(dims input, rules::window window, index_t rows) {
  if (rows == 0) return rules::slide(input, window);
  rules::window_axis& down = window.axis[0];
  const bool fits =
      bound_of(input[2]) > 0 && window.rank <= 2 && window.padding == rules::auto_pad::none;
  input[2] = (rows - 1) * down.stride + down.span();
  down.before = down.after = 0;
  const rules::outcome result = rules::slide(input, window);
  return {result.ok && fits, result.extents};
}

// The geometry of a bound input, as a constant wherever it is one.
template <class Node, const rules::window& Window>
inline constexpr kernels::window_geometry geometry_at_bounds = kernels::geometry_of(
    bounds_of(shape_of<Node>::extents), Node::layouts[0].strides, Window, rows_asked<Node>);

template <class T>
ETCH_NOINLINE kernels::window_geometry geometry_at_run_time(const strided<T>& input,
                                                            const rules::window& window,
                                                            bool on_end) {
  return kernels::geometry_of(input.extents, input.strides, window, on_end);
}

// The geometry for `etch::rows`. It is a separate function because GCC would copy a result that is
// declared in a branch.
template <const rules::window& Window, class Node, class T>
ETCH_INLINE kernels::window_geometry geometry_of_rows(const Node& node,
                                                      [[maybe_unused]] const strided<T>& input) {
  constexpr const kernels::window_geometry& largest = geometry_at_bounds<Node, Window>;
  kernels::window_geometry part = largest;
  if constexpr (Node::dynamic) part = geometry_at_run_time(input, Window, largest.stood_on_end);
  part.output[1] = rows_asked<Node>;
  part.padded = true;
  part.ring_rows = largest.ring_rows;
  part.ring_origin = node.origin;
  part.input[1] = node.height;
  part.axis[1].before -= node.first * part.axis[1].stride;
  return part;
}

template <const rules::window& Window, class Node, class T>
ETCH_INLINE decltype(auto) geometry_of([[maybe_unused]] const Node& node,
                                       [[maybe_unused]] const strided<T>& input) {
  [[maybe_unused]] constexpr const kernels::window_geometry& largest =
      geometry_at_bounds<Node, Window>;
  if constexpr (rows_asked<Node> > 0) {
    return geometry_of_rows<Window>(node, input);
  } else if constexpr (Node::dynamic) {
    return geometry_at_run_time(input, Window, largest.stood_on_end);
  } else {
    return (geometry_at_bounds<Node, Window>);
  }
}

}  // namespace detail

// Makes a convolution or a pooling of `ring` give just Count rows of its output, from row `first`
// on. Rows lie along the first spatial axis. The whole input has `height` of them, and row r lies
// in `ring` at (r + origin) modulo the rows that it has; only those under the window have to be
// there.
template <index_t Count, class Ring, detail::if_operands<Ring> = 0>
ETCH_INLINE auto rows(Ring&& ring, index_t first, index_t height, index_t origin = 0) {
  using node = detail::node_of<Ring>;
  static_assert(Count > 0 && detail::is_in_memory<node>,
                "etch: rows takes a positive count, and a tensor or a view");
  return detail::row_range<node, Count>{detail::as_node(static_cast<Ring&&>(ring)), first, height,
                                        origin};
}

template <index_t... Sizes>
struct window : detail::per_axis_option<&rules::window_axis::size, Sizes...> {};
template <index_t... Steps>
struct strides : detail::per_axis_option<&rules::window_axis::stride, Steps...> {};
template <index_t... Steps>
struct dilations : detail::per_axis_option<&rules::window_axis::dilation, Steps...> {};

// The padding before each spatial axis, then the padding after each.
template <index_t... Amounts>
struct pads {
  static constexpr void apply(detail::window_options& options) {
    const int rank = options.window.rank;
    options.set(&rules::window_axis::before, dims_of<Amounts...>, 0, 2 * rank);
    options.set(&rules::window_axis::after, dims_of<Amounts...>, rank, 2 * rank);
  }
};

struct same_upper : detail::auto_pad_option<rules::auto_pad::same_upper> {};
struct same_lower : detail::auto_pad_option<rules::auto_pad::same_lower> {};

template <index_t Count>
struct groups {
  static constexpr void apply(detail::window_options& options) { options.groups = Count; }
};

struct ceil_mode {
  static constexpr void apply(detail::window_options& options) { options.window.ceil_mode = true; }
};

struct count_include_pad {
  static constexpr void apply(detail::window_options& options) { options.count_include_pad = true; }
};

}  // namespace etch::ETCH_BUILD
