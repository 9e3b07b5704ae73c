// int8 Add, Mul, pooling, tables and Softmax, and the back end's floats.
#pragma once

#include "checks.hpp"

namespace checks {

namespace quantised = etch::quantised;

inline double real(int8_t stored, quantised::scaling by) {
  return static_cast<double>(stored - by.zero) * by.scale;
}

// `layer(a, b)` in Order against the portable result, and that against `exact(a, b)` in steps.
template <class Order, class A, class B, class Layer, class Exact>
void check_binary(const char* name, Layer layer, Exact exact, quantised::range limits = {}) {
  static A a;
  static B b;
  randomise(a);
  randomise(b);
  static etch::tensor_for<decltype(layer(a, b))> wanted, stretched_a, stretched_b;
  etch::assign<oracle>(wanted, layer(a, b));
  etch::assign<oracle>(stretched_a, a);
  etch::assign<oracle>(stretched_b, b);
  bool rounded = true;
  for (index_t at = 0; at < wanted.size(); ++at) {
    const double steps = exact(stretched_a.data()[at], stretched_b.data()[at]);
    rounded = rounded && is_rounded(wanted.data()[at], steps, limits);
  }
  report(name, "portable follows the definition", rounded);
  for (const fenced::side against : both_sides) {
    const auto source = layer(fenced_copy<Order>(1, against, a), fenced_copy<Order>(2, against, b));
    report(name, "equals portable", gives<tested, Order>(source, wanted, against));
  }
}

template <class Order, class A, class B>
void check_arithmetic(const char* name, quantised::scaling out, quantised::range limits = {}) {
  static constexpr quantised::scaling left{0.047F, -11};
  static constexpr quantised::scaling right{0.0213F, 127};
  const quantised::addition sum = quantised::addition_for(left, right, out, limits);
  check_binary<Order, A, B>(
      name, [&](const auto& a, const auto& b) { return quantised::add(a, b, sum); },
      [&](int8_t a, int8_t b) { return (real(a, left) + real(b, right)) / out.scale + out.zero; },
      limits);
  const quantised::multiplication product = quantised::multiplication_for(left, right, out, limits);
  check_binary<Order, A, B>(
      name, [&](const auto& a, const auto& b) { return quantised::multiply(a, b, product); },
      [&](int8_t a, int8_t b) { return real(a, left) * real(b, right) / out.scale + out.zero; },
      limits);
}

inline void check_ties() {
  const etch::tensor<int8_t, 6> odd{-5, -3, -1, 1, 3, 5};
  const etch::tensor<int8_t, 6> even{-1, -1, 1, 1, 3, 3};
  report("halves", "go to even before the zero point is added",
         gives<tested, etch::row_major_order>(quantised::requantise(odd, {1, 0}, {2, 1}), even,
                                              fenced::side::end));
  const etch::tensor<int8_t, 1, 2, 6> sixes{{{1, 1, 1, 0, 0, 0}, {2, 2, 2, 1, 1, 1}}};
  const etch::tensor<int8_t, 1, 2, 1> means{0, 2};
  const auto pooled = quantised::average_pool<etch::window<6>>(
      sixes, quantised::averaging_for({0.3F, 0}, {0.3F, 0}));
  report("halves", "of an average go to even",
         gives<tested, etch::row_major_order>(pooled, means, fenced::side::end));
}

inline void check_bounded_extents() {
  etch::tensor<int8_t, 2, etch::upto(9)> rows{{1, 2, 3}, {4, 5, 6}};
  const etch::tensor<int8_t, 2, 1> offsets{{10}, {-20}};
  constexpr quantised::addition plain_sum = quantised::addition_for({}, {}, {});
  rows = quantised::add(rows, offsets, plain_sum);
  report("bounded extents", "add over the operand",
         rows.extent(1) == 3 && rows(0, 2) == 13 && rows(1, 0) == -16 && rows(1, 2) == -14);
}

// `layer` on bytes against `in_floats` on their real values.
template <class Order, class Input, class Layer, class InFloats>
void check_unary(const char* name, quantised::scaling in, quantised::scaling out, Layer layer,
                 InFloats in_floats) {
  static Input x;
  randomise(x);
  static etch::tensor_for<decltype(layer(x))> wanted;
  static etch::tensor_for<decltype(etch::cast<float>(x))> reals;
  static etch::tensor_for<decltype(in_floats(reals))> exact;
  etch::assign<oracle>(wanted, layer(x));
  etch::assign<oracle>(reals, quantised::dequantise(x, in));
  assign_tightly<oracle>(exact, in_floats(reals), fenced::side::end);
  bool rounded = true;
  for (index_t at = 0; at < wanted.size(); ++at) {
    rounded = rounded && is_rounded(wanted.data()[at], exact.data()[at] / out.scale + out.zero,
                                    quantised::range_of<etch::dtype_of<Input>>);
  }
  report(name, "portable follows the float operator", rounded);
  for (const fenced::side against : both_sides) {
    report(name, "equals portable",
           gives<tested, Order>(layer(fenced_copy<Order>(1, against, x)), wanted, against));
  }
}

template <class Order, class Input, class... Options>
void check_pools(const char* name) {
  static constexpr quantised::scaling in{0.05F, -20};
  static constexpr quantised::scaling out{0.02F, 7};
  constexpr auto mean = quantised::averaging_for<etch::dtype_of<Input>>(in, out);
  check_unary<Order, Input>(
      name, in, out, [&](const auto& x) { return quantised::average_pool<Options...>(x, mean); },
      [](const auto& x) { return etch::average_pool<Options...>(x); });
  check_unary<Order, Input>(
      name, in, in, [](const auto& x) { return quantised::max_pool<Options...>(x); },
      [](const auto& x) { return etch::max_pool<Options...>(x); });
}

inline void check_tables() {
  static constexpr quantised::scaling in{0.06F, 14};
  static constexpr quantised::scaling out{1.0F / 256, -128};
  const auto powers = quantised::softmax_for(in, out);
  check_unary<etch::row_major_order, etch::tensor<int8_t, 3, 12, 2>>(
      "softmax", in, out, [&](const auto& x) { return quantised::softmax<1>(x, powers.data()); },
      [](const auto& x) { return etch::softmax<1>(x); });
  const auto table = quantised::table_for(in, out, [](float x) { return etch::simd::sigmoid(x); });
  check_unary<etch::row_major_order, etch::tensor<int8_t, 300>>(
      "lookup", in, out, [&](const auto& x) { return quantised::lookup(x, table.data()); },
      [](const auto& x) { return etch::sigmoid(x); });
}

inline void check_elementwise() {
  using planar = etch::row_major_order;
  using interleaved = etch::channels_last_order;
  using image = etch::tensor<int8_t, 1, 5, 1, 139>;
  using per_channel = etch::tensor<int8_t, 1, 5, 1, 1>;
  check_arithmetic<planar, image, image>("equal shapes", {0.09F, 5});
  check_arithmetic<planar, image, per_channel>("stretched along rows", {0.09F, -128}, {-100, 60});
  check_arithmetic<interleaved, per_channel, image>("stretched across rows", {0.0017F, 3});
  check_ties();
  check_bounded_extents();
  check_pools<interleaved, etch::tensor<int8_t, 2, 67, 4, 6>, etch::window<3, 3>,
              etch::strides<2, 2>, etch::pads<1, 1, 0, 1>, etch::ceil_mode,
              etch::count_include_pad>("padded pool");
  check_pools<planar, etch::tensor<int8_t, 1, 3, 40>, etch::window<7>, etch::dilations<2>,
              etch::pads<3, 2>>("dilated pool, planar");
  check_pools<interleaved, etch::tensor<int8_t, 1, 16, 4, 4>, etch::window<2, 2>,
              etch::strides<2, 2>>("pool of whole vectors");
  check_pools<planar, etch::tensor<int8_t, 1, 2, 2, 211>, etch::window<2, 210>>(
      "long pool, planar");
  check_pools<interleaved, etch::tensor<int8_t, 1, 3, 3, 61>, etch::window<2, 3>,
              etch::pads<1, 1, 0, 2>>("pool of joined pixels");
  check_pools<interleaved, etch::tensor<int8_t, 1, 2, 301>, etch::window<3>, etch::strides<2>,
              etch::pads<1, 1>>("strided pool of joined pixels");
  check_pools<interleaved, etch::tensor<std::int16_t, 1, 37, 4, 5>, etch::window<3, 3>,
              etch::strides<2, 2>, etch::pads<1, 1, 0, 1>, etch::ceil_mode>("padded pool of int16");
  check_pools<interleaved, etch::tensor<std::int16_t, 1, 1, 2, 90>, etch::window<2, 2>,
              etch::strides<1, 2>>("joined pixels of int16");
  check_pools<planar, etch::tensor<std::int16_t, 1, 3, 70>, etch::window<69>>("long pool of int16");
  check_tables();
}

}  // namespace checks
