// ONNX's dtype rules, and the results that etch gives where C++ has undefined behaviour.
#include <catch2/catch_template_test_macros.hpp>

#include "support.hpp"

namespace {

using etch::dtype_of;
using etch::tensor;
using support::values_of;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

template <class F, class T, class... Rest>
T apply(T first, Rest... rest) {
  return etch::fn::invoke<F, T>(first, static_cast<T>(rest)...);
}

}  // namespace

TEST_CASE("types never promote, and literals take the tensor's") {
  const tensor<std::int8_t, 2> bytes{100, -100};
  const tensor<std::int64_t, 2> longs{5, -5};
  const tensor<float, 2> floats{1, 2};
  STATIC_CHECK(std::is_same_v<dtype_of<decltype(bytes + bytes)>, std::int8_t>);
  STATIC_CHECK(std::is_same_v<dtype_of<decltype(2.0 * floats)>, float>);
  STATIC_CHECK(std::is_same_v<dtype_of<decltype(floats < 1)>, bool>);
  STATIC_CHECK(std::is_same_v<dtype_of<decltype(etch::argmax(floats))>, std::int64_t>);
  CHECK(values_of(bytes + bytes) == std::vector<std::int8_t>{-56, 56});
  CHECK(values_of(longs / 2) == std::vector<std::int64_t>{2, -2});
  CHECK(values_of(longs % 3) == std::vector<std::int64_t>{2, -2});
  CHECK(values_of(etch::mod(longs, 3)) == std::vector<std::int64_t>{2, 1});
  CHECK(values_of(etch::where(true, floats, 0)) == std::vector<float>{1, 2});
  CHECK(values_of(etch::where(!(floats > 1) || longs == 0, 7, 8)) == std::vector{7, 8});
}

TEST_CASE("a literal that the type cannot hold is not compared") {
  const etch::tensor<std::uint8_t, 2> bytes{44, 255};
  CHECK(support::fault_of([&] { static_cast<void>(bytes == 300); }) == etch::status::invalid_value);
  CHECK(support::fault_of([&] { static_cast<void>(etch::max(bytes, -1)); }) ==
        etch::status::invalid_value);
  CHECK(support::values_of(bytes == 255) == std::vector{false, true});
}

TEST_CASE("a literal that the type cannot hold neither divides nor shifts") {
  const tensor<std::uint8_t, 2> bytes{44, 255};
  const auto refused = [](auto make) {
    return support::fault_of([&] { static_cast<void>(make()); }) == etch::status::invalid_value;
  };
  CHECK(refused([&] { return bytes / 300; }));
  CHECK(refused([&] { return bytes % 256; }));
  CHECK(refused([&] { return etch::mod(bytes, -3); }));
  CHECK(refused([&] { return etch::pow(bytes, 256); }));
  CHECK(refused([&] { return bytes >> 256; }));
  CHECK(refused([&] { return etch::where(bytes > 50, 0, 5'000'000'000); }));
  CHECK(refused([&] { return etch::quantised::dequantise(bytes, 0.5F, -1); }));
  CHECK(refused([&] { return etch::quantised::quantise(etch::cast<float>(bytes), {1, 128}); }));
  CHECK(values_of(bytes / 200) == std::vector<std::uint8_t>{0, 1});
}

TEST_CASE("batch_norm and a convolution's bias round halves once") {
  using etch::cast;
  using etch::float16;
  const tensor<float16, 1, 1, 2> x = cast<float16>(tensor<float, 1, 1, 2>{40000, 2048});
  const tensor<float16, 1> variance = cast<float16>(tensor<float, 1>{10000});
  CHECK(values_of(cast<float>(etch::batch_norm(x, 1, 0, -40000, variance, 0))) ==
        std::vector<float>{800, 420.5F});
  CHECK(values_of(cast<float>(etch::conv(x, x * 0 + 2, -84096))) == std::vector<float>{0});
}

TEST_CASE("a literal converts as a cast would") {
  const tensor<std::uint8_t, 2> bytes{44, 255};
  CHECK(values_of(bytes + -1) == std::vector<std::uint8_t>{43, 254});
}

TEMPLATE_TEST_CASE("integer arithmetic is defined for every operand", "", std::int8_t, std::uint8_t,
                   std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                   std::uint64_t) {
  using T = TestType;
  constexpr T top = std::numeric_limits<T>::max();
  constexpr T bottom = std::numeric_limits<T>::min();
  constexpr int width = sizeof(T) * 8;
  CHECK(apply<etch::fn::add>(top, 1) == bottom);
  CHECK(apply<etch::fn::subtract>(bottom, 1) == top);
  CHECK(apply<etch::fn::multiply>(top, top) == 1);
  CHECK(apply<etch::fn::negate>(bottom) == bottom);
  CHECK(apply<etch::fn::abs>(bottom) == bottom);
  CHECK(apply<etch::fn::divide>(top, 0) == 0);
  CHECK(apply<etch::fn::fmod>(top, 0) == 0);
  CHECK(apply<etch::fn::mod>(top, 0) == 0);
  CHECK(apply<etch::fn::divide>(bottom, -1) == bottom);
  CHECK(apply<etch::fn::fmod>(bottom, -1) == 0);
  CHECK(apply<etch::fn::shift_left>(T{1}, width) == 0);
  CHECK(apply<etch::fn::shift_left>(T{1}, -1) == 0);
  CHECK(apply<etch::fn::shift_left>(top, 1) == static_cast<T>(-2));
  CHECK(apply<etch::fn::shift_right>(top, width) == 0);
  CHECK(apply<etch::fn::shift_right>(bottom, width) ==
        static_cast<T>(std::is_signed_v<T> ? -1 : 0));
  CHECK(apply<etch::fn::pow>(T{3}, 4) == 81);
  CHECK(apply<etch::fn::pow>(T{2}, -1) == 0);
  CHECK(apply<etch::fn::pow>(static_cast<T>(-1), -3) == static_cast<T>(-1));

  CHECK(etch::convert<T>(not_a_number) == 0);
  CHECK(etch::convert<T>(infinity) == top);
  CHECK(etch::convert<T>(-1e30) == bottom);
  CHECK(etch::convert<T>(static_cast<double>(top)) == top);
  CHECK(etch::convert<T>(-1.9F) == static_cast<T>(std::is_signed_v<T> ? -1 : 0));
}

TEST_CASE("vector and scalar loops give the same defined results") {
  const tensor<float, 9> x{not_a_number, infinity, -infinity, 300, -300, 1.9F, -1.9F, 127, -0.0F};
  const std::vector<std::int8_t> wanted{0, 127, -128, 127, -128, 1, -1, 127, 0};
  CHECK(values_of(etch::cast<std::int8_t>(x)) == wanted);
  // A costly function beside it puts the cast in the vector loop.
  CHECK(values_of(etch::cast<std::int8_t>(x * etch::exp(etch::broadcast<9>(0.0F)))) == wanted);
  CHECK(values_of(etch::is_nan(etch::max(1, x)) && etch::is_nan(etch::min(x, 1))) ==
        values_of(x != x));
  CHECK(values_of(etch::clip(x, 2, 1))[3] == 1);
}

TEST_CASE("halves round once, to even, and keep every pattern") {
  int changed = 0;
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
    const auto half = etch::float16::from_bits(static_cast<std::uint16_t>(bits));
    const auto brain = etch::bfloat16::from_bits(static_cast<std::uint16_t>(bits));
    changed += !std::isnan(float{half}) && etch::float16(float{half}).bits != bits ? 1 : 0;
    changed += !std::isnan(float{brain}) && etch::bfloat16(float{brain}).bits != bits ? 1 : 0;
  }
  CHECK(changed == 0);
  CHECK(float{etch::float16(2049)} == 2048);
  CHECK(float{etch::float16(2051)} == 2052);
  CHECK(float{etch::float16(2049.0000001)} == 2050);
  CHECK(float{etch::float16(65520.0F)} == infinity);
  CHECK(float{etch::float16(0x1.8p-24F)} == 0x1p-23F);
  CHECK(float{etch::bfloat16(std::int64_t{0x10100000001})} == 0x1.02p40F);
  CHECK(std::isnan(float{etch::bfloat16(not_a_number)}));
  CHECK(float{etch::item(tensor<etch::float16, 1>{2048} + 1 + 1)} == 2048);
}

TEST_CASE("broadcasting is associative, at compile time as at run time") {
  namespace rules = etch::rules;
  std::vector<etch::dims> shapes{{}};
  for (const etch::index_t first : {0, 1, 2, 3}) {
    shapes.push_back({1, {first}});
    for (const etch::index_t second : {1, 2}) shapes.push_back({2, {first, second}});
  }
  int broken = 0;
  for (const auto& a : shapes) {
    for (const auto& b : shapes) {
      for (const auto& c : shapes) {
        const auto left = etch::detail::broadcast_all({a, b, c});
        const auto right = etch::detail::broadcast_all({c, b, a});
        broken += left.ok != right.ok || (left.ok && left.extents != right.extents) ? 1 : 0;
      }
    }
  }
  CHECK(broken == 0);
  STATIC_CHECK(rules::broadcast({2, {3, 1}}, {1, {4}}).extents == etch::dims{2, {3, 4}});
}
