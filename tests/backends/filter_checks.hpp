// The filters with state against plain sums, in blocks of uneven lengths, and the functions in
// fixed point against those of doubles.
#pragma once

#include "product_checks.hpp"

namespace checks {

inline constexpr index_t samples = 420;

template <class T>
double real(T value) {
  return static_cast<double>(value);
}

inline bool is_within(double got, double wanted, double error) {
  return got - wanted <= error && wanted - got <= error;
}

// Noise that peaks at 1 / `divisor`.
template <class T, index_t... Extents>
etch::view<T, Extents...> noise(std::size_t area, int divisor) {
  // Clang would see that the array goes on past the fence, and load a whole vector in place of a
  // part.
  const etch::view<T, Extents...> all(
      etch::simd::opaque(fenced::buffer<T, (Extents * ...)>(area, fenced::side::end)));
  for (T& each : all)
    each = T((static_cast<float>(random_bits()) / 0x800000 - 1) / static_cast<float>(divisor));
  return all;
}

// Returns the samples that came out. Some blocks are longer than a filter's own chunks, and one is
// empty.
template <index_t Up = 1, index_t Down = 1, class Filter, class T, index_t Room, index_t Channels>
index_t process_in_blocks(Filter& filter, etch::view<T, Room, Channels> output,
                          etch::view<T, samples, Channels> input) {
  index_t done = 0;
  for (const index_t length : {1, 0, 37, 2, 301, 79}) {
    const index_t first = (done * Up + Down - 1) / Down;
    const index_t end = ((done + length) * Up + Down - 1) / Down;
    filter.process(
        etch::view<T, etch::upto(Room), Channels>(output.data() + first * Channels, end - first),
        etch::view<const T, etch::upto(samples), Channels>(input.data() + done * Channels, length));
    done += length;
  }
  return (done * Up + Down - 1) / Down;
}

// As SciPy's upfirdn. In fixed point each output is the exact sum, rounded once.
template <class Filter, class T, index_t Taps, index_t Channels, index_t Up, index_t Down>
ETCH_NOINLINE void check_taps(const char* claim) {
  const etch::tensor<T, Taps> taps = noise<T, Taps>(1, 3);
  const auto input = noise<T, samples, Channels>(1, 1);
  const auto output = noise<T, (samples * Up + Down - 1) / Down, Channels>(0, 1);
  Filter filter(taps);
  filter.process(output, input);
  filter.reset();
  bool holds = process_in_blocks<Up, Down>(filter, output, input) == output.extent(0);
  for (index_t at = 0; at < output.size(); ++at) {
    const auto sample = [&](index_t tap) {
      const index_t time = at / Channels * Down - tap;
      return time < 0 || time % Up != 0 ? T{} : input(time / Up, at % Channels);
    };
    if constexpr (etch::is_fixed<T>) {
      holds = holds && number(output.data()[at]) == exact_dot<T>(Taps, taps, sample);
    } else {
      double sum = 0;
      for (index_t tap = 0; tap < Taps; ++tap) sum += real(taps(tap)) * real(sample(tap));
      holds = holds && is_within(output.data()[at], sum, 1e-5);
    }
  }
  report(etch::dtype_name<T>(), claim, holds);
}

template <class T>
void check_fir_filters() {
  check_taps<etch::fir<T, 43>, T, 43, 1, 1, 1>("a FIR filter");
  check_taps<etch::fir_decimator<T, 21, 3>, T, 21, 1, 1, 3>("a decimator");
  check_taps<etch::fir_decimator<T, 2, 4, 2>, T, 2, 2, 1, 4>("a decimator of two channels");
  check_taps<etch::fir_interpolator<T, 29, 3>, T, 29, 1, 3, 1>("an interpolator");
}

// As design tools give it, with all the gain in the first section. The last is not normalised.
inline constexpr etch::tensor<float, 5, 6> low_pass{{2.0e-5F, 4.0e-5F, 2.0e-5F, 1, -0.73F, 0.14F},
                                                    {1, 2, 1, 1, -0.77F, 0.20F},
                                                    {1, 2, 1, 1, -0.85F, 0.33F},
                                                    {1, 2, 1, 1, -1.0F, 0.55F},
                                                    {2, 4, 2, 2, -2.4F, 1.7F}};

template <class T, index_t Channels>
ETCH_NOINLINE void check_biquads(double error) {
  const auto input = noise<T, samples, Channels>(1, 2);
  const auto output = noise<T, samples, Channels>(0, 1);
  etch::biquad_cascade<T, 5, Channels> filter(low_pass);
  process_in_blocks(filter, output, input);
  // Other poles, and a gain that moves the scales between the sections.
  etch::tensor<float, 5, 6> later = low_pass;
  later(1, 4) = -0.6F;
  for (int column = 0; column < 3; ++column) later(2, column) *= 0.5F;
  filter.retune(later);
  const auto more = noise<T, samples, Channels>(2, 1);
  filter.process(more, input);

  bool holds = true;
  double peak = 0;
  double delayed[Channels][5][2] = {};
  for (index_t at = 0; at < 2 * input.size(); ++at) {
    const auto& rows = at < input.size() ? low_pass : later;
    double x = real(input.data()[at % input.size()]);
    for (int section = 0; section < 5; ++section) {
      const auto by = [&](int column) {
        return real(rows(section, column)) / real(rows(section, 3));
      };
      double (&state)[2] = delayed[at % Channels][section];
      const double y = by(0) * x + state[0];
      state[0] = by(1) * x - by(4) * y + state[1];
      state[1] = by(2) * x - by(5) * y;
      x = y;
    }
    peak = x > peak ? x : peak;
    holds = holds && is_within(real((at < input.size() ? output : more).data()[at % input.size()]),
                               x, error);
  }
  report(etch::dtype_name<T>(), "biquads, before and after retuning", holds && peak > 0.2);
}

// Sections that share a vector give the bits of those that take turns, as two channels do
// everywhere.
template <class T>
ETCH_NOINLINE void check_biquad_bits() {
  const auto input = random_view<T, samples, 1>(1);
  const auto alone = noise<T, samples, 1>(0, 1);
  const auto paired = noise<T, samples, 2>(2, 1);
  etch::tensor<float, 5, 6> loud = low_pass;
  for (int column = 0; column < 3; ++column) loud(0, column) *= 5;
  etch::biquad_cascade<T, 5> one(loud);
  process_in_blocks(one, alone, input);
  etch::biquad_cascade<T, 5, 2>(loud).process(paired, etch::concat<1>(input, input));
  report(etch::dtype_name<T>(), "biquads give the same bits however they run",
         item(all(paired == alone)));
}

template <class T>
ETCH_NOINLINE void check_lms(double error) {
  const etch::tensor<T, 9> echo = noise<T, 9>(1, 6);
  const auto input = noise<T, samples>(1, 1);
  const auto wanted = noise<T, samples>(2, 1);
  const auto output = noise<T, samples>(0, 1);
  etch::fir<T, 9>(echo).process(wanted, input);
  etch::lms_filter<T, 9> filter(0.25);
  filter.process(output, input, wanted);
  bool holds = real(output(0)) == 0 &&
               is_within(real(output(samples - 1)), real(wanted(samples - 1)), 4 * error);
  for (index_t tap = 0; tap < 9; ++tap)
    holds = holds && is_within(real(filter.taps()(tap)), real(echo(tap)), error);
  report(etch::dtype_name<T>(), "an LMS filter learns an echo", holds);
}

// `error` is in steps of T.
template <class T, class Function, class Exact>
ETCH_NOINLINE void check_function(const char* claim, double error, Function function, Exact exact) {
  const auto a = random_view<T, row>(1);
  const auto b = random_view<T, row>(2);
  for (index_t at = 0; at < 60; ++at) a(at) = T::from_bits(a(at).bits >> at % width<T>);
  const etch::tensor<T, row> got = function(a, b);
  const double step = real(T::from_bits(1));
  bool holds = true;
  for (index_t at = 0; at < row; ++at) {
    const double wanted = exact(real(a(at)), real(b(at)));
    holds = holds && is_within(real(got(at)),
                               wanted < -1         ? -1
                               : wanted > 1 - step ? 1 - step
                                                   : wanted,
                               error * step);
  }
  report(etch::dtype_name<T>(), claim, holds);
}

template <class T>
void check_fixed_functions(double error) {
  constexpr double pi = 3.14159265358979323846;
  check_function<T>(
      "sqrt", 0.5, [](auto a, auto) { return sqrt(a); },
      [](double a, double) { return a < 0 ? 0 : __builtin_sqrt(a); });
  check_function<T>(
      "log2", error, [](auto a, auto) { return log2(a); },
      [](double a, double) { return a <= 0 ? -1 : __builtin_log2(a) / width<T>; });
  check_function<T>(
      "sin", error, [](auto a, auto) { return sin(a); },
      [](double a, double) { return __builtin_sin(pi * a); });
  check_function<T>(
      "cos", error, [](auto a, auto) { return cos(a); },
      [](double a, double) { return __builtin_cos(pi * a); });
  check_function<T>(
      "atan2", error, [](auto a, auto b) { return atan2(a, b); },
      [](double a, double b) { return __builtin_atan2(a, b) / pi; });
}

inline void check_filters() {
  check_fir_filters<float>();
  check_fir_filters<etch::q15>();
  check_fir_filters<etch::q31>();
  check_taps<etch::fir<etch::q7, 5, 3>, etch::q7, 5, 3, 1, 1>("a FIR filter of three channels");
  check_biquads<float, 1>(1e-5);
  check_biquads<etch::q15, 1>(4.0 / 32768);
  check_biquads<etch::q31, 2>(1e-6);
  check_biquad_bits<etch::q7>();
  check_biquad_bits<etch::q15>();
  check_biquad_bits<etch::q31>();
  check_lms<float>(1e-5);
  check_lms<etch::q15>(1e-3);
}

}  // namespace checks
