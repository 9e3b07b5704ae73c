// The Fourier transforms against their defining sums in long double, and the windows and mel
// filters against SciPy's and librosa's numbers.
#include <complex>
#include <numbers>

#include "support.hpp"

namespace {

using etch::index_t;
using etch::shape;
using etch::tensor;
using etch::upto;
using support::sample;
using support::values_of;
using numbers = std::vector<double>;

// The first bins of `length` samples of `components` numbers each.
template <class T>
void append_dft(numbers& bins, const T* samples, index_t length, index_t components,
                index_t count) {
  std::vector<std::complex<long double>> roots;
  for (index_t at = 0; at < length; ++at) {
    roots.push_back(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * at / length));
  }
  for (index_t bin = 0; bin < count; ++bin) {
    long double real = 0;
    long double imaginary = 0;
    for (index_t at = 0; at < length; ++at) {
      const auto& root = roots[bin * at % length];
      const T other = components == 2 ? samples[2 * at + 1] : 0;
      real += samples[at * components] * root.real() - other * root.imag();
      imaginary += samples[at * components] * root.imag() + other * root.real();
    }
    bins.insert(bins.end(), {static_cast<double>(real), static_cast<double>(imaginary)});
  }
}

// The root mean square of the error over that of the values, in units of T's epsilon.
template <class Got, class Wanted>
double error_of(const Got& got, const Wanted& wanted) {
  REQUIRE(static_cast<std::size_t>(got.size()) == static_cast<std::size_t>(wanted.size()));
  double errors = 0;
  double values = 0;
  for (std::size_t at = 0; at < static_cast<std::size_t>(got.size()); ++at) {
    errors += std::pow(double{got.data()[at]} - wanted.data()[at], 2);
    values += std::pow(wanted.data()[at], 2);
  }
  return std::sqrt(errors / values) / std::numeric_limits<typename Got::value_type>::epsilon();
}

template <class T, index_t Length, index_t Frames = 1>
void check_real() {
  CAPTURE(Length, Frames);
  sample<T, shape<Frames, Length>> x(Length);
  sample<T, shape<Frames, Length / 2 + 1, 2>> bins(1);
  sample<T, shape<Frames, Length>> back(2);
  numbers wanted;
  for (index_t frame = 0; frame < Frames; ++frame)
    append_dft(wanted, &x.view(frame, 0), Length, 1, Length / 2 + 1);
  support::assign_tightly<etch::simd::native>(bins.view, etch::rfft(x.view));
  CHECK(error_of(bins.view, wanted) < 2);
  // As in NumPy, the imaginary parts that a real signal cannot have are left out.
  bins.view(0, 0, 1) = 5;
  if (Length % 2 == 0) bins.view(0, Length / 2, 1) = 7;
  support::assign_tightly<etch::simd::native>(back.view, etch::irfft<Length>(bins.view));
  CHECK(error_of(back.view, x.view) < 3);
}

template <index_t Length>
void check_complex() {
  CAPTURE(Length);
  sample<float, shape<Length, 2>> x(Length);
  const std::vector<float> original = x.elements;
  numbers wanted;
  append_dft(wanted, original.data(), Length, 2, Length);
  x.view = etch::fft(x.view);
  CHECK(error_of(x.view, wanted) < 2);
  x.view = etch::ifft(x.view);
  CHECK(error_of(x.view, original) < 3);
}

// The form that generated code calls, with the least scratch or with room for vectors of frames.
template <index_t Declared, index_t Components, index_t Lanes>
void check_generated_form(index_t length, index_t bins) {
  CAPTURE(Declared, Components, Lanes, length, bins);
  const index_t samples = length + 12;
  sample<float, shape<2, upto(500), Components>> x(3, {3, {2, samples, Components}});
  sample<float, shape<Declared, 2>> roots(0, {2, {length, 2}});
  sample<float, shape<2, 5, upto(500), 2>> spectra(0, {4, {2, 5, bins, 2}});
  for (index_t at = 0; at < length; ++at) {
    roots.view(at, 0) = static_cast<float>(std::cos(2 * std::numbers::pi * at / length));
    roots.view(at, 1) = static_cast<float>(-std::sin(2 * std::numbers::pi * at / length));
  }
  numbers wanted;
  for (index_t frame = 0; frame < 10; ++frame)
    append_dft(wanted, &x.view(frame / 5, frame % 5 * 3, 0), length, Components, bins);
  constexpr index_t bytes = etch::stft_scratch<float>(Declared, Components, Lanes);
  std::vector<float> work(bytes / sizeof(float));
  CHECK(etch::stft<etch::simd::native>(spectra.view, x.view, roots.view, etch::absent{}, 3,
                                       etch::scratch<bytes>{work.data()}) == etch::status::ok);
  CHECK(error_of(spectra.view, wanted) < 2);
}

}  // namespace

TEST_CASE("rfft and irfft follow their definitions at every kind of length") {
  check_real<float, 1>();
  check_real<float, 2>();
  check_real<float, 20, 11>();
  check_real<float, 15, 9>();
  check_real<float, 34>();
  check_real<float, 286>();
  check_real<float, 400, 2>();
  check_real<float, 441>();
  check_real<float, 480>();
  check_real<float, 512>();
  check_real<double, 420>();
}

TEST_CASE("fft and ifft follow their definitions, in place too") {
  check_complex<7>();
  check_complex<360>();
}

TEST_CASE("the STFT of generated code takes real, complex and bounded frames") {
  check_generated_form<400, 1, 1>(400, 400);
  check_generated_form<400, 1, etch::stft_lanes>(400, 201);
  check_generated_form<12, 2, etch::stft_lanes>(12, 12);
  check_generated_form<upto(30), 1, etch::stft_lanes>(30, 30);
  check_generated_form<upto(30), 1, etch::stft_lanes>(21, 11);
  check_generated_form<upto(30), 1, 1>(22, 12);
}

TEST_CASE("a transform reads any expression and writes to any layout") {
  const tensor<float, 4, 2> columns{{1, 0}, {2, 1}, {3, 0}, {4, 0}};
  tensor<float, 2, 3, 2> turned;
  etch::transpose<2, 1, 0>(turned) = etch::rfft(etch::transpose(columns) * 2);
  CHECK(values_of(turned) == std::vector<float>{20, 2, -4, 0, -4, -2, 0, 0, 4, -2, 0, 0});
}

TEST_CASE("stft frames a signal of any length, and istft gives it back") {
  constexpr const auto& window = etch::hann_window<64>;
  for (const index_t samples : {0, 63, 64, 200}) {
    sample<float, shape<2, upto(200)>> x(4, {2, {2, samples}});
    const auto spectra = etch::eval(etch::stft<24>(x.view, window));
    const index_t frames = samples < 64 ? 0 : (samples - 64) / 24 + 1;
    REQUIRE(spectra.extents() == etch::dims{4, {2, frames, 33, 2}});
    const auto back = etch::eval(etch::istft<24>(spectra, window));
    REQUIRE(back.extent(1) == (frames == 0 ? 0 : 40 + 24 * frames));
    numbers wanted;
    for (index_t frame = 0; frame < 2 * frames; ++frame) {
      double windowed[64];
      for (index_t at = 0; at < 64; ++at) {
        windowed[at] = x.view(frame / frames, frame % frames * 24 + at) *
                       std::pow(std::sin(std::numbers::pi * at / 64), 2);
      }
      append_dft(wanted, windowed, 64, 1, 33);
    }
    if (frames == 0) continue;
    CHECK(error_of(spectra, wanted) < 2);
    CHECK(back(1, 0) == 0);  // no window covers it
    for (index_t at = 4; at < back.extent(1) - 4; ++at)
      CHECK(support::is_close(back(1, at), x.view(1, at)));
  }
}

TEST_CASE("a framer gives the same frames for blocks of any length") {
  const auto check = []<index_t Hop>(etch::framer<float, 6, Hop> cutter) {
    std::vector<float> wanted;
    for (int start = 0; start + 6 <= 45; start += Hop) {
      for (int at = 0; at < 6; ++at) wanted.push_back(static_cast<float>(start + at));
    }
    const tensor<int, 45> stream = etch::iota<int, 45>();
    for (const index_t length : {1, 5, 45}) {
      std::vector<float> got;
      cutter.reset();
      for (index_t done = 0; done < 45; done += length) {
        cutter.process(etch::cast<float>(etch::subrange<0, upto(45)>(stream, done, length)),
                       [&](auto frame) { got.insert(got.end(), frame.begin(), frame.end()); });
      }
      CHECK(got == wanted);
    }
  };
  check(etch::framer<float, 6, 4>{});
  check(etch::framer<float, 6, 9>{});
}

TEST_CASE("windows are SciPy's") {
  constexpr auto symmetric = etch::symmetry::symmetric;
  CHECK(error_of(etch::hann_window<5>, numbers{0, 0.3454915, 0.9045085, 0.9045085, 0.3454915}) < 1);
  CHECK(error_of(etch::hamming_window<5>,
                 numbers{0.08, 0.39785218, 0.91214782, 0.91214782, 0.39785218}) < 1);
  CHECK(error_of(etch::blackman_window<4, symmetric, double>, numbers{0, 0.63, 0.63, 0}) < 2);
  STATIC_CHECK(etch::hann_window<5, symmetric>(2) == 1);
  STATIC_CHECK(etch::blackman_window<8>(0) == 0);
  STATIC_CHECK(etch::hann_window<1>(0) == 1);
}

TEST_CASE("mel filters are librosa's") {
  // The sum of all the weights, and that of each times the square of its bin.
  const auto check = [](const auto& bank, double sum, double moment) {
    constexpr index_t bins = std::decay_t<decltype(bank)>::bins;
    const auto ones = etch::broadcast<2, bins>(1.0F);
    CHECK(support::is_close(etch::item(etch::sum(bank(ones))), 2 * sum, 1e-6));
    CHECK(support::is_close(etch::item(etch::sum(bank(etch::square(etch::iota<float, bins>())))),
                            moment, 1e-6));
  };
  static constexpr etch::mel_filterbank<80, 400> slaney(16000, 0, 8000, etch::mel_scale::slaney,
                                                        etch::mel_norm::slaney);
  const etch::mel_filterbank<40, 512> htk(16000, 20, 7600);
  check(slaney, 1.9990241, 12475.4497);
  check(htk, 234.228364, 4359005.73);
  const auto weights = etch::eval(slaney(etch::identity<float, 201>()));
  CHECK(support::is_close(weights(1, 0), 0.024862594, 1e-8));
  CHECK(support::is_close(weights(26, 27), 0.0217367242, 1e-8));
  CHECK(support::is_close(weights(192, 79), 0.00316471174, 1e-8));
  CHECK(support::fault_of([] { etch::mel_filterbank<4, 16>(16000, 0, 8001); }) ==
        etch::status::invalid_value);
}
