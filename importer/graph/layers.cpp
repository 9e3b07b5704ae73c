#include "graph/layers.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "etch/kernels/band.hpp"
#include "etch/kernels/matmul.hpp"
#include "graph/elementwise.hpp"

namespace etch::importer {

namespace {

// A band of this size stays in the second-level cache beside a block of weights.
constexpr index_t band_cache_bytes = 96 * 1024;
// Fewer pixels than this in a band would not pay for reading the weights again.
constexpr index_t band_pixels = 192;

Integers along_axes(const rules::window& window, index_t rules::window_axis::* field) {
  Integers values;
  for (int axis = 0; axis < window.rank; ++axis) values.push_back(window.axis[axis].*field);
  return values;
}

}  // namespace

std::string library_call(std::string_view function, const std::vector<std::string>& options,
                         const std::vector<std::string>& arguments) {
  const std::string angled = options.empty() ? "" : fmt::format("<{}>", fmt::join(options, ", "));
  return fmt::format("etch::{}{}({})", function, angled, fmt::join(arguments, ", "));
}

std::vector<std::string> window_options(const rules::window& window) {
  std::vector<std::string> options;
  const auto add = [&](std::string_view name, const Integers& values, std::int64_t usual) {
    if (std::ranges::count(values, usual) == std::ssize(values)) return;
    options.push_back(fmt::format("etch::{}<{}>", name, fmt::join(values, ", ")));
  };
  Integers pads = along_axes(window, &rules::window_axis::before);
  std::ranges::copy(along_axes(window, &rules::window_axis::after), std::back_inserter(pads));
  add("strides", along_axes(window, &rules::window_axis::stride), 1);
  add("pads", pads, 0);
  add("dilations", along_axes(window, &rules::window_axis::dilation), 1);
  if (window.padding == rules::auto_pad::same_upper) options.emplace_back("etch::same_upper");
  if (window.padding == rules::auto_pad::same_lower) options.emplace_back("etch::same_lower");
  if (window.ceil_mode) options.emplace_back("etch::ceil_mode");
  return options;
}

std::vector<std::string> pool_options(const rules::window& window, bool counts_padding) {
  std::vector<std::string> options = window_options(window);
  options.insert(options.begin(),
                 fmt::format("etch::window<{}>",
                             fmt::join(along_axes(window, &rules::window_axis::size), ", ")));
  if (counts_padding) options.emplace_back("etch::count_include_pad");
  return options;
}

std::string Conv::name() const {
  return kernels::matrices_of(to_dims(filters), groups).depthwise ? "depthwise" : "conv";
}

std::string Conv::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> options = window_options(window);
  if (groups != 1) options.push_back(fmt::format("etch::groups<{}>", groups));
  return library_call("conv", options, spelling.inputs);
}

std::int64_t Conv::multiply_accumulates(const Node& node) const {
  return node.output()->count().bound() * kernels::matrices_of(to_dims(filters), groups).depth();
}

std::optional<dims> Conv::output_order(const Node& node, int /*index*/) const {
  return channels_last_order::of(node.output()->rank());
}

std::int64_t Conv::scratch_bytes(const Node& node, std::span<const layout> inputs,
                                 const Settings& settings) const {
  const auto geometry =
      kernels::geometry_of(bounds_of(node.inputs[0]->declared()), inputs[0].strides, window);
  const auto matrices = kernels::matrices_of(to_dims(filters), groups);
  const bool roomy = settings.target.application_class;
  return with_type(node.output()->type, [&]<class T>(T) {
    const index_t lines = kernels::ample_band_lines<T>(geometry, roomy ? band_cache_bytes : 0,
                                                       roomy ? band_pixels : 8);
    const index_t band =
        matrices.depthwise ? 0 : kernels::band_scratch<T>(geometry, settings.workers, lines);
    return band + scratch_for<T>(
                      node.inputs[1]->packed_type.empty() ? matrices.packed_size(wide_panel) : 0);
  });
}

std::string MatMul::code(const Node& /*node*/, const Spelling& spelling) const {
  return library_call("matmul", {}, spelling.inputs);
}

std::int64_t MatMul::multiply_accumulates(const Node& node) const {
  return node.output()->count().bound() * node.inputs[0]->shape.back().bound();
}

std::optional<dims> MatMul::output_order(const Node& node, int /*index*/) const {
  return row_major_order::of(node.output()->rank());
}

std::int64_t MatMul::scratch_bytes(const Node& node, std::span<const layout> /*inputs*/,
                                   const Settings& settings) const {
  const Value& right = *node.inputs[1];
  if (!right.packed_type.empty()) return 0;
  const bool wide = settings.target.application_class && right.shape.back().bound() > wide_panel;
  return with_type(right.type, [&]<class T>(T) {
    return kernels::matmul_scratch<T>(right.shape[right.rank() - 2].bound(), settings.workers,
                                      wide ? 4 : 1);
  });
}

std::string Pool::name() const {
  return kind == Kind::max ? "max_pool" : kind == Kind::sum ? "sum_pool" : "average_pool";
}

std::string Pool::code(const Node& /*node*/, const Spelling& spelling) const {
  return library_call(name(), pool_options(window, kind == Kind::average_with_padding),
                      spelling.inputs);
}

std::optional<dims> Pool::output_order(const Node& node, int /*index*/) const {
  return channels_last_order::of(node.output()->rank());
}

std::string Sweep::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> listed;
  for (int axis = 0; axis < max_rank; ++axis) {
    if (contains(axes, axis)) listed.push_back(std::to_string(axis));
  }
  std::vector<std::string> arguments = spelling.inputs;
  if (epsilon) arguments.push_back(literal(*epsilon));
  return library_call(function, listed, arguments);
}

std::string Concat::code(const Node& /*node*/, const Spelling& spelling) const {
  return library_call("concat", {std::to_string(axis)}, spelling.inputs);
}

}  // namespace etch::importer
