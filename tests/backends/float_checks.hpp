// The back end's floats against the portable ones.
#pragma once

#include "checks.hpp"

namespace checks {

template <class Source>
void check_floats(const char* name, const Source& source) {
  static etch::tensor_for<Source> wanted;
  assign_tightly<oracle>(wanted, source, fenced::side::end);
  auto got = fenced_copy<etch::row_major_order>(0, fenced::side::end, wanted + 1);
  assign_tightly<tested>(got, source, fenced::side::end);
  bool close = true;
  for (index_t at = 0; at < wanted.size(); ++at) {
    const float a = got.data()[at];
    const float b = wanted.data()[at];
    // Fused multiply-adds and the order of sums differ between back ends.
    close = close && (a == b || etch::simd::abs(a - b) <= 1e-5F * (1 + etch::simd::abs(b)) ||
                      (etch::simd::is_nan(a) && etch::simd::is_nan(b)));
  }
  report(name, "agrees with portable", close);
}

template <index_t... Extents>
auto random_floats(std::size_t area) {
  etch::view<float, Extents...> values(
      fenced::buffer<float, (Extents * ...)>(area, fenced::side::end));
  for (float& value : values) value = static_cast<float>(random_byte()) / 50;
  return values;
}

// A conversion beside a power of two tempts a compiler to use a fixed-point instruction.
ETCH_NOINLINE inline void from_fixed_point(etch::tensor<float, 16>& to,
                                           const etch::tensor<int32_t, 16>& from) {
  to = etch::cast<float>(from - 16) * 0x1p-16F;
}
ETCH_NOINLINE inline void widen(etch::tensor<float, 16>& to,
                                const etch::tensor<etch::float16, 16>& from) {
  to = etch::cast<float>(from);
}

// Whole vectors and a part of one, of values from all over the type's range.
template <class T>
void check_dequantise() {
  static etch::tensor<T, 67> stored;
  static etch::tensor<float, 67> got;
  for (T& each : stored) each = static_cast<T>(random_bits() >> 8U);
  stored(1) = std::numeric_limits<T>::min();
  stored(2) = std::numeric_limits<T>::max();
  etch::assign<tested>(got, etch::quantised::dequantise(stored, {1.0F, 0}));
  bool holds = true;
  for (index_t at = 0; at < got.size(); ++at)
    holds = holds && got(at) == static_cast<float>(stored(at));
  report(etch::dtype_name<T>(), "widens to float exactly", holds);
}

inline void check_conversions() {
  check_dequantise<std::int8_t>();
  check_dequantise<std::uint8_t>();
  check_dequantise<std::int16_t>();
  check_dequantise<std::uint16_t>();
  static etch::tensor<int32_t, 16> fixed;
  static etch::tensor<etch::float16, 16> denormals;
  static etch::tensor<float, 16> got;
  for (int32_t& each : fixed) each = 3 * 65536 + 16;
  from_fixed_point(got, fixed);
  report("a cast times a power of two", "is exact", got(0) == 3 && got(15) == 3);
  for (etch::float16& each : denormals) each = etch::float16::from_bits(3);
  widen(got, denormals);
  report("a denormal half", "widens exactly", got(0) == 0x3p-24F && got(15) == 0x3p-24F);
}

// Halves that travel in vectors have the bits of those that do not.
inline void check_halves() {
  using etch::float16;
  constexpr index_t count = 1003;
  static etch::tensor<float16, count> x;
  static etch::tensor<float16, count> got;
  static etch::tensor<float16, count> wanted;
  bool same = true;
  for (index_t first = 0; first < 65536; first += count) {
    for (index_t at = 0; at < count; ++at)
      x(at) = float16::from_bits(static_cast<std::uint16_t>(first + at));
    const auto source =
        etch::where(x < 2, x * x, etch::cast<float16>(etch::cast<float>(x) * 0.7F)) + x;
    etch::assign<tested>(got, source);
    etch::assign<oracle>(wanted, source);
    for (index_t at = 0; at < count; ++at) {
      same = same && (got(at).bits == wanted(at).bits ||
                      ((got(at).bits & 0x7FFF) > 0x7C00 && (wanted(at).bits & 0x7FFF) > 0x7C00));
    }
  }
  report("arithmetic on every half", "equals portable", same);
}

// The planar product against the plain one, into both layouts.
template <index_t Filters, index_t Groups, class... Options, class Image>
void check_planar(const char* name, const Image& x) {
  constexpr index_t channels = etch::shape_of<Image>::extents[1] / Groups;
  const auto loose = random_floats<Filters, channels, 3, 4>(2);
  float* const values = fenced::buffer<float, Filters * channels * 12>(3, fenced::side::end);
  constexpr etch::dims sizes{4, {Filters, channels, 3, 4}};
  etch::kernels::pack_filters(values, loose.data(), sizes, etch::rules::dense_layout(sizes).strides,
                              Groups, etch::planar_panel);
  const etch::packed<float, etch::planar_panel, Filters, channels, 3, 4> weights{values};
  const auto plain = etch::conv<etch::groups<Groups>, Options...>(x, loose);
  static etch::tensor_for<decltype(plain)> wanted;
  assign_tightly<oracle>(wanted, plain, fenced::side::end);
  const auto check = [&](auto got) {
    assign_tightly<tested>(got, etch::conv<etch::groups<Groups>, Options...>(x, weights),
                           fenced::side::end);
    report(name, "planar agrees with plain",
           etch::eval(etch::sum(etch::abs(got - wanted))).data()[0] <
               1e-5F * static_cast<float>(wanted.size()));
  };
  check(fenced_copy<etch::row_major_order>(0, fenced::side::end, wanted + 1));
  check(fenced_copy<etch::channels_last_order>(0, fenced::side::end, wanted + 1));
}

inline void check_floats() {
  check_conversions();
  if constexpr (tested::has_caches) {
    check_halves();
    const auto image = random_floats<2, 6, 5, 37>(1);
    check_planar<9, 3, etch::pads<1, 2, 0, 3>, etch::strides<3, 2>>("strided groups", image);
    check_planar<6, 6, etch::pads<2, 0, 2, 1>, etch::dilations<2, 3>>("dilated depthwise", image);
  }
  const auto x = random_floats<3, 13>(1);
  const auto y = random_floats<3, 13>(2);
  check_floats("softmax", etch::softmax(x));
  check_floats("convolution", etch::relu(etch::conv<etch::pads<1, 1>>(etch::reshape<1, 3, 13>(x),
                                                                      random_floats<11, 3, 3>(3))));
  x(0, 1) = etch::simd::not_a_number();
  x(1, 2) = etch::simd::positive_infinity();
  x(2, 3) = -0.0F;
  check_floats("elementary functions", etch::log(x) + etch::sigmoid(y) * etch::exp(-x));
  check_floats("rounding and roots", etch::round(x * 25) / etch::sqrt(etch::abs(y)));
  check_floats("conditions", etch::where((x < y && !(x <= -1)) || x != x, etch::relu(x), y));
  check_floats("NaN compares false", etch::where(x < y || x <= y || x >= y, y, -y));

  bool same_roots = true;
  for (std::uint32_t bits = 0; bits <= 0x7F800000U; bits += 0x7F800000U / 4096 - bits % 7 + 3) {
    const auto square = etch::bit_cast<float>(bits);
    same_roots = same_roots && etch::simd::sqrt_by_digits(square) == etch::simd::sqrt(square);
  }
  report("the root by digits", "equals the core's", same_roots);

  // Results that IEEE 754 fixes, from whatever routines stand in for instructions on this core.
  volatile float two = 2;
  volatile double third = 1.0 / 3;
  volatile std::int64_t large = -1000000000007;
  report("scalar routines", "are exact",
         etch::simd::sqrt<float>(two) == 0x1.6a09e6p0F && third * 0.7 == 1.0 / 3 * 0.7 &&
             0.7 / third == 0.7 / (1.0 / 3) && third * 1e-310 == 1.0 / 3 * 1e-310 &&
             5000000000036 / large == -5 && 5000000000036 % large == 1);
}

}  // namespace checks
