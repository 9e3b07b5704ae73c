// The error bounds of the float functions, against libm in double precision, on scalars and on
// vectors. The bounds here are those of docs/library.md.
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "etch/etch.hpp"

namespace {

using floats = std::vector<float>;
using reference = double (*)(double, double);

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float largest = std::numeric_limits<float>::max();
constexpr float least = std::numeric_limits<float>::denorm_min();

floats edge_values() {
  floats values{std::numeric_limits<float>::quiet_NaN()};
  for (const float value :
       {0.0F, least, 3 * least, 0x1p-126F, 0.5F, 0x1.fffffep-1F, 1.0F, 0x1.000002p0F, 1.5F, 2.0F,
        3.0F, 88.7F, 89.4F, 0x1p23F + 1, 0x1p24F, 0x1p100F, largest, infinity}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Every binade of both signs, the range where most happens, and the neighbours of multiples of
// pi/2.
const floats& arguments() {
  static const floats all = [] {
    floats values = edge_values();
    for (std::uint64_t bits = 0; bits < 0x100000000U; bits += 9973) {
      values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    for (int step = -100000; step < 100000; ++step) values.push_back(float(step) * 1.2345e-4F);
    for (int turn = 1; turn < 20000; ++turn) values.push_back(float(turn * std::numbers::pi / 2));
    return values;
  }();
  return all;
}

// In units in the last place, where results smaller than `floor` count as being that large. A wrong
// NaN, infinity or sign of zero is an infinite error.
double error_of(float got, double wanted, double floor) {
  const auto nearest = static_cast<float>(wanted);
  if (std::isnan(got) || std::isnan(wanted))
    return std::isnan(got) == std::isnan(wanted) ? 0 : infinity;
  if (wanted == 0 && floor == 0)
    return got == 0 && std::signbit(got) == std::signbit(wanted) ? 0 : infinity;
  if (std::isinf(nearest) && got == nearest) return 0;
  const double scale = std::max({std::abs(wanted), floor, 0x1p-126});
  const double finite = std::isinf(got) ? std::copysign(0x1p128, got) : got;
  return std::isinf(wanted) ? infinity
                            : std::abs(finite - wanted) / std::ldexp(1.0, std::ilogb(scale) - 23);
}

using column = etch::view<const float, etch::upto(1 << 22)>;

template <class Backend, class Function>
floats computed(Function function, const floats& x, const floats& y) {
  floats results(x.size());
  etch::assign<Backend>(etch::view<float, etch::upto(1 << 22)>(results.data(), x.size()),
                        function(column(x.data(), x.size()), column(y.data(), y.size())));
  return results;
}

void check_results(const char* name, const floats& scalars, const floats& vectors, const floats& x,
                   const floats& y, reference exact, double bound, double floor) {
  double worst = 0;
  std::size_t at = 0;
  for (std::size_t index = 0; index < x.size(); ++index) {
    const double wanted = exact(x[index], y[index]);
    const double error =
        std::max(error_of(scalars[index], wanted, floor), error_of(vectors[index], wanted, floor));
    if (error > worst) at = index;
    worst = std::max(worst, error);
  }
  CAPTURE(name, x[at], y[at], scalars[at], vectors[at], exact(x[at], y[at]));
  CHECK(worst <= bound);
}

template <class Function>
void check(const char* name, Function function, reference exact, double bound, double floor = 0,
           const floats& x = arguments(), const floats& y = arguments()) {
  check_results(name, computed<etch::simd::portable>(function, x, y),
                computed<etch::simd::native>(function, x, y), x, y, exact, bound, floor);
}

// NOLINTBEGIN(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define CHECK_FORMULA(name, formula, ...)                              \
  check(                                                               \
      #name, [](column values, column) { return etch::name(values); }, \
      [](double x, double) -> double { return formula; }, __VA_ARGS__)
#define CHECK_FUNCTION(name, ...) CHECK_FORMULA(name, std::name(x), __VA_ARGS__)
// NOLINTEND(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)

struct pairs {
  floats x;
  floats y;

  // Starts with every pair of edge values.
  pairs() {
    for (const float first : edge_values()) {
      for (const float second : edge_values()) add(first, second);
    }
  }
  void add(double first, double second) {
    x.push_back(static_cast<float>(first));
    y.push_back(static_cast<float>(second));
  }
};

double softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }

}  // namespace

TEST_CASE("exponentials and logarithms keep their bounds") {
  CHECK_FUNCTION(exp, 2);
  CHECK_FUNCTION(expm1, 6);
  CHECK_FUNCTION(log, 2);
  CHECK_FUNCTION(log2, 3);
  CHECK_FUNCTION(log10, 3);
  CHECK_FUNCTION(log1p, 3);
  CHECK_FUNCTION(erf, 8);
}

TEST_CASE("trigonometric functions keep their bounds, however large the angle") {
  CHECK_FUNCTION(sin, 3);
  CHECK_FUNCTION(cos, 3);
  CHECK_FUNCTION(tan, 5);
  CHECK_FUNCTION(asin, 3);
  CHECK_FUNCTION(acos, 3);
  CHECK_FUNCTION(atan, 3);
}

TEST_CASE("log10 of a power of ten is whole") {
  const etch::tensor<float, 11> powers{1,    10,   1e2F, 1e3F, 1e4F, 1e5F,
                                       1e6F, 1e7F, 1e8F, 1e9F, 1e10F};
  CHECK(etch::item(etch::all(etch::log10(powers) == etch::iota<float, 11>())));
}

TEST_CASE("atan2 keeps its bound in every quadrant, and at zeros and infinities") {
  std::mt19937 generator(3);
  std::uniform_real_distribution<double> ratio(-4, 4);
  pairs all;
  for (const float y : arguments()) all.add(y, y * ratio(generator));
  for (const float y : arguments()) all.add(y, arguments()[generator() % arguments().size()]);
  check(
      "atan2", [](column y, column x) { return etch::atan2(y, x); },
      [](double y, double x) { return std::atan2(y, x); }, 3, 0, all.x, all.y);
}

TEST_CASE("hyperbolic functions keep their bounds") {
  CHECK_FUNCTION(sinh, 3);
  CHECK_FUNCTION(cosh, 3);
  CHECK_FUNCTION(tanh, 8);
  CHECK_FUNCTION(asinh, 4);
  CHECK_FUNCTION(acosh, 4);
  CHECK_FUNCTION(atanh, 4);
}

TEST_CASE("roots and roundings are exact") {
  CHECK_FUNCTION(sqrt, 0.5);
  CHECK_FUNCTION(floor, 0);
  CHECK_FUNCTION(ceil, 0);
  CHECK_FORMULA(round, std::nearbyint(x), 0);
}

TEST_CASE("activations keep their bounds, and follow their formulas at NaN and infinity") {
  CHECK_FORMULA(sigmoid, 1 / (1 + std::exp(-x)), 4, 1e-30);
  CHECK_FORMULA(silu, x / (1 + std::exp(-x)), 4, 1e-28);
  CHECK_FORMULA(softplus, softplus(x), 4);
  CHECK_FORMULA(mish, x * std::tanh(softplus(x)), 10, 1e-28);
  CHECK_FORMULA(gelu, x * (std::erfc(-x / std::numbers::sqrt2) / 2), 12, 1);
  CHECK_FORMULA(gelu_tanh, x / (1 + std::exp(-1.5957691216057308 * (x + 0.044715 * x * x * x))), 4,
                1);
  CHECK_FORMULA(softsign, x / (1 + std::abs(x)), 2);
  CHECK_FORMULA(hard_swish, x * std::clamp(x / 6 + 0.5, 0.0, 1.0), 3, 1);
  CHECK_FORMULA(relu, x < 0 ? 0 : x, 0);
  check(
      "elu", [](column x, column) { return etch::elu(x, 1); },
      [](double x, double) { return x < 0 ? std::expm1(x) : x; }, 6);
}

TEST_CASE("pow keeps its bound, and is exact where a small whole power is") {
  const auto power = [](column x, column y) { return etch::pow(x, y); };
  const reference exact = [](double x, double y) { return std::pow(x, y); };
  std::mt19937 generator(1);
  std::uniform_real_distribution<double> logarithm(-110, 95);
  pairs wide;
  for (const float x : arguments()) {
    const double y = logarithm(generator) / std::log(std::abs(double{x}));
    wide.add(x, x < 0 ? std::round(y) : y);
  }
  check("pow", power, exact, 5, 0, wide.x, wide.y);

  pairs whole;
  whole.x.clear();
  whole.y.clear();
  for (int base = -4096; base <= 4096; ++base) {
    for (int exponent = 0; exponent <= 24; ++exponent) {
      if (std::abs(std::pow(base, exponent)) <= 0x1p24) whole.add(base, exponent);
    }
    whole.add(base * base, 0.5);
  }
  check("whole pow", power, exact, 0, 0, whole.x, whole.y);
}

TEST_CASE("fmod is exact, and mod takes the divisor's sign") {
  std::mt19937 generator(2);
  std::uniform_real_distribution<double> quotient(-2000, 2000);
  pairs all;
  for (const float y : arguments()) all.add(y * quotient(generator), y);
  for (const float y : arguments()) all.add(y * std::round(quotient(generator)), y);
  for (const float y : arguments()) all.add(arguments()[generator() % arguments().size()], y);
  check(
      "fmod", [](column x, column y) { return etch::fmod(x, y); },
      [](double x, double y) { return std::fmod(x, y); }, 0, 0, all.x, all.y);
  const etch::tensor<float, 4> wrapped =
      etch::mod(etch::tensor<float, 4>{7, -7, 7, -7}, etch::tensor<float, 4>{3, 3, -3, -3});
  CHECK(floats(wrapped.begin(), wrapped.end()) == floats{1, 2, -2, -1});
}
