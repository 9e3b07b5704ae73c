// The fused LSTM and SVDF, which keep their states in variable tensors from one call to the next.
#include <algorithm>

#include "load/tflite/translator.hpp"

namespace etch::importer::tflite {
namespace {

constexpr int relu_code = 1;
constexpr int tanh_code = 4;

Name real_state(Operation& op, const Name& stored, const Tensor& like) {
  return like.is_quantised() ? op.w.dequantise(stored, like.type(), like.quantisation) : stored;
}

Name stored_state(Operation& op, const Name& real, const Tensor& like) {
  return like.is_quantised() ? op.w.quantise(real, like.type(), like.quantisation) : real;
}

void lstm(Operation& op) {
  enum Field { activation, cell_clip, is_time_major = 3, is_diagonal = 5 };
  // Each group has an input for each gate, in the order input, forget, cell, output.
  enum Input { weights = 1, recurrent = 5, peepholes = 9, biases = 12, projection = 16 };
  enum LaterInput { hidden = 18, cell, layer_norms };
  Writer& w = op.w;
  const auto lacks = [](bool is_used, std::string_view feature) {
    if (is_used) refuse("an LSTM with {} is not supported", feature);
  };
  lacks(!op.has(weights), "coupled input and forget gates");
  lacks(op.has(peepholes + 1), "peepholes");
  lacks(op.has(projection), "a projection");
  lacks(op.has(layer_norms + 1), "layer normalisation");
  lacks(op.options.flag(is_diagonal), "diagonal recurrent weights");
  const int code = op.options.byte(activation);
  lacks(code != tanh_code && code != relu_code, "an activation other than TANH or RELU");

  const auto in_onnx_order = [&](const std::function<Name(int)>& of_gate) {
    return w.unsqueeze(w.concat({of_gate(0), of_gate(3), of_gate(1), of_gate(2)}, 0), {0});
  };
  const Name by_input = in_onnx_order([&](int gate) { return op.weights(weights + gate); });
  const Name by_state = in_onnx_order([&](int gate) { return op.weights(recurrent + gate); });
  const Name bias = in_onnx_order([&](int gate) {
    lacks(!op.has(biases + gate), "no bias");
    return op.bias(biases + gate, op.input(0), op.input(weights + gate));
  });
  // ONNX has a second bias, for the recurrent weights.
  const Name both_biases = w.concat({bias, w.add("ConstantOfShape", {w.sizes(bias, 0)})}, 1);

  const std::string function = code == tanh_code ? "Tanh" : "Relu";
  source::Attributes attributes{
      {"activations", std::vector<std::string>{"Sigmoid", function, function}}};
  // Quantised cells also stop at the end of their type's range.
  const Tensor& cells = op.input(cell);
  float limit = op.options.number<float>(cell_clip);
  if (cells.is_quantised()) {
    const float range = INT16_MAX * cells.quantisation.scales.front();
    limit = limit > 0 ? std::min(limit, range) : range;
  }
  if (limit > 0) attributes["cell_clip"] = limit;

  const auto steps_first = [&](const Name& x) {
    return op.options.flag(is_time_major) ? x : w.transpose(x, {1, 0, 2});
  };
  const auto initial = [&](int state) { return w.unsqueeze(op.real(state), {0}); };
  const Names results = w.add("LSTM",
                              {steps_first(op.real(0)), by_input, by_state, both_biases, "",
                               initial(hidden), initial(cell)},
                              attributes, 3);
  for (const int state : {hidden, cell}) {
    const Name last = w.squeeze(results[1 + state - hidden], {0});
    op.translator.variables.assign(op.variable_key(state), op.input(state),
                                   stored_state(op, last, op.input(state)));
  }
  op.set_real(steps_first(w.squeeze(results[0], {1})));
}

// SVDF: a dense layer computes one feature for each filter. Each unit then takes a weighted sum of
// the recent features of its `rank` filters, which is a grouped convolution over time. The state is
// kept as (batch, filters, earlier steps) and only appended to, so that it can become a ring
// buffer.
void svdf(Operation& op) {
  enum Field { rank, activation };
  enum Input { features = 1, over_time, biases, state };
  Writer& w = op.w;
  const std::int64_t filters = op.input(over_time).extent(0);
  const std::int64_t steps = op.input(over_time).extent(1);
  const std::int64_t each = op.options.integer(rank);
  if (each < 1 || filters % each != 0 || filters == 0 || steps == 0)
    refuse("weights of {} do not suit the rank {}", op.input(over_time).shape, each);
  Tensor kept = op.input(state);
  kept.shape = {kept.extent(0), filters, steps - 1};
  kept.signature.clear();

  // An integer layer's output has its input's width, so first widen int8 to int16, which is exact.
  Name x = op.real(0);
  if (op.input(0).is_quantised() && kept.type() == DType::int16) {
    const Quantisation finer{{op.input(0).quantisation.scales.front() / 128}, {0}};
    x = w.dequantise(w.quantise(x, DType::int16, finer), DType::int16, finer);
  }
  const Name latest = w.add("MatMul", {x, w.transpose(op.weights(features), {1, 0})});
  Name recent = w.unsqueeze(stored_state(op, latest, kept), {2});
  if (steps > 1) {
    Variables& variables = op.translator.variables;
    recent = w.concat({variables.read(op.variable_key(state), kept), recent}, 2);
    variables.assign(op.variable_key(state), kept, w.slice(recent, 2, 1));
  }

  // Filter f of unit u is row u * rank + f of the weights.
  const Name weights = w.reshape(op.weights(over_time), {w.list({filters / each, each, steps})});
  const Names operands{real_state(op, recent, kept), weights,
                       op.bias(biases, kept, op.input(over_time))};
  const Name y = w.squeeze(w.add("Conv", operands, {{"group", filters / each}}), {2});
  // The runtimes' integer kernels apply no activation.
  if (op.output().is_quantised()) return op.set_real(y);
  op.set_real(op.options.byte(activation) == tanh_code ? w.add("Tanh", {y})
                                                       : op.activated(y, activation));
}

}  // namespace

Entries recurrent_entries() {
  return {
      {"SVDF", Layout::channels_last, svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", Layout::channels_last, lstm},
  };
}

}  // namespace etch::importer::tflite
