// The names, checks and scratch sizes of layers. The sizes come from the library's own rules.
#include "graph/layers.hpp"

#include "base/error.hpp"
#include "etch/kernels/float_convolution.hpp"
#include "etch/kernels/matmul.hpp"
#include "etch/kernels/narrow/plan.hpp"
#include "etch/kernels/planar/plan.hpp"
#include "etch/kernels/quantised/int16_packing.hpp"
#include "etch/kernels/quantised/plan.hpp"
#include "etch/kernels/sparse/layout.hpp"
#include "graph/packing.hpp"

namespace etch::importer {
namespace {

kernels::room room_on(const Target& target) {
  return target.backend->has_caches ? kernels::room::ample_with_caches : kernels::room::ample;
}

kernels::window_geometry geometry_of(const WindowLayer& layer, const Node& node,
                                     const Surroundings& around) {
  return kernels::geometry_of(bounds_of(node.inputs[0]->declared()), around.inputs[0].strides,
                              layer.window, layer.rows ? node.output()->shape[2].constant() : 0);
}

// Calls `ask` with the library's plan of an integer layer whose filters are packed.
auto ask_integer_plan(const Conv& conv, const Node& node, const Surroundings& around, auto ask) {
  const kernels::window_geometry geometry = geometry_of(conv, node, around);
  const bool is_bounded = around.input_is_bounded;
  const bool has_epilogue =
      around.has_epilogue || !kernels::writes_directly(around.result, is_bounded);
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(node.inputs[1]))
    return ask(kernels::int8::convolution_plan(geometry, *bank, is_bounded, has_epilogue));
  const auto bank = kernels::int16::bank_of(conv.groups, to_dims(Conv::filter_shape(node)));
  return ask(kernels::int16::convolution_plan(geometry, bank, is_bounded, has_epilogue));
}

}  // namespace

std::string Packing::text() const {
  if (const auto* panels = std::get_if<Panels>(&layout))
    return fmt::format("{} in panels of {}", shape, panels->width);
  if (const auto* sizes = std::get_if<kernels::winograd_sizes>(&layout))
    return fmt::format("{} on {} by {} points", shape, sizes->points[0], sizes->points[1]);
  if (const auto* rows = std::get_if<kernels::narrow::matrix_layout>(&layout)) {
    return rows->bits == 0 ? fmt::format("{} in rows", shape)
                           : fmt::format("{} in blocks of {} of {} bits, options {}", shape,
                                         rows->block, rows->bits, rows->options);
  }
  if (const auto* wide = std::get_if<ForInt16>(&layout))
    return fmt::format("{}{} for int16, {} group(s)", shape,
                       wide->weight_bytes == 2 ? " of int16" : "", wide->groups);
  if (const auto* sparse = std::get_if<Sparse>(&layout))
    return fmt::format("{} sparse, with {} weights", shape, sparse->nonzeros);
  constexpr const char* encodings[] = {"", ", as nibbles", ", sparse", ", for Winograd"};
  const auto& bank = std::get<kernels::int8::filter_bank>(layout);
  return fmt::format("{} in {}, {} group(s), form {}{}", shape, bank.tile.packing, bank.groups,
                     static_cast<int>(bank.kind), encodings[static_cast<int>(bank.stored)]);
}

Attributes Layer::with_limits(Attributes others) const {
  if (!limits.is_full()) others.push_back({"limits", Integers{limits.low, limits.high}});
  return others;
}

Attributes WindowLayer::with_rows(Attributes others) const {
  if (rows) std::ranges::copy(rows->attributes(), std::back_inserter(others));
  return others;
}

bool is_integer_layer(const Node& node) {
  return node.as<Layer>() != nullptr && is_integral(node.inputs[0]->type) &&
         size_of(node.inputs[0]->type) <= 2;
}

Integers Conv::filter_shape(const Node& node) {
  const Value& filters = *node.inputs[1];
  return filters.packing != nullptr ? filters.packing->shape : filters.static_shape();
}

bool Conv::is_depthwise(const Node& node) const {
  return kernels::matrices_of(to_dims(filter_shape(node)), groups).depthwise;
}

std::string Conv::name(const Node& node) const {
  if (packed_as<kernels::winograd_sizes>(node.inputs[1]) != nullptr) return "winograd";
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(node.inputs[1]);
      bank != nullptr && bank->stored == quantised::encoding::winograd)
    return "winograd";
  if (packed_as<Packing::Sparse>(node.inputs[1]) != nullptr)
    return window.rank == 0 ? "sparse_dense" : "sparse_conv";
  return window.rank == 0 ? "dense" : is_depthwise(node) ? "depthwise" : "conv";
}

Attributes Conv::attributes() const {
  Attributes all;
  if (window.rank > 0) all.push_back({"window", window});
  if (groups > 1) all.push_back({"groups", groups});
  return with_limits(with_rows(all));
}

std::string_view Conv::fault(const Node& node) const {
  const Integers filters = filter_shape(node);
  if (node.inputs[0]->shape[1] != filters[1] * groups || node.output()->shape[1] != filters[0])
    return "its channels are not those of its filters";
  if (node.inputs.size() != (is_integer_layer(node) ? 3U : 2U)) return "it lacks an input";
  const bool needs_scales = is_integer_layer(node) && node.inputs[1]->packing == nullptr;
  return needs_scales && !(node.inputs[0]->quantisation && node.inputs[1]->quantisation)
             ? "its bytes are not quantised"
             : "";
}

std::int64_t Conv::multiply_accumulates(const Node& node) const {
  return node.output()->count().bound() *
         kernels::matrices_of(to_dims(filter_shape(node)), groups).depth();
}

kernels::im2col_plan Conv::plan(const Node& node, const Surroundings& around) const {
  return ask_integer_plan(*this, node, around,
                          [](const kernels::im2col_plan& plan) { return plan; });
}

bool Conv::works_in_place(const Node& node, const Surroundings& around,
                          const Settings& settings) const {
  return is_integer_layer(node) && settings.workers == 1 &&
         ask_integer_plan(*this, node, around,
                          [](const auto& plan) { return plan.works_in_place(); });
}

std::int64_t Conv::scratch_bytes(const Node& node, const Surroundings& around,
                                 const Settings& settings) const {
  if (is_integer_layer(node)) {
    return ask_integer_plan(*this, node, around,
                            [&](const auto& plan) { return plan.scratch(settings.workers); });
  }
  const kernels::window_geometry geometry = geometry_of(*this, node, around);
  if (const auto* sizes = packed_as<kernels::winograd_sizes>(node.inputs[1]))
    return sizes->scratch(settings.workers, sizes->ample_block(kernels::laid_flat(geometry)));
  if (const auto* rows = packed_as<kernels::narrow::matrix_layout>(node.inputs[1])) {
    const auto filters = kernels::matrices_of(to_dims(filter_shape(node)), groups);
    return kernels::narrow::convolution_plan(geometry, filters, *rows, around.input_is_bounded)
        .scratch(settings.workers);
  }
  if (packed_as<Packing::Sparse>(node.inputs[1]) != nullptr)
    return kernels::sparse::layer_plan(geometry, to_dims(filter_shape(node)),
                                       around.input_is_bounded)
        .scratch(settings.workers);
  if (is_packed_planar(node.inputs[1])) {
    return kernels::planar_scratch(
        geometry, kernels::matrices_of(to_dims(filter_shape(node)), groups), settings.workers);
  }
  return with_type(node.output()->type, [&]<class T>(T) {
    return kernels::float_convolution_scratch<T>(
        geometry, kernels::matrices_of(to_dims(filter_shape(node)), groups),
        node.inputs[1]->packing != nullptr, settings.workers, room_on(settings.target));
  });
}

std::string Pool::name(const Node& /*node*/) const {
  return kind == Kind::max ? "max_pool" : kind == Kind::sum ? "sum_pool" : "average_pool";
}

Attributes Pool::attributes() const {
  Attributes all{{"window", window}};
  if (kind == Kind::average_with_padding) all.push_back({"count_include_pad", true});
  return with_limits(with_rows(all));
}

std::int64_t MatMul::multiply_accumulates(const Node& node) const {
  return node.output()->count().bound() * node.inputs[0]->shape.back().bound();
}

std::optional<dims> MatMul::output_order(const Node& node, int /*index*/) const {
  return row_major_order::of(node.output()->rank());
}

std::int64_t MatMul::scratch_bytes(const Node& node, const Surroundings& /*around*/,
                                   const Settings& settings) const {
  const Value& right = *node.inputs[1];
  if (right.packing != nullptr) return 0;
  const bool is_wide = right.shape.back().bound() > wide_panel;
  return with_type(right.type, [&]<class T>(T) {
    return kernels::matmul_scratch<T>(right.shape[right.rank() - 2].bound(), settings.workers,
                                      is_wide ? room_on(settings.target) : kernels::room::least);
  });
}

std::string Reduce::name(const Node& /*node*/) const {
  constexpr const char* names[] = {"sum",    "mean",   "product",     "reduce_max", "reduce_min",
                                   "argmax", "argmin", "last_argmax", "last_argmin"};
  return names[static_cast<int>(kind)];
}

const Reduce* reduced_by(const Value* value, Reduction kind) {
  const Reduce* reduce = made_by<Reduce>(value);
  return reduce != nullptr && reduce->kind == kind ? reduce : nullptr;
}

}  // namespace etch::importer
