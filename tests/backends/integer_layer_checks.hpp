// The integer layers other than convolutions, bit for bit against their definitions in 64-bit
// scalars. The sizes reach each way in which a back end takes a row.
#pragma once

#include "checks.hpp"

namespace checks::integer_layers {

namespace quantised = etch::quantised;
using std::int16_t;
using std::int64_t;

inline int64_t high(int64_t a, int64_t b) { return (a * b + (int64_t{1} << 31)) >> 32; }
inline int64_t held(int64_t value, quantised::range limits = {}) { return limits.clamp(value); }
template <class T = int8_t>
int64_t rounded(int64_t steps, quantised::rounding by) {
  return held(etch::kernels::int8::shift_to_even(steps, by.bits) + by.zero, quantised::range_of<T>);
}

// Random elements that end at a fence.
template <class T, index_t... Extents>
auto random(std::size_t area) {
  constexpr index_t count = (Extents * ...);
  T* const elements = fenced::buffer<T, count>(area, fenced::side::end);
  for (index_t at = 0; at < count; ++at)
    elements[at] = static_cast<T>(sizeof(T) == 1 ? random_byte() : static_cast<int>(random_bits()));
  return etch::view<T, Extents...>(elements);
}

template <class View, class Wanted>
void expect(const char* name, const char* claim, const View& got, Wanted wanted) {
  bool holds = true;
  for (index_t at = 0; at < got.size(); ++at) holds = holds && got.data()[at] == wanted(at);
  report(name, claim, holds);
}

// Rows of Length in rows of Pitch, whose other elements have to stay as they are.
template <index_t Length, index_t Pitch, class T = int8_t, index_t Rows = 71>
ETCH_NOINLINE void check_short_rows(const char* name) {
  const auto x = random<int8_t, Rows, Length>(1);
  const auto tables = random<T, Length, 256>(2);
  const auto y = random<T, Rows, Pitch>(0);
  const auto part = etch::slice<1, Pitch - Length, Pitch>(y);
  static T before[Rows * Pitch];
  for (index_t at = 0; at < y.size(); ++at) before[at] = y.data()[at];
  const auto gives = [&](const char* claim, const auto& source, auto wanted) {
    etch::assign<tested>(part, source);
    expect(name, claim, y, [&](index_t at) -> int64_t {
      const index_t column = at % Pitch - (Pitch - Length);
      return column < 0 ? before[at] : wanted(at / Pitch, column);
    });
  };
  gives("one table", quantised::lookup(x, tables.data()),
        [&](index_t row, index_t column) { return tables(0, x(row, column) + 128); });
  gives("a table for each channel", quantised::lookup_each(x, tables),
        [&](index_t row, index_t column) { return tables(column, x(row, column) + 128); });
  const etch::view<int8_t, Length, Rows> planes(x.data());
  gives("tables of planes", quantised::lookup_each(etch::transpose<1, 0>(planes), tables),
        [&](index_t row, index_t column) { return tables(column, planes(column, row) + 128); });
  const auto other = random<T, Rows, Length>(3);
  gives("copy", other, [&](index_t row, index_t column) { return other(row, column); });
  const etch::view<T, Length, Rows> other_planes(other.data());
  gives("copy of planes", etch::transpose<1, 0>(other_planes),
        [&](index_t row, index_t column) { return other_planes(column, row); });
  if constexpr (sizeof(T) == 1) {
    const auto by_channel = random<int8_t, 1, Length>(2);
    const auto by_pixel = random<int8_t, Rows, 1>(3);
    const auto arithmetic = [&](const auto& terms, int8_t a, int8_t b) {
      using W = etch::simd::int32_array<1>;
      return etch::kernels::int8::requantise(terms.sums(W::splat(a), W::splat(b)).lane[0],
                                             terms.multiplier, terms.stage);
    };
    // The later scales give many halves, and then a factor above 1.
    for (const float scale : {0.37F, 0.5F, 1.0F / 128}) {
      const auto product = quantised::multiplication_for({0.125F, 3}, {0.0625F, -9}, {scale, 1});
      gives("Mul by channel", quantised::multiply(x, by_channel, product),
            [&](index_t row, index_t column) {
              return arithmetic(product, x(row, column), by_channel(0, column));
            });
      const auto sum = quantised::addition_for({0.125F, 3}, {0.25F, -9}, {scale, 1});
      gives("Add by pixel", quantised::add(x, by_pixel, sum), [&](index_t row, index_t column) {
        return arithmetic(sum, x(row, column), by_pixel(row, 0));
      });
    }
  }
}

// Output `at` of an axis lies between Taps inputs, with weights that are eighths and give halves.
template <index_t Outputs, index_t Taps>
struct axis_taps {
  etch::tensor<int32_t, Outputs, Taps> positions, weights;

  template <class Convert>
  axis_taps(index_t inputs, Convert convert) {
    for (index_t at = 0; at < Outputs * Taps; ++at) {
      const index_t position = at / Taps * inputs / Outputs + at % Taps - (Taps - 1) / 2;
      positions.data()[at] = static_cast<int32_t>((position + inputs) % inputs);
      weights.data()[at] = convert((static_cast<int>(random_bits() % 8) - 1) * 0.25 / Taps);
    }
  }
};

template <index_t Width, index_t Outputs, index_t Channels, index_t Taps = 2, class T = int8_t>
ETCH_NOINLINE void check_resize(const char* name, float scale) {
  const auto terms = quantised::resizing_for<T>({0.5F, -7}, {scale, 3});
  const axis_taps<5, Taps> down(3, quantised::resizing::row_weight);
  const axis_taps<Outputs, Taps> across(Width, [&](double w) { return terms.column_weight(w); });
  const auto x = random<T, 1, 3, Width, Channels>(1);
  const auto y = random<T, 1, 5, Outputs, Channels>(0);
  constexpr index_t bytes = quantised::resize_scratch(Width, Channels);
  quantised::resize<tested>(
      y, x, down.positions, down.weights, across.positions, across.weights, terms,
      etch::scratch<bytes>{fenced::buffer<int8_t, bytes>(4, fenced::side::end)});
  expect(name, "resize", y, [&](index_t at) {
    const index_t row = at / Channels / Outputs;
    const index_t pixel = at / Channels % Outputs;
    int64_t sum = 0;
    for (index_t along = 0; along < Taps; ++along) {
      int64_t blended = 0;
      for (index_t tap = 0; tap < Taps; ++tap) {
        const int64_t value =
            x(0, down.positions(row, tap), across.positions(pixel, along), at % Channels);
        blended += high(value * terms.input.unit + terms.input.offset, down.weights(row, tap));
      }
      sum += high(blended, across.weights(pixel, along));
    }
    return rounded<T>(sum, terms.result);
  });
}

template <index_t Length>
ETCH_NOINLINE void check_softmax(const char* name) {
  const auto x = random<int8_t, 5, Length>(1);
  const auto y = random<int8_t, 5, Length>(0);
  for (index_t at = 0; at < Length; ++at) x(0, at) = -128;
  for (const float scale : {1.0F / 256, quantised::finest_softmax}) {
    const auto table = quantised::softmax_for({0.03F, 0}, {scale, -127});
    etch::assign<tested>(y, quantised::softmax(x, table.data()));
    const int32_t* const powers = table.data();
    int32_t peak = 0;
    int64_t share = 0;
    expect(name, "softmax", y, [&](index_t at) {
      if (at % Length == 0) {
        const int8_t* const row = x.data() + at;
        int64_t total = 0;
        peak = -128;
        for (index_t k = 0; k < Length; ++k) peak = row[k] > peak ? row[k] : peak;
        for (index_t k = 0; k < Length; ++k) total += powers[peak - row[k]];
        share = (int64_t{powers[256]} << 30) / total;
      }
      return rounded(high(powers[peak - x.data()[at]], share), {14, -127});
    });
  }
}

ETCH_NOINLINE inline void check_shares() {
  bool holds = true;
  for (std::uint32_t trial = 0; trial < 4000; ++trial) {
    const std::uint32_t steps = (random_bits() << 8U ^ random_bits()) >> (1 + trial % 8);
    const std::uint64_t power = std::uint64_t{1} << (30 + trial % 23);
    const std::uint64_t noise = (std::uint64_t{random_bits()} << 30U ^ random_bits()) % power;
    const std::uint64_t total = power + (trial % 3 == 0 ? noise : trial % 3 == 1 ? 0 : power - 1);
    holds = holds && etch::kernels::int8::share_of(steps, total) ==
                         static_cast<int32_t>((std::uint64_t{steps} << 30U) / total);
  }
  report("softmax", "divides exactly", holds);
}

template <index_t Length>
ETCH_NOINLINE void check_layer_norm(const char* name) {
  const auto terms =
      quantised::normalisation_for<int8_t>({0.1F, 0}, {0.03F, 5}, Length, 1e-5F, 2, 1);
  static etch::tensor<int32_t, Length> gains, offsets;
  static etch::tensor<int8_t, 3, Length> wanted;
  for (index_t at = 0; at < Length; ++at) {
    gains(at) = terms.gain(random_byte() / 64.0, {0.03F, 5});
    offsets(at) = terms.offset(random_byte() / 128.0, {0.03F, 5});
  }
  const auto x = random<int8_t, 3, Length>(1);
  quantised::layer_norm<oracle>(wanted, x, gains, offsets, terms);
  quantised::layer_norm<tested>(x, x, gains, offsets, terms);
  expect(name, "layer_norm equals portable", x, [&](index_t at) { return wanted.data()[at]; });
}

// With Turned, the right matrix lies column by column, as attention's keys do.
template <index_t Rows, index_t Depth, index_t Columns, bool Turned>
ETCH_NOINLINE void check_matmul(const char* name) {
  const auto terms = quantised::matrix_product_for({0.5F, -128}, {0.25F, 9}, {128, 4}, Depth);
  const auto a = random<int8_t, 2, Rows, Depth>(1);
  const auto b = random<int8_t, 1, (Turned ? Columns : Depth), (Turned ? Depth : Columns)>(2);
  const auto y = random<int8_t, 2, Rows, Columns>(0);
  constexpr index_t bytes = quantised::matmul_scratch<tested>(Depth, Columns);
  quantised::matmul<tested>(y, a, etch::transpose<0, (Turned ? 2 : 1), (Turned ? 1 : 2)>(b), terms,
                            etch::scratch<bytes>{random<int8_t, bytes>(4).data()});
  expect(name, "matmul", y, [&](index_t at) {
    int64_t sum = 0;
    for (index_t k = 0; k < Depth; ++k) {
      sum += (a.data()[at / Columns * Depth + k] - terms.left_zero) *
             ((Turned ? b(0, at % Columns, k) : b(0, k, at % Columns)) - terms.right_zero);
    }
    return rounded(high(sum * terms.unit, terms.multiplier), terms.result);
  });
}

// Every window that the vector form of the average takes, on sums that reach both ends.
template <class T>
ETCH_NOINLINE void check_averages() {
  namespace int8 = etch::kernels::int8;
  using W = tested::integers::vector;
  bool holds = true;
  for (int32_t count = 1; count <= int8::small_window<T>; ++count) {
    const float scale = count % 4 == 0   ? 0.3F
                        : count % 4 == 1 ? 0.0007F
                        : count % 4 == 2 ? 0.6F
                                         : 0.41F;
    const auto terms =
        quantised::averaging_for<T>({0.3F, 0}, {scale, -3}, {-120, std::numeric_limits<T>::max()});
    int32_t sums[32];
    int32_t got[32];
    for (int32_t at = 0; at < 32; ++at)
      sums[at] = random_byte() * (sizeof(T) == 1 ? 255 : 65535) * count / 128 / (1 + at % 3 * at);
    for (int32_t at = 0; at < 8; ++at) sums[at] = (2 * at - 7) * count / 2;
    for (int at = 0; at < 32; at += W::lanes)
      int8::averages(W::load(sums + at), int8::divider<T>{count}, terms).store(got + at);
    for (int at = 0; at < 32; ++at)
      holds = holds && got[at] == int8::average<int8::small_window<T>>(sums[at], count, terms);
  }
  report(etch::dtype_name<T>(), "averages in vectors have the bits of the division", holds);
}

template <class T, index_t Channels>
ETCH_NOINLINE void check_maxima() {
  const auto x = random<T, 1, 5, Channels>(1);
  const auto y = random<T, 1, 2, Channels>(0);
  etch::assign<tested>(
      etch::transpose<0, 2, 1>(y),
      etch::max_pool<etch::window<2>, etch::strides<3>>(etch::transpose<0, 2, 1>(x)));
  expect(etch::dtype_name<T>(), "max_pool", y, [&](index_t at) {
    const T* const first = &x(0, at / Channels * 3, at % Channels);
    return first[0] > first[Channels] ? first[0] : first[Channels];
  });
}

// Values at and beside halves, where the product with a reciprocal could round the other way.
template <class T>
ETCH_NOINLINE void check_quantise(float scale, int32_t zero) {
  static etch::tensor<float, 1003> reals;
  static etch::tensor<T, 1003> wanted;
  for (index_t at = 0; at < reals.size(); ++at) {
    const int32_t near = static_cast<int32_t>(random_bits() % (sizeof(T) == 1 ? 600 : 140000));
    const float half = (static_cast<float>(near) - (sizeof(T) == 1 ? 300.5F : 70000.5F)) * scale;
    const auto beside = static_cast<std::uint32_t>(at % 8 == 7 ? random_bits() >> 4U : at % 8 - 3);
    reals(at) = etch::bit_cast<float>(etch::bit_cast<std::uint32_t>(half) + beside);
  }
  reals(0) = etch::simd::not_a_number();
  reals(5) = etch::simd::positive_infinity();
  reals(10) = -3e38F;
  const auto got = random<T, 1003>(0);
  etch::assign<tested>(got, quantised::quantise<T>(reals, {scale, zero}));
  etch::assign<oracle>(wanted, quantised::quantise<T>(reals, scale, zero));
  expect(etch::dtype_name<T>(), "quantise equals the division", got,
         [&](index_t at) { return wanted(at); });
}

inline void check_all() {
  check_short_rows<3, 3>("3 channels");
  check_short_rows<8, 21>("8 of 21 channels");
  check_short_rows<37, 150>("37 of 150 channels");
  check_short_rows<5, 6, int16_t>("5 of 6 channels of int16");
  check_resize<19, 45, 2>("2 channels", 0.5F);
  check_resize<9, 14, 3, 4>("3 channels, 4 taps", 0.37F);
  check_resize<50, 7, 3>("shrinking", 0.5F);
  check_resize<3, 7, 43, 2, int16_t>("43 channels of int16", 0.43F);
  check_softmax<3>("3 classes");
  check_softmax<43>("43 classes");
  check_softmax<301>("301 classes");
  check_shares();
  check_layer_norm<77>("77 features");
  check_matmul<27, 19, 67, true>("27 rows");
  check_matmul<5, 130, 3, false>("5 rows");
  check_matmul<3, 21, 5, false>("too few rows to pack for");
  check_matmul<1, 37, 43, false>("one row");
  check_averages<int8_t>();
  check_averages<int16_t>();
  check_maxima<int16_t, 68>();
  check_maxima<std::uint8_t, 24>();
  check_maxima<std::uint8_t, 7>();
  for (const float scale : {0.0382F, 1.0F / 255, 0x1.8p-110F}) {
    check_quantise<int8_t>(scale, 11);
    check_quantise<std::uint16_t>(scale, 65535);
  }
}

}  // namespace checks::integer_layers
