// Reads the tensors and operators of a TensorFlow Lite file. The field numbers and operator codes
// are those of its schema.
#include "load/tflite/file.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "load/packed_elements.hpp"

namespace etch::importer::tflite {
namespace {

// clang-format off
namespace model_field { enum { version, operator_codes, subgraphs, buffers = 4, metadata = 6 }; }
namespace code_field { enum { narrow_code, custom_name, code = 3 }; }
namespace subgraph_field { enum { tensors, inputs, outputs, operators }; }
namespace operator_field { enum { code_index, inputs, outputs, options = 4, custom_options }; }
namespace tensor_field {
enum { shape, type, buffer, name, quantisation, is_variable, sparsity, signature, external = 10 };
}
namespace quantisation_field { enum { scales = 2, zero_points, other_scheme, axis = 6 }; }
namespace buffer_field { enum { data, offset, size }; }
// clang-format on

// The built-in operators, in the order of their codes.
constexpr std::string_view builtin_names =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT";
constexpr int custom_code = 32;

// ONNX's number for each of the file's element types, in the order of their codes: float32,
// float16, int32, uint8, int64, string, bool, int16, complex64, int8, float64, complex128, uint64,
// resource, variant, uint32, uint16, int4, bfloat16, int2, uint4, and two floats of 8 bits.
constexpr std::int64_t onnx_types[] = {1,  10, 6, 2,  7, 8,  9,  5,  14, 3,  11, 15,
                                       13, 0,  0, 12, 4, 22, 16, 26, 21, 17, 19};

void check_index(std::int64_t index, std::size_t count, std::string_view what) {
  if (index < 0 || std::cmp_greater_equal(index, count)) {
    refuse("the TensorFlow Lite file is damaged: it refers to {} {}, but has only {}", what, index,
           count);
  }
}

Integers widened(const std::vector<std::int32_t>& list) { return {list.begin(), list.end()}; }

Constant decode(const Tensor& tensor, std::string_view bytes) {
  const DType type = tensor.type();
  const std::int64_t bits = bits_of(type);
  const std::int64_t needed = ceil_div(checked_count(tensor.shape) * bits, 8);
  if (std::ssize(bytes) != needed)
    refuse("{}{} takes {} bytes, but the file holds {}", type, tensor.shape, needed, bytes.size());
  Constant result(type, tensor.shape);
  std::ranges::copy(bytes, result.writable<char>().begin());
  unpack_elements(result);
  return result;
}

Quantisation read_quantisation(const Table& table, const Tensor& tensor) {
  const std::optional<DType> type = supported_type(tensor.element_type);
  if (table.byte(quantisation_field::other_scheme) != 0)
    refuse("it is quantised in blocks or by a custom scheme; convert it with a scale per channel");
  Quantisation by{table.list<float>(quantisation_field::scales),
                  table.list<std::int64_t>(quantisation_field::zero_points)};
  // Old converters left a scale of 0 on tensors that have none, and ranges on floats.
  if (!type || !is_integral(*type) || *type == DType::boolean || by.scales.empty() ||
      by.scales == std::vector{0.0F})
    return {};
  if (by.zero_points.size() <= 1)
    by.zero_points.assign(by.scales.size(), by.zero_points.empty() ? 0 : +by.zero_points.front());
  // They also gave a depthwise layer's bias the axis of its weights.
  if (by.scales.size() > 1 && tensor.rank() > 1) by.axis = table.integer(quantisation_field::axis);
  return by;
}

Tensor read_tensor(const Table& table, const std::vector<Table>& buffers) {
  Tensor tensor;
  tensor.name = table.bytes(tensor_field::name);
  tensor.shape = widened(table.list<std::int32_t>(tensor_field::shape));
  tensor.signature = widened(table.list<std::int32_t>(tensor_field::signature));
  if (tensor.signature.size() != tensor.shape.size()) tensor.signature.clear();
  tensor.is_variable = table.flag(tensor_field::is_variable);
  const int type = table.byte(tensor_field::type);
  std::string_view bytes;
  if (const int index = table.integer(tensor_field::buffer); index != 0 || !buffers.empty()) {
    check_index(index, buffers.size(), "buffer");
    const Table& buffer = buffers[index];
    const auto offset = buffer.number<std::uint64_t>(buffer_field::offset);
    bytes = offset > 1 ? buffer.bytes_at(offset, buffer.number<std::uint64_t>(buffer_field::size))
                       : buffer.bytes(buffer_field::data);
  }
  try {
    if (type >= std::ssize(onnx_types)) refuse("its element type, number {}, is unknown", type);
    tensor.element_type = onnx_types[type];
    tensor.quantisation = read_quantisation(table.table(tensor_field::quantisation), tensor);
    if (table.has(tensor_field::sparsity))
      refuse("it is sparse; convert the model without EXPERIMENTAL_SPARSITY");
    if (table.integer(tensor_field::external) != 0)
      refuse("its data is in another file; convert the model with its weights inside");
    const bool is_empty = checked_count(tensor.shape) == 0;
    if ((is_empty || !bytes.empty()) && supported_type(tensor.element_type))
      tensor.data = {decode(tensor, bytes), {}};
    else if (!bytes.empty())
      tensor.data = {{}, fmt::format("the stored tensor {:?} does not hold numbers", tensor.name)};
  } catch (const Refusal& refusal) {
    refuse("the tensor {:?} cannot be used: {}", tensor.name, refusal.what());
  }
  return tensor;
}

Operator read_operator(const Table& table, const std::vector<Table>& codes) {
  static const std::vector<std::string> builtins = [] {
    std::vector<std::string> names;
    for (const auto word : std::views::split(builtin_names, ' '))
      names.emplace_back(word.begin(), word.end());
    return names;
  }();
  const int index = table.integer(operator_field::code_index);
  check_index(index, codes.size(), "operator code");
  // Operator codes outgrew their original byte. Old files have only that, and new ones have both
  // fields.
  const int code =
      std::max(codes[index].byte(code_field::narrow_code), codes[index].integer(code_field::code));
  Operator op{code < std::ssize(builtins) ? builtins[code] : fmt::format("BUILTIN_{}", code),
              code == custom_code,
              table.list<std::int32_t>(operator_field::inputs),
              table.list<std::int32_t>(operator_field::outputs),
              table.table(operator_field::options),
              table.bytes(operator_field::custom_options)};
  if (op.is_custom) op.name = codes[index].bytes(code_field::custom_name);
  if (op.name == "ethos-u" || op.name == "edgetpu-custom-op") {
    refuse(
        "{} has already compiled this network into the operator {:?}, which only its NPU can run; "
        "give etch the .tflite file that it was compiled from",
        op.name == "ethos-u" ? "Vela" : "The Edge TPU compiler", op.name);
  }
  return op;
}

}  // namespace

std::int64_t Tensor::extent(std::int64_t axis) const {
  if (axis < -rank() || axis >= rank()) refuse("{:?} is {}, and has no axis {}", name, shape, axis);
  if (axis < 0) axis += rank();
  if (is_open(static_cast<int>(axis)))
    refuse("axis {} of {:?} needs a fixed size; convert the model with one", axis, name);
  return shape[axis];
}

source::Declaration Tensor::declared_as(const std::string& onnx_name) const {
  std::vector<source::Dimension> dimensions(shape.begin(), shape.end());
  for (int axis = 0; axis < rank(); ++axis) {
    if (is_open(axis)) dimensions[axis] = axis == 0 ? "batch" : "";
  }
  return {onnx_name, element_type, std::move(dimensions)};
}

std::vector<Subgraph> read_subgraphs(std::string_view bytes) {
  const Table model(bytes);
  if (const int version = model.integer(model_field::version); version != 3)
    refuse("the TensorFlow Lite file is damaged: its version is {}, and not 3", version);
  for (const Table& entry : model.tables(model_field::metadata)) {
    if (entry.bytes(0) == "COMPRESSION_METADATA")
      refuse("TensorFlow Lite Micro has compressed this file; give etch the one from before that");
  }
  const std::vector<Table> codes = model.tables(model_field::operator_codes);
  const std::vector<Table> buffers = model.tables(model_field::buffers);
  std::vector<Subgraph> subgraphs;
  for (const Table& table : model.tables(model_field::subgraphs)) {
    Subgraph& graph = subgraphs.emplace_back();
    for (const Table& tensor : table.tables(subgraph_field::tensors))
      graph.tensors.push_back(read_tensor(tensor, buffers));
    const auto check = [&](int index) { check_index(index, graph.tensors.size(), "tensor"); };
    graph.inputs = table.list<std::int32_t>(subgraph_field::inputs);
    graph.outputs = table.list<std::int32_t>(subgraph_field::outputs);
    std::ranges::for_each(graph.inputs, check);
    std::ranges::for_each(graph.outputs, check);
    for (const Table& entry : table.tables(subgraph_field::operators)) {
      const Operator& op = graph.operators.emplace_back(read_operator(entry, codes));
      std::ranges::for_each(op.outputs, check);
      for (const int index : op.inputs) {
        if (index != -1) check(index);
      }
    }
  }
  check_index(0, subgraphs.size(), "subgraph");
  return subgraphs;
}

}  // namespace etch::importer::tflite
