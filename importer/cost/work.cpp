#include "cost/work.hpp"

#include <cmath>

#include "graph/packing.hpp"
#include "graph/recurrent.hpp"
#include "graph/resample.hpp"

namespace etch::importer {
namespace {

using kernels::narrow::matrix_layout;

double real(std::int64_t count) { return static_cast<double>(count); }

// The kind of number that a layer works on.
std::string numbers_of(const Node& node) {
  if (node.inputs.size() > 1 && packed_as<matrix_layout>(node.inputs[1]) != nullptr)
    return "narrow";
  const DType type = node.inputs[0]->type;
  return !is_integral(type) || size_of(type) > 2 ? "float" : size_of(type) == 1 ? "int8" : "int16";
}

// A convolution or a MatMul as a matrix product, with a row for each pixel.
struct Product {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;  // of one group
  std::int64_t groups = 1;
  std::int64_t taps = 1;

  explicit Product(const Node& node) {
    const Shape& result = node.output()->shape;
    depth = node.inputs[0]->shape.back().bound();
    columns = result.back().bound();
    if (const Conv* conv = node.as<Conv>()) {
      const Integers filters = Conv::filter_shape(node);
      groups = conv->groups;
      columns = filters[0] / groups;
      for (std::size_t axis = 2; axis < filters.size(); ++axis) taps *= filters[axis];
      depth = taps * filters[1];
    }
    rows = node.output()->count().bound() / std::max<std::int64_t>(columns * groups, 1);
  }
};

std::string product_kernel(const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv == nullptr && node.inputs[1]->packing == nullptr) return "float matmul";
  const Product product(node);
  const std::string numbers = numbers_of(node);
  if (conv != nullptr && conv->is_depthwise(node) && numbers != "narrow")
    return numbers + " depthwise";
  if (product.taps > 1) return numbers + " conv";
  return numbers + (product.rows == 1 ? " gemv" : " gemm");
}

// A microkernel computes whole tiles, so a layer pays for the padding of its filters.
double padded_products(const Node& node, const Product& product, const Settings& settings) {
  std::int64_t per_row = product.groups * product.columns * product.depth;
  if (settings.language == Language::c) return real(product.rows * per_row);
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(node.inputs[1])) {
    per_row = bank->depthwise() ? round_up(bank->filters, bank->tile.lanes) * bank->taps
                                : bank->groups * bank->group_values();
  }
  return real(product.rows * per_row);
}

Work product_work(const Node& node, const Settings& settings) {
  const Product product(node);
  Work work{{"products", padded_products(node, product, settings)}};
  const Conv* conv = node.as<Conv>();
  if (conv != nullptr && conv->is_depthwise(node)) {
    // Windows of 3 by 3 have kernels of their own.
    if (product.taps != 9) work["products of other windows"] = work["products"];
    work["pixels"] = real(product.rows);
    return work;
  }
  if (product.rows > 1 || product.taps > 1) {
    work["weights"] = real(product.groups * product.columns * product.depth);
    work["pixels"] = real(product.rows * product.groups);
    work["patch elements"] = real(product.rows * product.groups * product.depth);
  }
  // A single filter loads an input for each product.
  if (product.columns == 1 && product.taps > 1) work["products of one filter"] = work["products"];
  const auto* narrow = packed_as<matrix_layout>(node.inputs[1]);
  if (narrow != nullptr && narrow->bits != 8 && product.rows == 1 && product.taps == 1)
    work[narrow->bits < 8 ? "4-bit weights" : "16-bit weights"] = work["products"];
  return work;
}

// The library has an FFT, whose passes cost more the larger their radix is. C has a plain DFT.
Work fourier_work(const Node& node, const Settings& settings) {
  const Shape& spectra = node.output()->shape;
  const std::int64_t length = node.inputs[1]->shape[0].bound();
  const double samples = real((spectra[0] * spectra[1]).bound() * length);
  if (settings.language == Language::c) return {{"products", samples * real(spectra[2].bound())}};
  double passes = 0;
  for (std::int64_t rest = length, radix = 2; rest > 1; ++radix) {
    if (radix * radix > rest) radix = rest;
    for (; rest % radix == 0; rest /= radix)
      passes += radix <= 5 ? std::log2(real(radix)) : real(radix) / 2;
  }
  const bool is_complex = node.inputs[0]->shape[2].bound() == 2;
  return {{"butterflies", samples * passes * (is_complex ? 2 : 1)}};
}

// A walk is about as long as a balanced tree of the average size is deep. A branch and a leaf take
// three words together.
Work tree_work(const Node& node) {
  const double trees = real(node.inputs[1]->shape[0].bound());
  const double leaves = elements_of(node.inputs[2]) / 3 / std::max(trees, 1.0);
  return {{"branches", real(node.output()->shape[0].bound()) * trees * std::log2(leaves + 2)}};
}

double window_taps(const Pool& pool) {
  double taps = 1;
  for (int axis = 0; axis < pool.window.rank; ++axis) taps *= real(pool.window.axis[axis].size);
  return taps;
}

// The runs of elements that a reduction or a normalisation goes along.
double lines_of(const Value* tensor, axis_set axes) {
  double lines = elements_of(tensor);
  for (const std::int64_t axis : listed(axes))
    lines /= real(std::max<std::int64_t>(tensor->shape[axis].bound(), 1));
  return lines;
}

// What the node's kernel does, beyond being called and writing its results.
Work inner_work(const Node& node, const Settings& settings) {
  if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr)
    return product_work(node, settings);
  if (node.as<Fourier>() != nullptr) return fourier_work(node, settings);
  if (node.as<Trees>() != nullptr) return tree_work(node);
  if (const Pool* pool = node.as<Pool>())
    return {{"taps", elements_of(node.output()) * window_taps(*pool)}};
  if (const auto* softmax = node.as<Softmax>())
    return {{"lines", lines_of(node.output(), softmax->axes)}};
  if (const auto* recurrent = node.as<RecurrentCall>()) {
    return {{"products", real(recurrent->multiply_accumulates(node))},
            {"gates", real(recurrent->cell.gates) * elements_of(node.output())}};
  }
  if (const std::int64_t products = node.operation->multiply_accumulates(node); products > 0)
    return {{"products", real(products)}};
  const bool reads_all =
      node.as<Reduce>() != nullptr || node.as<TopK>() != nullptr || node.as<Counting>() != nullptr;
  return reads_all ? Work{{"inputs", elements_of(node.inputs[0])}} : Work{};
}

std::string family_of(Fn function) {
  switch (function) {
    case Fn::reciprocal:
    case Fn::sqrt:
    case Fn::divide:
    case Fn::softsign:
      return "divide";
    case Fn::exp:
    case Fn::expm1:
    case Fn::elu:
    case Fn::sigmoid:
    case Fn::silu:
      return "exp";
    case Fn::tanh:
    case Fn::gelu_tanh:
      return "tanh";
    case Fn::erf:
    case Fn::gelu:
      return "erf";
    case Fn::log:
    case Fn::log1p:
      return "log";
    case Fn::softplus:
    case Fn::mish:
      return "softplus";
    case Fn::pow:
    case Fn::fmod:
    case Fn::mod:
      return "pow";
    case Fn::sin:
    case Fn::cos:
    case Fn::tan:
      return "sin";
    default:
      return describe(function).cost > describe(Fn::divide).cost ? "atan" : "arithmetic";
  }
}

std::string family_of(Fn function, DType type) {
  const std::string family = family_of(function);
  if (!is_floating(type)) return family == "arithmetic" ? "integer arithmetic" : "integer divide";
  if (type != DType::float64) return "float " + family;
  const bool is_basic = family == "arithmetic" || family == "divide";
  return is_basic ? "double " + family : "double function";
}

std::string routine_kernel(const Node& node) {
  if (node.as<Recurrent>() != nullptr) return numbers_of(node) + " recurrence";
  if (node.as<IntegerRecurrent>() != nullptr) return "int8 recurrence";
  if (node.as<QuantisedMatMul>() != nullptr) return "int8 matmul";
  if (node.as<QuantisedLayerNorm>() != nullptr) return "int8 layer_norm";
  if (node.as<QuantisedResize>() != nullptr) return "int8 resize";
  if (node.as<Fourier>() != nullptr) return "float fourier";
  if (node.as<Trees>() != nullptr) return "any trees";
  if (node.as<TopK>() != nullptr || node.as<Counting>() != nullptr) return "any selection";
  if (node.as<Resample>() != nullptr) return "float resize";
  if (node.as<Gather>() != nullptr || node.as<ReadRows>() != nullptr) return "any gather";
  return "any routine";
}

}  // namespace

std::string kernel_of(const Node& node) {
  if (node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr) return product_kernel(node);
  if (node.as<Call>() != nullptr) return routine_kernel(node);
  if (const Pool* pool = node.as<Pool>())
    return numbers_of(node) + (pool->kind == Pool::Kind::max ? " max_pool" : " average_pool");
  if (node.as<Softmax>() != nullptr) return numbers_of(node) + " softmax";
  if (node.as<LayerNorm>() != nullptr) return "float layer_norm";
  if (node.as<Lookup>() != nullptr) return numbers_of(node) + " lookup";
  if (node.as<QuantisedArithmetic>() != nullptr) return numbers_of(node) + " arithmetic_layer";
  if (const auto* reduce = node.as<Reduce>())
    return reduce->kind >= Reduction::argmax ? "float argmax"
           : reduce->kind >= Reduction::max  ? "float extreme"
                                             : "float sum";
  return std::string(loop_kernel);
}

std::vector<std::string> functions_of(const Node& node) {
  std::vector<std::string> families;
  if (const Map* map = node.as<Map>()) {
    families.push_back(family_of(map->function, node.inputs.back()->type));
  } else if (const auto* composite = node.as<Composite>()) {
    for (const Composite::Step& step : composite->steps)
      families.push_back(family_of(step.function, node.output()->type));
  } else if (node.as<Quantise>() != nullptr || node.as<QuantiseBy>() != nullptr) {
    families.emplace_back("float quantise");
  } else if (node.as<FlipSign>() != nullptr) {
    families.emplace_back("integer arithmetic");
  } else if (node.as<Elementwise>() != nullptr && node.as<Copy>() == nullptr) {
    const auto either_is = [&](auto matches) {
      return matches(node.inputs[0]->type) || matches(node.output()->type);
    };
    families.emplace_back(either_is([](DType type) { return type == DType::float64; })
                              ? "double arithmetic"
                          : either_is(is_floating) ? "float convert"
                                                   : "integer arithmetic");
  }
  return families;
}

Work work_of(const Node& node, const Settings& settings) {
  Work work;
  if (node.outputs.empty()) return work;
  const double results = elements_of(node.output());
  const std::string kernel = kernel_of(node);
  if (kernel == loop_kernel) {
    for (const std::string& family : functions_of(node)) work[family + ": elements"] += results;
    return work;
  }
  Work own = inner_work(node, settings);
  // No core here has vectors of doubles, and most do each operation on one in software.
  if (!node.inputs.empty() && node.inputs[0]->type == DType::float64) {
    const bool has_exponentials = node.as<Softmax>() != nullptr || own.contains("gates");
    if (has_exponentials) work["double function: elements"] = std::max(results, own["gates"]);
    work["double arithmetic: elements"] =
        results + 2 * own["products"] + 2 * own["butterflies"] + own["taps"] + own["inputs"];
  }
  own["calls"] = 1;
  own["results"] = results;
  for (const auto& [quantity, amount] : own) {
    if (amount > 0) work[fmt::format("{}: {}", kernel, quantity)] = amount;
  }
  return work;
}

std::int64_t local_array_bytes(const Node& node, const Settings& settings) {
  const auto* recurrent = node.as<RecurrentCall>();
  if (recurrent == nullptr) return 0;
  const std::int64_t units = node.output()->shape.back().bound();
  // The library keeps a copy of the hidden state for narrow weights to read.
  if (settings.language == Language::cpp) return numbers_of(node) == "narrow" ? 4 * units : 0;
  // C keeps every gate's sums, and the state before and after a GRU's reset.
  const CellForm& cell = recurrent->cell;
  const std::int64_t operands = cell.is_gru() && !cell.option ? 2 : 1;
  return units * (node.as<IntegerRecurrent>() != nullptr ? 8 * cell.gates + 4 * operands
                                                         : 4 * (cell.gates + operands));
}

}  // namespace etch::importer
