#include "cost/matrix_products.hpp"

#include <algorithm>

#include "etch/kernels/small_product.hpp"
#include "graph/layers.hpp"
#include "graph/packing.hpp"

namespace etch::importer {
namespace {

using kernels::int8::filter_bank;
using kernels::narrow::matrix_layout;

// The usual height and width of a microkernel's tile. Rows and columns that are left over take
// slower code, or waste part of a tile.
constexpr std::int64_t tile_side = 4;

// A convolution or a MatMul as `groups` matrix products, each (rows x depth) by (depth x columns).
// A convolution has a row for each pixel, as im2col makes them, and a column for each filter. A
// MatMul has a group for each matrix in its right operand.
struct Product {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t groups = 1;
  std::int64_t taps = 1;  // positions in the window

  explicit Product(const Node& node) {
    const Value* weights = node.inputs[1];
    depth = node.inputs[0]->shape.back().bound();
    columns = node.output()->shape.back().bound();
    if (const Conv* conv = node.as<Conv>()) {
      const Integers filters = Conv::filter_shape(node);
      groups = conv->groups;
      columns = filters[0] / groups;
      for (std::size_t axis = 2; axis < filters.size(); ++axis) taps *= filters[axis];
      depth = taps * filters[1];
    } else if (weights->packing == nullptr && depth * columns > 0) {
      groups = std::max<std::int64_t>(weights->count().bound() / (depth * columns), 1);
    }
    rows = node.output()->count().bound() / std::max<std::int64_t>(columns * groups, 1);
  }

  [[nodiscard]] std::int64_t weights() const { return groups * columns * depth; }
};

bool is_depthwise(const Node& node) {
  const Conv* conv = node.as<Conv>();
  return conv != nullptr && conv->is_depthwise(node) && numbers_of(node) != "narrow";
}

// How many weights are left, if the zeros among them are not stored.
std::optional<std::int64_t> sparse_weight_count(const Value* weights) {
  if (const auto* sparse = packed_as<Packing::Sparse>(weights)) return sparse->nonzeros;
  const auto* bank = packed_as<filter_bank>(weights);
  // Each takes two bytes: its value, and its distance from the one before.
  if (bank != nullptr && bank->stored == quantised::encoding::sparse) return weights->bytes() / 2;
  return std::nullopt;
}

bool is_integer_winograd(const Node& node) {
  const auto* bank = packed_as<filter_bank>(node.inputs[1]);
  return bank != nullptr && bank->stored == quantised::encoding::winograd;
}

// F(2x2, 3x3) makes a tile of 2 by 2 results with 16 products for each channel, instead of 36. The
// kernel takes two tiles side by side at once.
Work winograd_work(const Node& node, const Product& product) {
  const Shape& result = node.output()->shape;
  const std::int64_t tiles =
      result[0].bound() * ceil_div(result[2].bound(), 2) * 2 * ceil_div(result[3].bound(), 4);
  const double channels = real(tiles * round_up(product.depth / product.taps, 4));
  return {{"products", channels * 16 * real(round_up(product.columns, 4))},
          {"transformed inputs", channels * 16}};
}

// Whether the library multiplies the operands where they lie, without packing the right one.
bool is_small_matmul(const Node& node, const Product& product) {
  return std::ranges::all_of(node.inputs, &Value::is_static) &&
         std::max({product.rows, product.depth, product.columns}) <= kernels::small_matrix_extent;
}

// An integer microkernel computes whole tiles, so it also multiplies the zeros that pad them.
std::int64_t products_per_row(const Node& node, const Product& product, const Settings& settings) {
  if (const auto count = sparse_weight_count(node.inputs[1])) return *count;
  const auto* bank = packed_as<filter_bank>(node.inputs[1]);
  if (bank == nullptr || settings.language == Language::c) return product.weights();
  return bank->depthwise() ? round_up(bank->filters, bank->tile.lanes) * bank->taps
                           : bank->groups * bank->group_values();
}

void add_depthwise_work(Work& work, const Conv& conv, const Product& product) {
  work["pixels"] = real(product.rows);
  work["taps of pixels"] = real(product.rows * product.taps);
  work["weights"] = real(product.weights());
  // Windows of 3 by 3 have kernels of their own.
  if (product.taps != 9) work["products of other windows"] = work["products"];
  // With a stride, neighbouring pixels share fewer of their loads.
  if (conv.window.rank > 0 && conv.window.axis[conv.window.rank - 1].stride > 1)
    work["products at a stride"] = work["products"];
}

void add_gemm_work(Work& work, const Product& product) {
  const std::int64_t patches = product.rows * product.groups;
  work["weights"] = real(product.weights());
  work["pixels"] = real(patches);
  work["patch elements"] = real(patches * product.depth);
  work["products of spare rows"] = real(product.rows % tile_side * product.weights());
  work["products of spare columns"] = real(product.columns % tile_side * patches * product.depth);
  if (product.groups > 1) work["groups"] = real(product.groups);
  // With a single filter, each input that is loaded serves only one product.
  if (product.columns == 1 && product.taps > 1) work["products of one filter"] = work["products"];
}

}  // namespace

std::string numbers_of(const Node& node) {
  if (node.inputs.size() > 1 && packed_as<matrix_layout>(node.inputs[1]) != nullptr)
    return "narrow";
  const DType type = node.inputs[0]->type;
  return !is_integral(type) || size_of(type) > 2 ? "float" : size_of(type) == 1 ? "int8" : "int16";
}

std::string product_kernel(const Node& node) {
  const Product product(node);
  if (node.as<MatMul>() != nullptr && node.inputs[1]->packing == nullptr)
    return is_small_matmul(node, product) ? "float small_matmul" : "float matmul";
  const std::string numbers = numbers_of(node);
  if (sparse_weight_count(node.inputs[1])) return numbers + " sparse";
  if (is_integer_winograd(node)) return "int8 winograd";
  if (is_depthwise(node)) return numbers + " depthwise";
  if (product.rows == 1 && product.groups == 1) return numbers + " gemv";
  return numbers + (product.taps > 1 ? " conv" : " gemm");
}

Work product_work(const Node& node, const Settings& settings) {
  const Product product(node);
  if (is_integer_winograd(node)) return winograd_work(node, product);
  const Value* weights = node.inputs[1];
  Work work{{"products", real(product.rows * products_per_row(node, product, settings))}};
  if (is_depthwise(node)) {
    add_depthwise_work(work, *node.as<Conv>(), product);
    return work;
  }
  if (product.taps > 1) work["taps of pixels"] = real(product.rows * product.groups * product.taps);
  if (const auto count = sparse_weight_count(weights)) {
    work["weights"] = real(*count);
    work["patch elements"] = real(product.rows * product.depth);
    return work;
  }
  if (product_kernel(node).ends_with("gemv")) {
    work["patch elements"] = real(product.depth);
  } else {
    add_gemm_work(work, product);
  }
  add_unpacking(work, weights);
  if (const auto* narrow = packed_as<matrix_layout>(weights);
      narrow != nullptr && narrow->block > 0 && narrow->blocks() > 1)
    work["blocks"] = elements_of(node.output()) * real(narrow->blocks());
  // Weights with zero points, and results that are not bytes, take the general output stage.
  if (const auto* bank = packed_as<filter_bank>(weights);
      bank != nullptr && bank->kind >= quantised::form::general)
    work["general results"] = elements_of(node.output());
  return work;
}

void add_unpacking(Work& work, const Value* weights) {
  std::int64_t bits = 8;
  if (const auto* narrow = packed_as<matrix_layout>(weights)) bits = narrow->bits;
  if (const auto* wide = packed_as<Packing::ForInt16>(weights)) bits = 8 * wide->weight_bytes;
  const auto* bank = packed_as<filter_bank>(weights);
  if (bank != nullptr && bank->stored == quantised::encoding::nibbles) bits = 4;
  if (bits == 8) return;
  // A narrow layout of floats, such as float16, has 0 for its bits.
  const std::string width = bits == 0 ? "float16" : bits < 8 ? "4-bit" : "16-bit";
  work[width + " products"] = work["products"];
  if (work.contains("weights")) work[width + " weights"] = work["weights"];
}

}  // namespace etch::importer
