// Element-wise work and reductions on integers and in fixed point, against exact arithmetic in 64
// bits.
#pragma once

#include "checks.hpp"

namespace checks {

using std::int64_t;

// More than one vector of every back end, and a whole number of none.
inline constexpr index_t row = 277;

template <class T>
using bits_type = etch::detail::stored_as<T>;
template <class T>
inline constexpr int width = 8 * sizeof(T);

// Half are at or near the ends of the range, or small enough to be a distance.
template <class T>
ETCH_NOINLINE T random_element() {
  using limits = std::numeric_limits<bits_type<T>>;
  const std::uint32_t kind = random_bits() >> 8U;
  const auto near = static_cast<int64_t>(kind / 8 % 3);
  const int64_t any = random_bits() << 8U ^ random_bits() >> 4U;
  const int64_t choices[] = {limits::min() + near / 2, limits::max() - near, near - 1, any % 35};
  return etch::bit_cast<T>(static_cast<bits_type<T>>(kind % 8 < 4 ? choices[kind % 8] : any));
}

// It ends at a fence.
template <class T, index_t... Extents>
etch::view<T, Extents...> random_view(std::size_t area) {
  const etch::view<T, Extents...> all(fenced::buffer<T, (Extents * ...)>(area, fenced::side::end));
  for (T& each : all) each = random_element<T>();
  return all;
}

template <class T>
int64_t number(T value) {
  return etch::detail::bits_of(value);
}

// As T holds it: saturated in fixed point, and otherwise wrapped.
template <class T>
int64_t held(int64_t exact) {
  using limits = std::numeric_limits<bits_type<T>>;
  if (!etch::is_fixed<T>) return static_cast<bits_type<T>>(exact);
  return exact < limits::min() ? limits::min() : exact > limits::max() ? limits::max() : exact;
}

inline int64_t nearest_quotient(int64_t sum, int64_t count) {
  const int64_t twice = 2 * sum + count;
  return twice / (2 * count) - (twice % (2 * count) < 0 ? 1 : 0);
}

template <class T>
int64_t product(int64_t a, int64_t b) {
  if (etch::is_fixed<T>) return held<T>((a * b + (int64_t{1} << (width<T> - 2))) >> (width<T> - 1));
  return held<T>(
      static_cast<int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)));
}

template <class T, class U = T, class Expression, class Exact>
ETCH_NOINLINE void check_each(const char* claim, Expression expression, Exact exact) {
  const auto a = random_view<T, row>(1);
  const auto b = random_view<U, row>(2);
  using Result = etch::dtype_of<decltype(expression(a, b))>;
  const etch::view<Result, row> got(fenced::buffer<Result, row>(0, fenced::side::end));
  etch::assign<tested>(got, expression(a, b));
  bool holds = true;
  for (index_t at = 0; at < row; ++at)
    holds = holds && number(got(at)) == exact(number(a(at)), number(b(at)));
  report(etch::dtype_name<T>(), claim, holds);
}

template <class T>
void check_arithmetic_lanes() {
  check_each<T>(
      "sums", [](auto a, auto b) { return a + b - -b; },
      [](int64_t a, int64_t b) { return held<T>(held<T>(a + b) - held<T>(-b)); });
  check_each<T>("products", [](auto a, auto b) { return a * b; }, product<T>);
  check_each<T>(
      "extremes", [](auto a, auto b) { return max(abs(a), b) - min(a, relu(b)); },
      [](int64_t a, int64_t b) {
        const int64_t size = held<T>(a < 0 ? -a : a);
        const int64_t raised = b < 0 ? 0 : b;
        return held<T>((size > b ? size : b) - (a < raised ? a : raised));
      });
  check_each<T>(
      "choices", [](auto a, auto b) { return where(a < b || a == -b, a, sign(b)); },
      [](int64_t a, int64_t b) {
        const int64_t one = etch::is_fixed<T> ? int64_t{1} << (width<T> - 1) : 1;
        return a < b || a == held<T>(-b) ? a : held<T>(b > 0 ? one : b < 0 ? -one : 0);
      });
  check_each<T, bits_type<T>>(
      "shifts", [](auto a, auto b) { return (a << b) - (a >> b); },
      [](int64_t a, int64_t b) {
        const bool is_out = b < 0 || b >= width<T>;
        const int64_t beyond = etch::is_fixed<T> ? a * 0x7FFFFFFF * 2 : 0;
        return held<T>(held<T>(is_out ? beyond : a * (int64_t{1} << b)) - (a >> (is_out ? 63 : b)));
      });
}

template <class T>
ETCH_NOINLINE void check_reductions() {
  const auto a = random_view<T, row>(1);
  const auto rows = random_view<T, 3, 37>(2);
  int64_t sum = 0;
  index_t first_peak = 0;
  index_t last_trough = 0;
  for (index_t at = 0; at < row; ++at) {
    sum += number(a(at));
    if (a(at) > a(first_peak)) first_peak = at;
    if (a(at) <= a(last_trough)) last_trough = at;
  }
  bool holds = number(item(etch::sum(a))) == held<T>(sum) && item(reduce_max(a)) == a(first_peak) &&
               item(argmax(a)) == first_peak && item(last_argmin(a)) == last_trough;
  if constexpr (etch::is_fixed<T>)
    holds = holds && number(item(mean(a))) == nearest_quotient(sum, row);
  const etch::tensor<T, 3> along = etch::reduce_min<1>(rows);
  const etch::tensor<T, 37> across = etch::sum<0>(rows);
  T least = rows(2, 0);
  for (index_t at = 0; at < 37; ++at) {
    if (rows(2, at) < least) least = rows(2, at);
    holds = holds && number(across(at)) ==
                         held<T>(number(rows(0, at)) + number(rows(1, at)) + number(rows(2, at)));
  }
  if constexpr (etch::is_fixed<T>) {
    const etch::tensor<T, 3> means = etch::mean<1>(rows);
    int64_t last_row = 0;
    for (index_t at = 0; at < 37; ++at) last_row += number(rows(2, at));
    holds = holds && number(means(2)) == nearest_quotient(last_row, 37);
  }
  report(etch::dtype_name<T>(), "reductions", holds && along(2) == least);
}

inline void check_changes_of_width() {
  using etch::cast;
  using etch::q15;
  using etch::q31;
  using etch::q7;
  using std::int16_t;
  using std::uint8_t;
  check_each<int8_t, uint8_t>(
      "widening and cutting",
      [](auto a, auto b) {
        return cast<int16_t>(cast<int32_t>(a * a) * cast<int32_t>(~b ^ 3) * 9);
      },
      [](int64_t a, int64_t b) { return held<int16_t>(held<int8_t>(a * a) * (252 ^ b) * 9); });
  check_each<std::uint16_t, int32_t>(
      "bools", [](auto a, auto b) { return cast<int32_t>(a >= 300) < b && !cast<bool>(b & 1); },
      [](int64_t a, int64_t b) { return (a >= 300 ? 1 : 0) < b && b % 2 == 0 ? 1 : 0; });
  check_each<q31, q7>(
      "casts", [](auto a, auto b) { return cast<q15>(a) * cast<q15>(b + b); },
      [](int64_t a, int64_t b) {
        return product<q15>(held<q15>((a + 32768) >> 16), held<q7>(2 * b) * 256);
      });
  check_each<q15>(
      "floats and back",
      [](auto a, auto b) { return cast<q15>(cast<float>(a) * 2 + cast<float>(b)); },
      [](int64_t a, int64_t b) { return held<q15>(2 * a + b); });
  check_each<q15>(
      "literals", [](auto a, auto /*b*/) { return a * -0.25F + 1; },
      [](int64_t a, int64_t /*b*/) { return held<q15>(product<q15>(a, -8192) + 32767); });
  const auto table = random_view<int8_t, 256>(3);
  check_each<int8_t>(
      "tables", [&](auto a, auto /*b*/) { return etch::quantised::lookup(a, table.data()); },
      [&](int64_t a, int64_t /*b*/) { return number(table(a + 128)); });
}

template <class... T>
void check_types() {
  (check_arithmetic_lanes<T>(), ...);
}

inline void check_lanes() {
  check_types<int8_t, std::uint8_t, std::int16_t, std::uint16_t, int32_t, std::uint32_t, etch::q7,
              etch::q15, etch::q31>();
  check_reductions<std::uint8_t>();
  check_reductions<int32_t>();
  check_reductions<etch::q15>();
  check_reductions<etch::q31>();
  check_changes_of_width();
}

}  // namespace checks
