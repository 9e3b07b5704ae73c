// FIR filters and biquads against their difference equations.
#include "support.hpp"

namespace {

using etch::index_t;
using etch::shape;
using etch::tensor;
using etch::upto;
using support::sample;
using support::values_of;

constexpr index_t length = 600;

// y[n] a[0] = sum of b[k] x[n - k] - sum of a[k] y[n - k], on interleaved channels.
std::vector<double> direct_form(const std::vector<double>& b, const std::vector<double>& a,
                                const std::vector<double>& x, std::size_t channels) {
  std::vector<double> y(x.size());
  for (std::size_t at = 0; at < x.size(); ++at) {
    for (std::size_t k = 0; k < b.size() && k * channels <= at; ++k)
      y[at] += b[k] * x[at - k * channels];
    for (std::size_t k = 1; k < a.size() && k * channels <= at; ++k)
      y[at] -= a[k] * y[at - k * channels];
    y[at] /= a[0];
  }
  return y;
}

// One long call gives what `reference` does, and every other way gives the same bits.
template <class T, index_t Channels, class Filter, class Reference>
void check_filter(Filter filter, Reference reference) {
  CAPTURE(Channels);
  sample<T, shape<length, Channels>> x(1);
  sample<T, shape<length, Channels>> whole(2);
  support::randomise(x.elements, 1);
  filter.process(whole.view, x.view);
  const std::vector<double> wanted =
      reference(std::vector<double>(x.elements.begin(), x.elements.end()));
  CHECK(std::ranges::equal(whole.elements, wanted,
                           [](double a, double b) { return support::is_close(a, b, 2e-5); }));

  std::vector<T> pieces = x.elements;
  filter.reset();
  for (index_t done = 0, next = 0; done < length;
       done += next, next = std::min(2 * next + 1, length - done)) {
    filter.process(etch::view<T, upto(length), Channels>(pieces.data() + done * Channels, next));
  }
  CHECK(pieces == whole.elements);

  if constexpr (Channels == 3) {
    tensor<T, Channels, length> planar = etch::transpose(x.view);
    filter.reset();
    filter.process(etch::transpose(planar));
    CHECK(values_of(etch::transpose(planar)) == whole.elements);

    std::vector<T> shifted = x.elements;
    shifted.resize(shifted.size() + 1);
    filter.reset();
    filter.process(etch::view<T, length, Channels>(shifted.data() + 1),
                   etch::view<T, length, Channels>(shifted.data()));
    CHECK(std::vector<T>(shifted.begin() + 1, shifted.end()) == whole.elements);

    filter.reset();
    filter.process(etch::slice<0, -1, etch::to_front, -1>(x.view), x.view * 2);
    CHECK(values_of(etch::slice<0, -1, etch::to_front, -1>(x.view) / 2) == whole.elements);
  }
}

template <class T, index_t Taps, index_t Channels>
void check_fir() {
  tensor<T, Taps> taps;
  support::randomise(taps, 2);
  check_filter<T, Channels>(etch::fir<T, Taps, Channels>(taps), [&](const std::vector<double>& x) {
    return direct_form({taps.begin(), taps.end()}, {1}, x, Channels);
  });
}

template <class T, index_t Sections, index_t Channels>
void check_biquads() {
  tensor<T, Sections, 6> sections;
  support::randomise(sections, 3);
  for (index_t at = 0; at < Sections; ++at) sections(at, 3) = 4 + static_cast<T>(at);  // stable
  check_filter<T, Channels>(etch::biquad_cascade<T, Sections, Channels>(sections),
                            [&](std::vector<double> x) {
                              for (const T* row = sections.begin(); row != sections.end(); row += 6)
                                x = direct_form({row, row + 3}, {row + 3, row + 6}, x, Channels);
                              return x;
                            });
}

}  // namespace

TEST_CASE("a FIR filter follows its equation, whatever the blocks, layout and overlap") {
  check_fir<float, 1, 1>();
  check_fir<float, 101, 1>();
  check_fir<float, 37, 3>();
  check_fir<float, 23, 8>();
  check_fir<double, 7, 2>();
}

TEST_CASE("biquads follow their equations, whatever the blocks, layout and overlap") {
  check_biquads<float, 5, 1>();
  check_biquads<float, 2, 3>();
  check_biquads<float, 1, 19>();
  check_biquads<double, 4, 2>();
}

TEST_CASE("biquads take SciPy's sections") {
  // butter(4, 0.2, output="sos")
  etch::biquad_cascade<double, 2> low_pass(
      {{0.00482434335772, 0.00964868671543, 0.00482434335772, 1, -1.04859957636, 0.296140357562},
       {1, 2, 1, 1, -1.32091343082, 0.632738792885}});
  tensor<double, upto(8)> y;
  low_pass.process(y, tensor<double, 6>{1, 2, 0, -1, 0, 0});
  const double wanted[] = {0.00482434335772, 0.0403774044835, 0.152052117491,
                           0.344309842397,   0.529802197265,  0.592145048601};
  CHECK(std::ranges::equal(y, wanted,
                           [](double a, double b) { return support::is_close(a, b, 1e-9); }));
}

TEST_CASE("a filter refuses blocks of different lengths, and a section that divides by 0") {
  etch::fir<float, 2> filter({1, 1});
  float memory[4] = {};
  CHECK(support::fault_of([&] {
          filter.process(etch::view<float, upto(4)>(memory, 3), tensor<float, 1>{1});
        }) == etch::status::size_mismatch);
  CHECK(support::fault_of([] { etch::biquad_cascade<float, 1>({1, 0, 0, 0, 0, 0}); }) ==
        etch::status::invalid_value);
}
