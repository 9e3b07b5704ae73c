// Fourier transforms, window functions and the mel filter bank.
#include <cmath>
#include <numbers>

#include "graph/routines.hpp"
#include "ops/indexing.hpp"

namespace etch::importer {
namespace {

// The twiddle factors: the cosine and the sine of -2 pi k / length. Whole quarter turns are exact.
Value* twiddle_factors(Builder& b, const Extent& length, DType type) {
  const DType real = length.is_constant() ? DType::float64 : type;
  Value* turns =
      b.divide(b.unsqueeze(b.iota(real, length), {1}), b.cast(b.sizes({length}, {}), real));
  // Both are sines, in units of pi: cos(-a) = sin(a + pi / 2), and sin(-a) = sin(a + pi).
  Value* halves =
      b.add(b.multiply(turns, 2), b.constant(Constant::from(real, {2}, std::vector{0.5, 1.0})));
  Value* nearest = b.map(Fn::round, {halves});
  Value* sign = b.subtract(1, b.multiply(b.map(Fn::fmod, {nearest, 2}), 2));
  Value* sines = b.map(Fn::sin, {b.multiply(b.subtract(halves, nearest), std::numbers::pi)});
  return b.cast(b.multiply(sines, sign), type);
}

Value* transform(Builder& b, Value* signals, const Extent& length, const Extent& hop, Value* window,
                 bool onesided) {
  b.require_at_most(1, length, fmt::format("the transform's length, {}, must be positive", length));
  b.require_at_most(1, hop, fmt::format("frame_step, {}, must be positive", hop));
  b.require_at_most(
      length, signals->shape[1],
      fmt::format("a frame has {} samples, but the signal only {}", length, signals->shape[1]));
  Values inputs{signals, twiddle_factors(b, length, signals->type)};
  if (window != nullptr) inputs.push_back(window);
  const Extent frames = floor_div(signals->shape[1] - length, hop) + 1;
  const Extent bins = onesided ? floor_div(length, 2) + 1 : length;
  return b.add_node(Fourier(hop, window != nullptr), inputs,
                    {signals->type, {signals->shape[0], frames, bins, 2}});
}

bool is_complex(const Value* signal) {
  if (signal->rank() < 2 || (signal->shape.back() != 1 && signal->shape.back() != 2))
    refuse("the input's last axis must be 1, for real numbers, or 2, for complex ones");
  return signal->shape.back() == 2;
}

Extent size_input(OnnxNode& node, int index, std::optional<std::int64_t> highest = {}) {
  const Shape sizes = node.sizes_input(index, 1, highest);
  if (sizes.size() != 1) refuse("input {} needs exactly one element", index);
  return sizes.front();
}

void stft(OnnxNode& node) {
  Builder& b = node.builder;
  Value* signals = b.widened(node.input(0));
  if (signals->rank() == 2) signals = b.unsqueeze(signals, {2});  // as PyTorch exports it
  if (signals->rank() != 3) refuse("the signal needs rank 3");
  const bool onesided = node.flag("onesided");
  if (is_complex(signals) && onesided) refuse("a complex signal has no one-sided spectrum");
  const std::int64_t samples = signals->shape[1].bound();
  Value* window = node.optional_input(2);
  Extent length =
      node.optional_input(3) != nullptr ? size_input(node, 3, samples) : signals->shape[1];
  if (window != nullptr) {
    require_shape(b, window, {node.optional_input(3) != nullptr ? length : window->count()},
                  "window");
    length = window->count();
    window = b.widened(window);
  }
  Value* spectra = transform(b, signals, length, size_input(node, 1, samples), window, onesided);
  node.set_output(b.cast(spectra, node.input(0)->type));
}

Value* resized(Builder& b, Value* signals, const Extent& length) {
  return b.pad(signals, 1, 0, length - signals->shape[1], 0);
}

Value* conjugated(Builder& b, Value* signals) {
  if (!is_complex(signals)) return signals;
  return b.multiply(signals, b.constant(Constant::from(signals->type, {2}, std::vector{1, -1})));
}

// The whole spectrum of a real signal, from its first half.
Value* mirrored(Builder& b, Value* half, const Extent& length) {
  half = resized(b, half, floor_div(length, 2) + 1);
  const Extent missing = length - half->shape[1];
  return b.concat({half, conjugated(b, b.slice(half, 1, missing, missing, -1))}, 1, length);
}

void dft(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  if (is_complex(x) != inverse && onesided)
    refuse("with onesided, the input has to be {}", inverse ? "complex" : "real");
  const Integers axes = node.opset() < 20
                            ? Integers{node.integer("axis")}
                            : node.attribute_or_input("axis", 2).value_or(Integers{-2});
  if (axes.size() != 1) refuse("axis needs exactly one element");
  const int axis = checked_axis(axes.front(), x->rank());
  if (axis == x->rank() - 1) refuse("the last axis holds the parts of a number, and is no signal");
  const bool to_real = inverse && onesided;
  const Extent length = node.optional_input(1) != nullptr ? size_input(node, 1)
                        : to_real                         ? (x->shape[axis] - 1) * 2
                                                          : x->shape[axis];
  b.require_at_most(1, length, fmt::format("dft_length, {}, must be positive", length));

  x = b.move_axis(x, axis, -2);
  const Shape others = part_of(x->shape, 0, x->rank() - 2);
  x = b.reshape(x,
                {product_of(x->shape, 0, x->rank() - 2), x->shape[x->rank() - 2], x->shape.back()});
  x = to_real ? mirrored(b, x, length) : resized(b, x, length);
  // The inverse is the conjugate of the transform of the conjugate.
  x = transform(b, inverse ? conjugated(b, x) : x, length, 1, nullptr, onesided && !inverse);
  if (inverse) {
    x = b.divide(to_real ? b.slice(x, 3, 0, 1) : conjugated(b, x),
                 b.cast(b.sizes({length}, {}), x->type));
  }
  x = b.move_axis(b.reshape(x, joined({others, part_of(x->shape, 2, 4)})), -2, axis);
  node.set_output(b.cast(x, node.input(0)->type));
}

// Triangles between bins that are evenly spaced in mel.
void mel_weight_matrix(OnnxNode& node) {
  double given[5];
  for (int index = 0; index < 5; ++index) {
    if (node.constant_input(index).count() != 1)
      refuse("input {} needs exactly one element", index);
    given[index] = node.constant_input(index).doubles().front();
  }
  const auto [filters, length, rate, lowest, highest] = given;
  if (!(filters >= 0 && length >= 0 && rate > 0 && lowest >= 0 && lowest <= highest))
    refuse("the counts must not be negative, and the edges must rise from 0 or above");
  const Integers shape{convert<std::int64_t>(length) / 2 + 1, convert<std::int64_t>(filters)};
  constexpr std::int64_t most_weights = 1 << 24;
  if (checked_count(shape) > most_weights)
    refuse("there would be more than {} weights", most_weights);
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double step = (mel(highest) - mel(lowest)) / (filters + 2);
  Integers edges;
  for (const std::int64_t edge : sequence(0, shape[1] + 2)) {
    const double hertz =
        700 * (std::pow(10, (mel(lowest) + step * static_cast<double>(edge)) / 2595) - 1);
    const double bin = std::floor((length + 1) * hertz / rate);
    if (!(bin < static_cast<double>(shape[0])))
      refuse("the upper edge, {} Hz, is past half the sample rate", highest);
    edges.push_back(std::max<std::int64_t>(static_cast<std::int64_t>(bin), 0));
  }
  Constant weights(DType::float64, shape);
  for (std::int64_t filter = 0; filter < shape[1]; ++filter) {
    const std::int64_t peak = edges[filter + 1];
    for (std::int64_t bin = edges[filter]; bin <= edges[filter + 2]; ++bin) {
      const std::int64_t foot = edges[bin < peak ? filter : filter + 2];
      weights.writable<double>()[bin * shape[1] + filter] =
          bin == peak
              ? 1
              : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
    }
  }
  Builder& b = node.builder;
  node.set_output(
      b.cast(b.constant(std::move(weights)), type_from_onnx(node.integer("output_datatype"))));
}

// Opset 29 made its two coefficients attributes, whose defaults are not the earlier constants.
void hamming_window(OnnxNode& node) {
  if (node.opset() < 29) return by_standard_body(node);
  Builder& b = node.builder;
  const Shape sizes = node.sizes_input(0);
  if (sizes.size() != 1) refuse("size has to be one number");
  b.require_at_most(0, sizes[0], "size must not be negative");
  Value* period = b.cast(b.sizes({sizes[0] - (node.flag("periodic") ? 0 : 1)}, {}), DType::float32);
  Value* angles =
      b.multiply(b.iota(DType::float32, sizes[0]), b.divide(2 * std::numbers::pi, period));
  Value* window = b.subtract(node.real("alpha", 0.54F),
                             b.multiply(b.map(Fn::cos, {angles}), node.real("beta", 0.46F)));
  node.set_output(b.cast(window, type_from_onnx(node.integer("output_datatype"))));
}

const Family family("Signal processing",
                    {
                        {"BlackmanWindow", by_standard_body},
                        {"DFT", dft, "any length; a large prime factor is slow"},
                        {"HammingWindow", hamming_window},
                        {"HannWindow", by_standard_body},
                        {"MelWeightMatrix", mel_weight_matrix, "all inputs are constant"},
                        {"STFT", stft},
                    });

}  // namespace
}  // namespace etch::importer
