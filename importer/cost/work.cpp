#include "cost/work.hpp"

#include <cmath>

#include "cost/matrix_products.hpp"
#include "graph/recurrent.hpp"
#include "graph/resample.hpp"

namespace etch::importer {
namespace {

// An FFT makes a pass over its samples for each prime factor of its length. Factors up to 5 have
// butterflies of their own, and a larger one is a plain DFT of that length.
Work fourier_work(const Node& node) {
  const Shape& spectra = node.output()->shape;
  const std::int64_t length = node.inputs[1]->shape[0].bound();
  const double samples = real((spectra[0] * spectra[1]).bound() * length);
  double passes = 0;
  for (std::int64_t rest = length, radix = 2; rest > 1; ++radix) {
    if (radix * radix > rest) radix = rest;
    for (; rest % radix == 0; rest /= radix)
      passes += radix <= 5 ? std::log2(real(radix)) : real(radix) / 2;
  }
  const bool is_complex = node.inputs[0]->shape[2].bound() == 2;
  return {{"butterflies", samples * passes * (is_complex ? 2 : 1)},
          {"frames", real((spectra[0] * spectra[1]).bound())}};
}

// The path through a tree is taken to be as long as in a balanced tree of the average size. The
// table has three words for each pair of a branch and a leaf.
Work tree_work(const Node& node) {
  const double trees = real(node.inputs[1]->shape[0].bound());
  const double leaves = elements_of(node.inputs[2]) / 3 / std::max(trees, 1.0);
  return {{"branches", real(node.output()->shape[0].bound()) * trees * std::log2(leaves + 2)}};
}

Work pool_work(const Node& node, const Pool& pool) {
  double taps = 1;
  for (int axis = 0; axis < pool.window.rank; ++axis) taps *= real(pool.window.axis[axis].size);
  const double results = elements_of(node.output());
  const double pixels = results / real(std::max<std::int64_t>(node.output()->shape[1].bound(), 1));
  return {{"taps", results * taps}, {"pixels", pixels}, {"taps of pixels", pixels * taps}};
}

Work recurrent_work(const Node& node, const RecurrentCall& layer) {
  const double results = elements_of(node.output());
  Work work{{"products", real(layer.multiply_accumulates(node))},
            {"gates", real(layer.cell.gates) * results},
            {"steps", results / real(std::max<std::int64_t>(layer.cell.units, 1))}};
  add_unpacking(work, node.inputs[1]);
  return work;
}

bool calls(const Node& node, std::string_view routine) {
  return node.as<Call>() != nullptr && node.as<Call>()->routine == routine;
}

// How many separate lines of elements a softmax or a normalisation works on.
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
  if (node.as<Fourier>() != nullptr) return fourier_work(node);
  if (node.as<Trees>() != nullptr) return tree_work(node);
  if (const Pool* pool = node.as<Pool>()) return pool_work(node, *pool);
  if (const auto* recurrent = node.as<RecurrentCall>()) return recurrent_work(node, *recurrent);
  if (const auto* softmax = node.as<Softmax>())
    return {{"lines", lines_of(node.output(), softmax->axes)}};
  if (node.as<LayerNorm>() != nullptr || node.as<QuantisedLayerNorm>() != nullptr)
    return {{"lines", lines_of(node.output(), only(node.output()->rank() - 1))}};
  if (const auto* resample = node.as<Resample>(); resample != nullptr && !resample->has_one_tap)
    return {{"taps", elements_of(node.output()) * real(node.inputs[1]->shape[1].bound())}};
  if (node.as<Gather>() != nullptr || node.as<NarrowGather>() != nullptr ||
      node.as<IndexedAccess>() != nullptr)
    return {{"indices", elements_of(node.inputs[1])}};
  if (const auto* read = node.as<ReadRows>())
    return {{"rows", real(node.output()->shape[read->axis].bound())}};
  if (node.as<Suppression>() != nullptr) return {{"inputs", elements_of(node.inputs[1])}};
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
    case Fn::round:
    case Fn::floor:
    case Fn::ceil:
      return "round";
    case Fn::relu:
    case Fn::leaky_relu:
    case Fn::max:
    case Fn::min:
    case Fn::where:
    case Fn::equal:
    case Fn::not_equal:
    case Fn::less:
    case Fn::less_equal:
    case Fn::greater:
    case Fn::greater_equal:
      return "compare";
    case Fn::clip:
    case Fn::sign:
    case Fn::hard_sigmoid:
    case Fn::hard_swish:
      return "clip";
    default:
      return describe(function).cost > describe(Fn::divide).cost ? "atan" : "arithmetic";
  }
}

std::string family_of(Fn function, DType type) {
  const std::string family = family_of(function);
  const bool is_cheap =
      family == "arithmetic" || family == "compare" || family == "clip" || family == "round";
  if (!is_floating(type)) return is_cheap ? "integer arithmetic" : "integer divide";
  if (type != DType::float64) return "float " + family;
  return is_cheap ? "double arithmetic" : family == "divide" ? "double divide" : "double function";
}

std::string conversion_family(DType from, DType to) {
  if (from == DType::float64 || to == DType::float64) return "double arithmetic";
  if (!is_floating(from) && !is_floating(to)) return "integer arithmetic";
  // A 32-bit core has no instruction for these, and calls the compiler's library.
  return size_of(from) == 8 || size_of(to) == 8 ? "float convert_int64" : "float convert";
}

std::string routine_kernel(const Node& node) {
  if (node.as<Recurrent>() != nullptr) return numbers_of(node) + " recurrence";
  if (node.as<IntegerRecurrent>() != nullptr) return "int8 recurrence";
  if (node.as<QuantisedMatMul>() != nullptr) return "int8 matmul";
  if (node.as<QuantisedLayerNorm>() != nullptr) return "int8 layer_norm";
  if (node.as<QuantisedResize>() != nullptr) return "int8 resize";
  if (node.as<Fourier>() != nullptr) return "float fourier";
  if (node.as<Trees>() != nullptr) return "any trees";
  if (node.as<TopK>() != nullptr) return "any top_k";
  if (node.as<Suppression>() != nullptr) return "float suppression";
  if (node.as<Counting>() != nullptr) return "any selection";
  if (node.as<Resample>() != nullptr) return "float resize";
  if (calls(node, "resize_taps")) return "double resize_taps";
  if (node.as<ReadRows>() != nullptr) return "any read_rows";
  if (node.as<Gather>() != nullptr) return "any gather";
  if (node.as<NarrowGather>() != nullptr) return "narrow gather";
  if (node.as<IndexedAccess>() != nullptr) return "any indexing";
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
    families.push_back(conversion_family(node.inputs[0]->type, node.output()->type));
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
  // None of the measured cores has vectors of doubles, and most emulate doubles in software.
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
  // With weight-only quantisation, the library makes a copy of the hidden state for the GEMV.
  if (settings.language == Language::cpp) return numbers_of(node) == "narrow" ? 4 * units : 0;
  // C keeps every gate's sums, and the state before and after a GRU's reset.
  const CellForm& cell = recurrent->cell;
  const std::int64_t operands = cell.is_gru() && !cell.option ? 2 : 1;
  return units * (node.as<IntegerRecurrent>() != nullptr ? 8 * cell.gates + 4 * operands
                                                         : 4 * (cell.gates + operands));
}

}  // namespace etch::importer
