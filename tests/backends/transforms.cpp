// The transforms that need no scratch and their neighbours, between fences: against the defining
// sum, and in fixed point against the portable back end's bits. test_signal.py builds it for every
// back end.
#include "checks.hpp"

namespace {

using checks::report;
using etch::index_t;
using etch::q15;
using etch::q31;
using etch::tensor;
using etch::view;

constexpr index_t longest = 1024;
double signal[2 * longest];
double wanted[2 * longest];

// Bins 0 to `bins` of `signal`, of which each sample has `components`, times `gain`.
ETCH_NOINLINE void define(index_t length, index_t components, index_t bins, double gain) {
  static etch::constant::point roots[longest];
  for (index_t at = 0; at < length; ++at) roots[at] = etch::constant::on_circle(at, length);
  for (index_t bin = 0; bin < bins; ++bin) {
    double real = 0;
    double imaginary = 0;
    for (index_t at = 0; at < length; ++at) {
      const auto [cosine, sine] = roots[at * bin % length];
      const double other = components == 2 ? signal[2 * at + 1] : 0;
      real += signal[components * at] * cosine + other * sine;
      imaginary += other * cosine - signal[components * at] * sine;
    }
    wanted[2 * bin] = real * gain;
    wanted[2 * bin + 1] = imaginary * gain;
  }
}

template <class T>
ETCH_NOINLINE bool is_near(const T* got, const double* exact, index_t count, double tolerance) {
  bool near = true;
  for (index_t at = 0; at < count; ++at) {
    const double held = !etch::is_fixed<T> ? exact[at]
                        : exact[at] > 1    ? 1
                        : exact[at] < -1   ? -1
                                           : exact[at];
    const double error = static_cast<double>(got[at]) - held;
    near = near && error <= tolerance && -error <= tolerance;
  }
  return near;
}

template <class T>
bool are_same(const T* a, const T* b, index_t count) {
  bool same = true;
  for (index_t at = 0; at < count; ++at) same = same && a[at] == b[at];
  return same;
}

// Noise, then at the ends of the range: a square wave in quadrature, whose fundamental does not
// fit, the highest frequency, and a constant.
constexpr int kinds = 4;
template <class T>
ETCH_NOINLINE void draw(T* to, index_t count, int kind) {
  for (index_t at = 0; at < count; ++at) {
    const index_t quarter = 4 * at / count + at % 2;
    const double values[kinds] = {checks::random_bits() * 0x1p-23 - 1, quarter % 4 < 2 ? 1.0 : -1.0,
                                  at % 4 < 2 ? 1.0 : -1.0, -1};
    to[at] = static_cast<T>(values[kind]);
    signal[at] = static_cast<double>(to[at]);
  }
}

template <class T, index_t Count>
T* fenced_parts(std::size_t area, int kind) {
  return fenced::buffer<T, Count>(area, checks::both_sides[kind % 2]);
}

template <class T, index_t Length, index_t Components>
ETCH_NOINLINE void check_kernel(const char* name) {
  using part = etch::detail::stored_as<T>;
  constexpr index_t parts = Length * Components;
  constexpr index_t results = Components == 2 ? parts : parts + 2;
  using tested = etch::kernels::cooley_tukey<checks::tested, part, parts / 2, Components == 1>;
  using oracle = etch::kernels::cooley_tukey<checks::oracle, part, parts / 2, Components == 1>;
  const auto raw = [](T* values) { return reinterpret_cast<part*>(values); };
  constexpr bool is_fixed = etch::is_fixed<T>;
  constexpr double error = !is_fixed ? 4e-7 * Length
                           : sizeof(T) == 2
                               ? (Length % 11 == 0 || Length % 13 == 0 ? 10 : 6) * 0x1p-15
                               : 24 * 0x1p-31;
  // The inverse adds up the errors of all the bins.
  const double error_back = !is_fixed ? 2e-6 : error * (1 + 2 * etch::simd::sqrt_by_digits(Length));
  bool is_right = true;
  bool is_undone = true;
  bool agrees = true;
  for (int kind = 0; kind < kinds; ++kind) {
    T* const x = fenced_parts<T, parts>(0, kind);
    T* const y = fenced_parts<T, results>(1, kind);
    T* const other = fenced_parts<T, results>(2, kind);
    draw(x, parts, kind);
    define(Length, Components, results / 2, is_fixed ? 1.0 / Length : 1);
    tested::template forward<true>(raw(y), raw(x));
    is_right = is_right && is_near(y, wanted, results, error);
    for (index_t at = 0; at < parts; ++at) other[at] = x[at];
    std::conditional_t<is_fixed, oracle, tested>::template forward<true>(raw(other), raw(other));
    agrees =
        agrees && (is_fixed ? are_same(y, other, results) : is_near(other, wanted, results, error));
    tested::inverse(raw(x), raw(y), raw(y)[results - 2]);
    const bool was_clipped = is_fixed && Components == 2 && kind == 1;
    is_undone = is_undone && (was_clipped || is_near(x, signal, parts, error_back));
    if constexpr (is_fixed) {
      // These bins overflow, so every step saturates.
      draw(y, results, kind);
      tested::inverse(raw(x), raw(y), raw(y)[results - 2]);
      oracle::inverse(raw(y), raw(y), raw(y)[results - 2]);
      agrees = agrees && are_same(x, y, parts);
    }
  }
  report(name, "is the defining sum", is_right);
  report(name, "has an inverse", is_undone);
  report(name, "agrees with portable, and in place", agrees);
}

// A Cortex-M0 is its own oracle, and multiplies in another way than every other core.
ETCH_NOINLINE void check_long_multiplication() {
  using Z = etch::simd::one_complex<std::int32_t>;
  bool exact = true;
  for (int trial = 0; trial < 2000; ++trial) {
    const auto word = [] {
      return q31::from_bits(checks::random_byte() * 0x1020408LL + checks::random_byte() * 0x4000LL)
          .bits;
    };
    const Z a{word(), word()};
    const auto root = etch::constant::on_circle(trial, 1999);
    const Z by{etch::kernels::twiddle_part<Z, true>(root.cosine / 2),
               etch::kernels::twiddle_part<Z, true>(root.sine / 2)};
    const Z got = Z::turned<true>(a, by);
    exact = exact && got.re == (1LL * a.re * by.re - 1LL * a.im * by.im + 0x80000000LL) >> 32 &&
            got.im == (1LL * a.re * by.im + 1LL * a.im * by.re + 0x80000000LL) >> 32;
  }
  report("a q31 twiddle factor", "rounds once", exact);
}

// With plain `=`, which has to fit firmware's default limit on the stack.
template <class T>
ETCH_NOINLINE void check_1024_points(const char* name, double error) {
  static tensor<T, 1024> x;
  static tensor<etch::complex<T>, 513> bins;
  static tensor<etch::complex<T>, 1024> z;
  static tensor<T, 1, 513, 2> frames;
  static tensor<T, 1024> window;
  window = T(0.5);
  x = T(0);
  x(3) = 0.5;
  bins = etch::as_complex(etch::rfft(x * T(0.5)));
  frames = etch::stft<1>(x, window);
  bool holds = are_same(frames.data(), &bins(0).re, 1026);
  x = etch::irfft(etch::conj(bins));
  z = etch::complex<T>(0);
  z(5) = {0.25, -0.5};
  z = etch::fft(z);
  z = etch::ifft(z);
  static tensor<etch::complex<T>, 1024> reversed;
  reversed = etch::fft(etch::conj(z));
  reversed = etch::ifft(reversed);
  for (double& each : wanted) each = 0;
  wanted[1021] = 0.25;
  holds = holds && is_near(x.data(), wanted, 1024, error);
  wanted[1021] = 0;
  wanted[10] = 0.25;
  wanted[11] = 0.5;
  report(name, "has 1024 points", holds && is_near(&reversed(0).re, wanted, 2048, error));
}

template <class T>
ETCH_NOINLINE void check_convolution(const char* name, double gain, double error) {
  const tensor<T, 8> x{0.5, 0.25, 0, 0, 0, 0, 0, 0};
  const tensor<T, 8> h{0, 0.5, -0.75, 0, 0, 0, 0, 0};
  const tensor<T, 8> y =
      etch::irfft(etch::as_complex(etch::rfft(x)) * etch::as_complex(etch::rfft(h)));
  const double sums[8] = {0, 0.25 * gain, -0.25 * gain, -0.1875 * gain};
  report(name, "convolves", is_near(y.data(), sums, 8, error));
}

// SciPy's dct(x, norm="ortho") of (0.5, -0.25, 1, 0.125).
template <class T>
ETCH_NOINLINE void check_cosines(const char* name, double gain, double error) {
  const tensor<T, 4> x{0.5, -0.25, 1, 0.125};
  const tensor<T, 4> all = etch::dct(x);
  const tensor<T, 2> first = etch::dct<2>(x);
  const tensor<T, 4> back = etch::idct(all);
  const double sums[] = {0.6875 * gain, -0.0932670068 * gain, -0.0625 * gain, 0.9180761218 * gain};
  const double samples[] = {0.5, -0.25, 1, 0.125};
  report(name, "has a DCT",
         is_near(all.data(), sums, 4, error) && is_near(first.data(), sums, 2, error));
  report(name, "has an inverse DCT", is_near(back.data(), samples, 4, 4 * error));
}

template <class T, class Weight>
ETCH_NOINLINE void check_mel(const char* name, double error) {
  static constexpr etch::mel_filterbank<6, 64, Weight> bank(16000);
  static constexpr etch::mel_filterbank<6, 64, double> exact(16000);
  tensor<T, 2, 33> power;
  tensor<double, 2, 33> real;
  for (index_t at = 0; at < power.size(); ++at) {
    power.data()[at] =
        T(checks::random_bits() * (at < 33 ? 0x1p-28 : -0x1p-24));  // the second row saturates
    real.data()[at] = static_cast<double>(power.data()[at]);
  }
  const tensor<T, 2, 6> got = bank(power);
  const tensor<double, 2, 6> sums = exact(real);
  report(name, "has mel filters", is_near(got.data(), sums.data(), 12, error));
}

ETCH_NOINLINE void check_block_scaling() {
  const tensor<std::int32_t, 3> wide{-4096, 1027, 0};
  const tensor<std::int32_t, 3> highest{INT32_MAX, 0x8000, -0x8001};
  tensor<std::int16_t, 3> narrow{0, 0, 0};
  const auto gives = [&](int shift, int wanted_shift, const tensor<std::int16_t, 3>& values) {
    return shift == wanted_shift && are_same(narrow.data(), values.data(), 3);
  };
  const auto result = etch::as_fixed(narrow);
  report("scale_block", "fills the range",
         gives(etch::scale_block(result, result), 15, {0, 0, 0}) &&
             gives(etch::scale_block(result, etch::as_fixed(wide)), 19, {-32768, 8216, 0}) &&
             gives(etch::scale_block(result, etch::as_fixed(highest)), 0, {32767, 1, -1}));

  // log2(1027 / 2^31 / 2^-3) is -17.996.
  etch::scaled_log2(result, etch::as_fixed(wide), -3);
  report("scaled_log2", "takes off the exponent", gives(0, 0, {-32768, -9214, -32768}));

  bool is_precise = true;
  for (int kind = 0; kind < 2 * kinds; ++kind) {
    view<q15, 96> x(fenced_parts<q15, 96>(0, kind));
    view<q15, 49, 2> bins(fenced_parts<q15, 98>(1, kind));
    draw(x.data(), 96, kind / 2);
    x = x >> kind % 2 * 12;
    for (index_t at = 0; at < 96; ++at) signal[at] = static_cast<double>(x(at));
    define(96, 1, 49, (2 << (etch::scaled_rfft(bins, x) + 1)) / (4 * 96.0));
    const q15 largest = etch::item(etch::reduce_max(etch::abs(bins)));
    is_precise =
        is_precise && largest > q15(0.12) && is_near(bins.data(), wanted, 98, 20 * 0x1p-15);
  }
  report("scaled_rfft", "is as precise for a quiet frame", is_precise);
}

template <class T>
void check_lengths(const char* name) {
  check_kernel<T, 2, 1>(name);
  check_kernel<T, 8, 2>(name);
  check_kernel<T, 15, 2>(name);
  check_kernel<T, 28, 1>(name);
  check_kernel<T, 64, 2>(name);
  check_kernel<T, 96, 2>(name);
  check_kernel<T, 256, 1>(name);
#if defined(MORE_LENGTHS)
  check_kernel<T, 1, 2>(name);
  check_kernel<T, 4, 2>(name);
  check_kernel<T, 13, 2>(name);
  check_kernel<T, 24, 2>(name);
  check_kernel<T, 66, 1>(name);
  check_kernel<T, 400, 1>(name);
  check_kernel<T, 400, 2>(name);
  check_kernel<T, 1024, 2>(name);
#endif
}

}  // namespace

int harness_main() {
  fenced::raise_fences();
  check_lengths<q15>("q15");
  check_lengths<q31>("q31");
  check_lengths<float>("float");
  check_long_multiplication();
  check_1024_points<float>("float", 1e-6);
  check_1024_points<q31>("q31", 1e-5);
  check_convolution<float>("float", 1, 1e-6);
  check_convolution<q15>("q15", 0.125, 3e-4);
  check_cosines<float>("float", 1, 1e-6);
  check_cosines<q15>("q15", 0.5, 2 * 0x1p-15);
  check_mel<q15, q15>("q15", 2e-4);
  check_mel<q31, q15>("q31 by q15", 2e-4);
  check_mel<q31, q31>("q31", 1e-8);
  check_block_scaling();
  checks::say("done\n");
  return 0;
}
