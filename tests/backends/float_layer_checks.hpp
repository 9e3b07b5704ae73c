// Float layers against plain loops. The portable back end is no oracle here, since it shares the
// tiles, and on some cores their assembly.
#pragma once

#include "checks.hpp"

namespace checks {

template <index_t... Extents>
auto random_reals(std::size_t area, fenced::side against = fenced::side::end) {
  etch::view<float, Extents...> values(fenced::buffer<float, (Extents * ...)>(area, against));
  for (float& value : values) value = static_cast<float>(random_byte()) / 128;
  return values;
}

inline bool is_near(float got, float wanted) {
  return etch::simd::abs(got - wanted) <= 2e-5F * (1 + etch::simd::abs(wanted));
}

// The width of this back end's panels, as the importer would pack them.
inline constexpr int panel = std::is_same_v<tested::floats, float>                           ? 4
                             : etch::simd::lanes<tested::floats> == 4 && !tested::has_caches ? 8
                                                                                             : 16;

// The window's options are those of both axes, but that the padding above is Before and that below
// After.
template <class Order, index_t Channels, index_t Filters, index_t Groups, index_t Height,
          index_t Width, index_t High, index_t Wide, index_t Stride, index_t Dilation,
          index_t Before, index_t After>
ETCH_NOINLINE void check_convolution(const char* name) {
  constexpr index_t own = Channels / Groups;
  constexpr etch::dims sizes{4, {Filters, own, High, Wide}};
  const auto loose = random_reals<Filters, own, High, Wide>(2);
  float* const values =
      fenced::buffer<float, etch::kernels::matrices_of(sizes, Groups).packed_size(panel)>(
          3, fenced::side::end);
  etch::kernels::pack_filters(values, loose.data(), sizes, etch::rules::dense_layout(sizes).strides,
                              Groups, panel);
  const etch::packed<float, panel, Filters, own, High, Wide> weights{values};
  static etch::tensor<float, 1, Filters, 1, 1> bias;
  for (float& each : bias) each = static_cast<float>(random_byte()) / 128;
  bool holds = true;
  for (const fenced::side against : both_sides) {
    const etch::basic_view<float, etch::shape<1, Channels, Height, Width>, Order> x(
        random_reals<Channels * Height * Width>(1, against).data());
    const auto layer = etch::relu(
        etch::conv<etch::groups<Groups>, etch::pads<Before, Before, After, After>,
                   etch::strides<Stride, Stride>, etch::dilations<Dilation, Dilation>>(x, weights) +
        bias);
    using result = etch::shape_of<decltype(layer)>;
    const etch::basic_view<float, result, Order> got(
        random_reals<result::capacity>(0, against).data());
    assign_tightly<tested>(got, layer, against);
    for (index_t at = 0; at < result::capacity; ++at) {
      const index_t filter = at % Filters;
      const index_t column = at / Filters % result::extents[3];
      const index_t row = at / Filters / result::extents[3];
      float sum = bias.data()[filter];
      for (index_t k = 0; k < own * High * Wide; ++k) {
        const index_t down = row * Stride - Before + k / Wide % High * Dilation;
        const index_t across = column * Stride - Before + k % Wide * Dilation;
        if (down < 0 || down >= Height || across < 0 || across >= Width) continue;
        sum += loose.data()[filter * own * High * Wide + k] *
               x(0, filter / (Filters / Groups) * own + k / (High * Wide), down, across);
      }
      holds = holds && is_near(got(0, filter, row, column), sum < 0 ? 0 : sum);
    }
  }
  report(name, "equals plain loops", holds);
}

// Each line of output comes from a ring of three rows, so its window wraps at each row in turn.
ETCH_NOINLINE inline void check_depthwise_ring() {
  constexpr index_t channels = 4, height = 6, width = 5;
  using same = etch::pads<1, 1, 1, 1>;
  const etch::channels_last<float, 1, channels, height, width> x(
      random_reals<channels * height * width>(1).data());
  const etch::channels_last<float, 1, channels, 3, width> ring(
      random_reals<channels * 3 * width>(3).data());
  const auto filters = random_reals<channels, 1, 3, 3>(2);
  const auto line = random_reals<1, channels, 1, width>(0);
  bool holds = true;
  for (index_t y = 0, taken = 0; y < height; ++y) {
    for (; taken < etch::min_of(y + 2, height); ++taken) {
      for (index_t at = 0; at < channels * width; ++at)
        ring(0, at / width, taken % 3, at % width) = x(0, at / width, taken, at % width);
    }
    assign_tightly<tested>(
        line, etch::conv<etch::groups<channels>, same>(etch::rows<1>(ring, y, height), filters),
        fenced::side::end);
    for (index_t at = 0; at < channels * width; ++at) {
      float sum = 0;
      for (index_t tap = 0; tap < 9; ++tap) {
        const index_t down = y - 1 + tap / 3;
        const index_t across = at % width - 1 + tap % 3;
        if (down < 0 || down >= height || across < 0 || across >= width) continue;
        sum += filters.data()[at / width * 9 + tap] * x(0, at / width, down, across);
      }
      holds = holds && is_near(line.data()[at], sum);
    }
  }
  report("depthwise from a ring of rows", "equals plain loops", holds);
}

template <class Left, class Right, class Weights>
ETCH_NOINLINE void check_product(const char* name, const Left& left, const Right& right,
                                 const Weights& weights) {
  constexpr index_t rows = etch::shape_of<Left>::extents[0];
  constexpr index_t columns = etch::shape_of<Right>::extents[1];
  const auto got = random_reals<rows, columns>(0);
  assign_tightly<tested>(got, etch::matmul(left, weights) + 1, fenced::side::end);
  static etch::tensor_for<Left> plain;
  etch::assign<oracle>(plain, left);
  bool holds = true;
  for (index_t at = 0; at < rows * columns; ++at) {
    float sum = 1;
    for (index_t k = 0; k < right.extent(0); ++k)
      sum += plain(at / columns, k) * right(k, at % columns);
    holds = holds && is_near(got.data()[at], sum);
  }
  report(name, "equals plain loops", holds);
}

// The left operand lies row by row, and then column by column.
template <index_t Rows, index_t Depth, index_t Columns>
void check_products(const char* name) {
  const auto right = random_reals<Depth, Columns>(2);
  float* const values = fenced::buffer<float, etch::kernels::packed_count(Depth, Columns, panel)>(
      3, fenced::side::end);
  etch::kernels::pack(values, Depth, Columns, panel,
                      [&](index_t k, index_t column) { return right(k, column); });
  const etch::packed<float, panel, Depth, Columns> weights{values};
  const auto left = random_reals<Rows, Depth>(1);
  check_product(name, left, right, weights);
  check_product(name, left, right, right);
  if constexpr (Rows > 1) {
    check_product(name, etch::transpose<1, 0>(etch::view<float, Depth, Rows>(left.data())), right,
                  weights);
  }
}

// The bound is a whole number of vectors, and the depth is not.
inline void check_bounded_dots() {
  const auto matrix = random_reals<5, 13>(1);
  const auto x = random_reals<13>(2);
  bool holds = true;
  etch::kernels::row_dots<tested, true, 5, 16>(
      etch::kernels::strided_rows<float>{matrix.data(), 1, 13}, 5, {x.data(), 1}, index_t{13},
      [&](index_t row, float got) {
        float sum = 0;
        for (index_t k = 0; k < 13; ++k) sum += matrix(row, k) * x(k);
        holds = holds && is_near(got, sum);
      });
  report("dot products of a bounded depth", "equal plain loops", holds);
}

// Means along and across rows, a norm, and a product with a factor for each row.
template <index_t Rows, index_t Columns>
ETCH_NOINLINE void check_lines() {
  const auto x = random_reals<Rows, Columns>(1);
  static etch::tensor<float, Rows, 1> means;
  static etch::tensor<float, 1, Columns> peaks;
  const auto normal = random_reals<Rows, Columns>(0);
  const auto scaled = random_reals<Rows, Columns>(2);
  etch::assign<tested>(means, etch::mean<1>(x));
  etch::assign<tested>(peaks, etch::reduce_max<0>(x));
  etch::assign<tested>(normal, etch::layer_norm<1>(x));
  etch::assign<tested>(scaled, x * means);
  bool holds = true;
  for (index_t row = 0; row < Rows; ++row) {
    float mean = 0;
    float variance = 1e-5F;
    for (index_t at = 0; at < Columns; ++at) mean += x(row, at) / Columns;
    for (index_t at = 0; at < Columns; ++at)
      variance += (x(row, at) - mean) * (x(row, at) - mean) / Columns;
    for (index_t at = 0; at < Columns; ++at) {
      float peak = x(0, at);
      for (index_t other = 1; other < Rows; ++other)
        peak = x(other, at) > peak ? x(other, at) : peak;
      holds = holds && is_near(means(row, 0), mean) && peaks(0, at) == peak &&
              is_near(normal(row, at), (x(row, at) - mean) / etch::simd::sqrt(variance)) &&
              is_near(scaled(row, at), x(row, at) * mean);
    }
  }
  report("reductions and rows", "equal plain loops", holds);
}

// A vector may divide by a reciprocal, and skip clamps where all of its lanes are moderate.
template <class Function>
ETCH_NOINLINE void check_activation(const char* name) {
  using V = etch::simd::row_vector_of<tested, float>;
  constexpr int lanes = etch::simd::lanes<V>;
  const float infinity = etch::simd::positive_infinity();
  const float extremes[] = {
      0, -0.0F, 9.5F, -9.5F, 40, 100, -100, 3e38F, infinity, -infinity, etch::simd::not_a_number()};
  bool holds = true;
  for (int step = -3000; step < 3000; ++step) {
    float x[lanes];
    for (int lane = 0; lane < lanes; ++lane)
      x[lane] = static_cast<float>(step * lanes + lane) * (step % 2 == 0 ? 0.0033F : 0.02F) / lanes;
    const int odd_one = step % 5 == 0 ? (step + 3000) / 5 % lanes : -1;
    if (odd_one >= 0) x[odd_one] = extremes[(step + 3000) % 11];
    float got[lanes];
    etch::simd::store(got, Function::apply(etch::simd::load<V>(x)));
    for (int lane = 0; lane < lanes; ++lane) {
      const float wanted = Function::apply(x[lane]);
      const float allowed =
          lane == odd_one && (wanted == 0 || etch::simd::abs(wanted) == 1) ? 0 : 6e-7F;
      holds = holds && (got[lane] == wanted ||
                        etch::simd::abs(got[lane] - wanted) <= allowed * etch::simd::abs(wanted) ||
                        (etch::simd::is_nan(got[lane]) && etch::simd::is_nan(wanted)));
    }
  }
  report(name, "in vectors is within 6e-7 of the scalar form, and saturates exactly", holds);
}

// One step of a GRU whose reset gate comes after its weights.
template <index_t Units, index_t Panel>
ETCH_NOINLINE void check_gru() {
  constexpr index_t padded = etch::round_up(Units, Panel);
  const auto weights = random_reals<1, padded / Panel, Units, 3, Panel>(1);
  const auto projected = random_reals<1, 1, 1, 3, padded>(2);
  const auto before = random_reals<1, 1, padded>(3);
  const auto bias = random_reals<1, padded>(4);
  const auto outputs = random_reals<1, 1, 1, padded>(0);
  static etch::tensor<float, 1, 1, padded> last;
  bool holds =
      etch::gru<tested, etch::direction::forward, true>(
          outputs, last, projected, weights, etch::absent{}, before, bias) == etch::status::ok;
  for (index_t unit = 0; unit < Units; ++unit) {
    float sums[3] = {};
    for (index_t at = 0; at < 3 * Units; ++at)
      sums[at % 3] += before(0, 0, at / 3) * weights(0, unit / Panel, at / 3, at % 3, unit % Panel);
    const auto gate = [&](int which) {
      return etch::simd::sigmoid(sums[which] + projected(0, 0, 0, which, unit));
    };
    const float candidate =
        etch::simd::tanh(projected(0, 0, 0, 2, unit) + gate(1) * (sums[2] + bias(0, unit)));
    holds = holds &&
            is_near(last(0, 0, unit), (1 - gate(0)) * candidate + gate(0) * before(0, 0, unit));
  }
  report("a GRU", "equals plain loops", holds);
}

inline void check_float_layers() {
  using last = etch::channels_last_order;
  using planar = etch::row_major_order;
  check_convolution<last, 7, 19, 1, 3, 5, 1, 1, 1, 1, 0, 0>("pointwise");
  check_convolution<planar, 6, 16, 2, 5, 6, 3, 3, 1, 2, 2, 1>("dilated groups");
  check_convolution<last, 7, 1, 1, 4, 11, 3, 3, 1, 1, 1, 1>("one filter");
  check_convolution<planar, 10, 4, 2, 5, 13, 2, 3, 2, 1, 0, 1>("two filters in a group");
  check_convolution<last, 2, 3, 1, 3, 9, 1, 3, 1, 1, 0, 0>("three filters");
  check_convolution<last, 3, 6, 1, 3, 9, 1, 3, 1, 1, 0, 0>("six filters");
  check_convolution<last, 36, 36, 36, 4, 19, 3, 3, 1, 1, 1, 1>("depthwise");
  check_convolution<last, 5, 5, 5, 6, 22, 3, 5, 2, 1, 1, 2>("depthwise with a stride");
  check_convolution<planar, 6, 6, 6, 4, 29, 2, 3, 1, 3, 4, 2>("depthwise with a dilation");
  check_convolution<last, 8, 8, 8, 1, 13, 1, 9, 1, 1, 3, 4>("depthwise with a long window");
  check_depthwise_ring();
  check_products<1, 41, 27>("a row by a matrix");
  check_products<7, 35, 22>("a matrix by a matrix");
  check_bounded_dots();
  check_lines<5, 52>();
  check_lines<12, 37>();
  check_activation<etch::fn::sigmoid>("sigmoid");
  check_activation<etch::fn::tanh>("tanh");
  check_activation<etch::fn::silu>("silu");
  check_gru<3, 4>();
  check_gru<21, 8>();
}

}  // namespace checks
