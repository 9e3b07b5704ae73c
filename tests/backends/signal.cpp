// The signal front end and the small matrices against plain sums, between fences. test_signal.py
// builds it for every back end.
#include "float_checks.hpp"

namespace {

using checks::random_floats;
using checks::report;
using etch::index_t;
using etch::tensor;

bool is_near(float got, float wanted, float tolerance = 1e-4F) {
  return !etch::simd::is_nan(got) && etch::simd::abs(got - wanted) <= tolerance;
}

template <class A, class B>
bool are_near(const A& got, const B& wanted, float tolerance) {
  bool near = true;
  for (index_t at = 0; at < got.size(); ++at)
    near = near && is_near(got.data()[at], wanted.data()[at], tolerance);
  return near;
}

ETCH_NOINLINE bool is_spectrum(const float* bins, const float* samples, index_t length) {
  static float roots[512][2];
  for (index_t at = 0; at < length; ++at) {
    const float angle = -6.2831853F * static_cast<float>(at) / static_cast<float>(length);
    roots[at][0] = etch::simd::cos(angle);
    roots[at][1] = etch::simd::sin(angle);
  }
  bool near = true;
  for (index_t part = 0; part < 2 * (length / 2 + 1); ++part) {
    float sum = 0;
    for (index_t at = 0; at < length; ++at)
      sum += samples[at] * roots[part / 2 * at % length][part % 2];
    near = near && is_near(bins[part], sum, 5e-4F);
  }
  return near;
}

// With plain `=`, which has to fit firmware's default limit on the stack.
template <index_t Length>
ETCH_NOINLINE void check_transform(const char* name) {
  const auto x = random_floats<Length>(0);
  auto bins = random_floats<Length / 2 + 1, 2>(1);
  auto back = random_floats<Length>(2);
  bins = etch::rfft(x * etch::hamming_window<Length>);
  back = etch::irfft<Length>(bins);
  static tensor<float, Length> windowed;
  windowed = x * etch::hamming_window<Length>;
  report(name, "is the defining sum", is_spectrum(bins.data(), windowed.data(), Length));
  report(name, "has an inverse", are_near(back, windowed, 2e-6F));
}

ETCH_NOINLINE void check_mel() {
  static constexpr etch::mel_filterbank<12, 128> bank(16000);
  const auto bins = random_floats<65, 2>(0);
  auto mels = random_floats<12>(1);
  // Between the first peak and the last, neighbouring triangles add up to 1.
  auto power = random_floats<65>(2);
  power = etch::sum<1>(etch::square(bins));
  bool squares = true;
  float middle = 0;
  for (index_t at = 0; at < 65; ++at) {
    squares = squares && is_near(power(at), bins(at, 0) * bins(at, 0) + bins(at, 1) * bins(at, 1));
    if (at < 2 || at > 50) power(at) = 0;
    middle += power(at);
  }
  mels = bank(power);
  report("a sum over pairs", "is right", squares);
  report("mel filters", "keep the energy", is_near(etch::item(etch::sum(mels)), middle, 1e-3F));
}

template <index_t Channels>
ETCH_NOINLINE void check_filters() {
  constexpr index_t length = 90;
  const auto x = random_floats<length, Channels>(0);
  const auto taps = random_floats<23>(1);
  auto y = random_floats<length, Channels>(2);
  auto pieces = random_floats<length, Channels>(3);
  static tensor<float, length, Channels> wanted;
  const auto check = [&](const char* name, auto filter) {
    filter.process(y, x);
    filter.reset();
    for (index_t at = 0; at < length; at += 9) {
      filter.process(etch::subrange<0, 9>(pieces, at), etch::subrange<0, 9>(x, at));
    }
    report(name, "follows its equation", are_near(y, wanted, 1e-4F));
    report(name, "gives the same in blocks", are_near(y, pieces, 0));
  };
  // Volatile, or Clang 19 for Hexagon reads the outputs of the loop below before it writes them.
  const auto before = [](const auto& signal, index_t at, index_t delay) {
    const volatile float* const elements = signal.data();
    return at < delay * Channels ? 0 : float{elements[at - delay * Channels]};
  };
  for (index_t at = 0; at < wanted.size(); ++at) {
    wanted.data()[at] = 0;
    for (index_t tap = 0; tap < 23; ++tap) wanted.data()[at] += taps(tap) * before(x, at, tap);
  }
  check("a FIR filter", etch::fir<float, 23, Channels>(taps));
  for (index_t at = 0; at < wanted.size(); ++at) {
    wanted.data()[at] = (before(x, at, 0) + 3 * before(x, at, 1) - before(x, at, 2) +
                         before(wanted, at, 1) - 0.5F * before(wanted, at, 2)) /
                        2;
  }
  check("a biquad", etch::biquad_cascade<float, 1, Channels>({1, 3, -1, 2, -1, 0.5F}));
}

template <index_t N>
ETCH_NOINLINE void check_matrices() {
  const auto a = random_floats<N, N>(0);
  auto p = random_floats<N, N>(1);
  auto got = random_floats<N, N>(2);
  const tensor<float, N, N> unit = etch::identity<float, N>();
  tensor<float, N, N> wanted = unit;
  for (index_t at = 0; at < N * N * N; ++at)
    wanted(at / N / N, at / N % N) += a(at / N / N, at % N) * a(at / N % N, at % N);
  p = a;
  p = etch::matmul(p, etch::transpose(p)) + unit;
  report("a product over its operand", "is right", are_near(p, wanted, 1e-4F));
  const bool factored = etch::cholesky(got, p) == etch::status::ok;
  got = etch::matmul(got, etch::transpose(got));
  report("cholesky", "gives a root", factored && are_near(got, p, 1e-4F));
  const bool inverted = etch::inverse(got, p) == etch::status::ok;
  got = etch::matmul(got, p);
  report("inverse", "undoes", inverted && are_near(got, unit, 1e-4F));
  p = etch::iota<float, N, N>() / 7;
  report("a singular matrix", "is refused", etch::inverse(got, p) == etch::status::invalid_value);
  p = unit;
  p(1, 0) = etch::simd::not_a_number();
  report("a NaN", "is refused",
         etch::inverse(got, p) != etch::status::ok && etch::cholesky(got, p) != etch::status::ok);
}

ETCH_NOINLINE void check_functions() {
  const tensor<float, 5> y{0, 1, 3, -2, 0};
  const tensor<float, 5> x{1, 1, -4, 0, -1};
  const tensor<float, 5> angles = etch::atan2(y, x);
  report("atan2", "is right",
         are_near(angles, tensor<float, 5>{0, 0.7853982F, 2.4980915F, -1.5707963F, 3.1415927F},
                  1e-6F));
  const float gain = 10;
  const tensor<float, 5> decades =
      etch::log10(etch::map([gain](float a) { return a == 0 ? 1 : gain * a * a; }, y));
  report("log10 of a map", "is right",
         are_near(decades, tensor<float, 5>{0, 1, 1.9542425F, 1.6020600F, 0}, 1e-6F));
}

}  // namespace

int harness_main() {
  fenced::raise_fences();
  check_transform<400>("a transform of 400");
  check_transform<512>("a transform of 512");
  check_transform<165>("a transform of 165");
  check_mel();
  check_filters<1>();
  check_filters<3>();
  check_matrices<3>();
  check_matrices<6>();
  check_functions();
  checks::say("done\n");
  return 0;
}
