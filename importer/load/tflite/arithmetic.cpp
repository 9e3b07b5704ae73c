// Translates TensorFlow Lite's element-wise operators, conversions and reductions.

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

// The entry for a function of the real values of one input, or of two.
Entry unary(std::string_view name, Name (*function)(Operation&, const Name&)) {
  return {name, Layout::either, [=](Operation& op) { op.set_real(function(op, op.real(0))); }};
}

Entry binary(std::string_view name, Name (*function)(Operation&, const Name&, const Name&)) {
  return {name, Layout::either, [=](Operation& op) {
            const Name left = op.real(0);
            op.set_real(function(op, left, op.real(1)));
          }};
}

// The entry for one that is an ONNX operator under another name. With `is_fused`, the first field
// of its options is an activation.
Entry same_as(std::string_view name, const char* onnx, int inputs = 1, bool is_fused = false) {
  return {name, Layout::either, [=](Operation& op) {
            Names operands;
            for (int index = 0; index < inputs; ++index) operands.push_back(op.real(index));
            const Name result = op.w.add(onnx, operands);
            op.set_real(is_fused ? op.activated(result, 0) : result);
          }};
}

Entry clamp(std::string_view name, double low, double high) {
  return {name, Layout::either, [=](Operation& op) {
            op.set_real(op.w.add("Clip", {op.real(0), op.number(low), op.number(high)}));
          }};
}

Entry extreme(std::string_view name, const char* onnx) {
  return {name, Layout::either, [=](Operation& op) {
            op.set_chosen({0, 1}, [&](const Names& both) { return op.w.add(onnx, both); });
          }};
}

Name square(Operation& op, const Name& x) { return op.w.add("Mul", {x, x}); }

Name gelu(Operation& op, const Name& x) {
  return op.w.add("Gelu", {x}, {{"approximate", op.options.flag(0) ? "tanh" : "none"}});
}

Name leaky_relu(Operation& op, const Name& x) {
  return op.w.add("LeakyRelu", {x}, {{"alpha", op.options.number<float>(0)}});
}

Name reciprocal_root(Operation& op, const Name& x) {
  return op.w.add("Reciprocal", {op.w.add("Sqrt", {x})});
}

Name not_equal(Operation& op, const Name& a, const Name& b) {
  return op.w.add("Not", {op.w.add("Equal", {a, b})});
}

Name squared_difference(Operation& op, const Name& a, const Name& b) {
  return square(op, op.w.add("Sub", {a, b}));
}

bool is_whole(const Tensor& tensor) { return is_integral(tensor.type()) && !tensor.is_quantised(); }

// The remainder with the divisor's sign. ONNX's Mod gives that only for integers.
Name floor_mod(Operation& op, const Name& a, const Name& b) {
  Writer& w = op.w;
  if (is_whole(op.output())) return w.add("Mod", {a, b});
  const Name rest = w.add("Mod", {a, b}, {{"fmod", 1}});
  const Name opposed = w.add("Less", {w.add("Mul", {rest, w.add("Sign", {b})}), op.number(0)});
  return w.add("Where", {opposed, w.add("Add", {rest, b}), rest});
}

Name floor_div(Operation& op, const Name& a, const Name& b) {
  Writer& w = op.w;
  if (is_whole(op.output())) return w.add("Div", {w.add("Sub", {a, floor_mod(op, a, b)}), b});
  return w.add("Floor", {w.add("Div", {a, b})});
}

void add_all(Operation& op) {
  Name total = op.real(0);
  for (int index = 1; index < op.input_count(); ++index)
    total = op.w.add("Add", {total, op.real(index)});
  op.set_real(total);
}

void select(Operation& op) {
  op.set_chosen({1, 2}, [&](const Names& both) {
    return op.w.add("Where", {op.stored(0), both[0], both[1]});
  });
}

// In the first version, a condition of one axis chooses along the first axis and not the last.
void select_rows(Operation& op) {
  const int added = op.input(0).rank() == 1 ? op.input(1).rank() : 1;
  op.set_chosen({1, 2}, [&](const Names& both) {
    return op.w.add("Where", {op.w.unsqueeze(op.raw(0), sequence(1, added)), both[0], both[1]});
  });
}

// QUANTIZE and DEQUANTIZE, the only operators that use the scale of an int32 tensor.
void convert(Operation& op) {
  const Tensor& from = op.input(0);
  const Tensor& to = op.output();
  Name x = op.real(0);
  if (is_whole(from)) x = op.w.dequantise(x, from.type(), from.quantisation);
  if (is_floating(from.type())) x = op.w.cast(x, DType::float32);
  if (is_whole(to)) x = op.w.quantise(x, to.type(), to.quantisation);
  op.set_real(is_floating(to.type()) ? op.w.cast(x, to.type()) : x);
}

void cast(Operation& op) { op.set_stored(op.w.cast(op.stored(0), op.output().type())); }

// The runtimes take a list of axes that may repeat, and that reduces nothing if it is empty.
Entry reduction(std::string_view name, const char* onnx) {
  return {name, Layout::either, [=](Operation& op) {
            std::set<std::int64_t> listed;
            for (const std::int64_t axis : op.integers(1))
              listed.insert(axis < 0 ? axis + op.input(0).rank() : axis);
            Integers axes;
            for (const std::int64_t axis : listed) axes.push_back(op.axis(axis));
            const Name reduced =
                op.w.add(onnx, {op.real(0), op.w.list(axes)}, {{"noop_with_empty_axes", 1}});
            const bool keeps_axes = op.options.flag(0);
            op.set_real(keeps_axes ? reduced
                                   : op.w.squeeze(op.into_file_layout(reduced),
                                                  {listed.begin(), listed.end()}));
          }};
}

Entry position_of(std::string_view name, const char* onnx) {
  return {name, Layout::channels_last, [=](Operation& op) {
            const Name at = op.w.add(onnx, {op.raw(0)}, {{"axis", op.integer(1)}, {"keepdims", 0}});
            op.set_stored(op.w.cast(at, op.output().type()));
          }};
}

void cumulative_sum(Operation& op) {
  op.set_real(op.w.add("CumSum", {op.real(0), op.w.reshape(op.indices(1), {op.w.list({})})},
                       {{"exclusive", op.options.byte(0)}, {"reverse", op.options.byte(1)}}));
}

void top_k(Operation& op) {
  const Name count = op.w.reshape(op.indices(1), {op.w.list({1})});
  const Names results = op.w.add("TopK", {op.raw(0), count}, {}, 2);
  op.set_stored(results[0]);
  op.set_stored(op.w.cast(results[1], op.output(1).type()), 1);
}

void softmax(Operation& op) {
  const Tensor& x = op.input(0);
  const auto beta = op.options.number<float>(0);
  Name scaled;
  // Fold beta into the input's scale, so that the softmax can stay an integer layer.
  if (Quantisation by = x.quantisation; x.is_quantised() && beta > 0) {
    for (float& scale : by.scales) scale *= beta;
    scaled = op.w.dequantise(op.raw(0), x.type(), by);
  } else {
    scaled = beta == 1 ? op.real(0) : op.w.add("Mul", {op.real(0), op.number(beta)});
  }
  op.set_real(op.w.add("Softmax", {scaled}));
}

void log_softmax(Operation& op) { op.set_real(op.w.add("LogSoftmax", {op.real(0)})); }

void l2_normalisation(Operation& op) {
  Writer& w = op.w;
  const Name x = op.real(0);
  const Name length = w.add("ReduceL2", {x, w.list({op.axis(-1)})});
  op.set_real(op.activated(w.add("Div", {x, w.add("Max", {length, op.number(1e-6)})}), 0));
}

}  // namespace

Entries arithmetic_entries() {
  constexpr bool fused = true;
  return {
      same_as("ABS", "Abs"),
      same_as("ADD", "Add", 2, fused),
      {"ADD_N", Layout::either, add_all},
      position_of("ARG_MAX", "ArgMax"),
      position_of("ARG_MIN", "ArgMin"),
      {"CAST", Layout::either, cast},
      same_as("CEIL", "Ceil"),
      same_as("COS", "Cos"),
      {"CUMSUM", Layout::channels_last, cumulative_sum},
      {"DEQUANTIZE", Layout::either, convert},
      same_as("DIV", "Div", 2, fused),
      same_as("ELU", "Elu"),
      same_as("EQUAL", "Equal", 2),
      same_as("EXP", "Exp"),
      same_as("FLOOR", "Floor"),
      binary("FLOOR_DIV", floor_div),
      binary("FLOOR_MOD", floor_mod),
      unary("GELU", gelu),
      same_as("GREATER", "Greater", 2),
      same_as("GREATER_EQUAL", "GreaterOrEqual", 2),
      same_as("HARD_SWISH", "HardSwish"),
      {"L2_NORMALIZATION", Layout::either, l2_normalisation},
      unary("LEAKY_RELU", leaky_relu),
      same_as("LESS", "Less", 2),
      same_as("LESS_EQUAL", "LessOrEqual", 2),
      same_as("LOG", "Log"),
      same_as("LOGICAL_AND", "And", 2),
      same_as("LOGICAL_NOT", "Not"),
      same_as("LOGICAL_OR", "Or", 2),
      same_as("LOGISTIC", "Sigmoid"),
      {"LOG_SOFTMAX", Layout::channels_last, log_softmax},
      extreme("MAXIMUM", "Max"),
      reduction("MEAN", "ReduceMean"),
      extreme("MINIMUM", "Min"),
      same_as("MUL", "Mul", 2, fused),
      same_as("NEG", "Neg"),
      binary("NOT_EQUAL", not_equal),
      same_as("POW", "Pow", 2),
      same_as("PRELU", "PRelu", 2),
      {"QUANTIZE", Layout::either, convert},
      reduction("REDUCE_ALL", "ReduceMin"),
      reduction("REDUCE_ANY", "ReduceMax"),
      reduction("REDUCE_MAX", "ReduceMax"),
      reduction("REDUCE_MIN", "ReduceMin"),
      reduction("REDUCE_PROD", "ReduceProd"),
      same_as("RELU", "Relu"),
      clamp("RELU6", 0, 6),
      clamp("RELU_0_TO_1", 0, 1),
      clamp("RELU_N1_TO_1", -1, 1),
      same_as("ROUND", "Round"),
      unary("RSQRT", reciprocal_root),
      {"SELECT", Layout::channels_last, select_rows},
      {"SELECT_V2", Layout::either, select},
      same_as("SIGN", "Sign"),
      same_as("SIN", "Sin"),
      {"SOFTMAX", Layout::channels_last, softmax},
      same_as("SQRT", "Sqrt"),
      unary("SQUARE", square),
      binary("SQUARED_DIFFERENCE", squared_difference),
      same_as("SUB", "Sub", 2, fused),
      reduction("SUM", "ReduceSum"),
      same_as("TANH", "Tanh"),
      {"TOPK_V2", Layout::channels_last, top_k},
  };
}

}  // namespace etch::importer::tflite
