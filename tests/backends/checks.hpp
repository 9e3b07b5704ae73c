// What the kernel test's parts share. It runs bare, so it reports through `response.bin`.
#pragma once

#include "etch/etch.hpp"
#include "fenced.hpp"
#include "platform.hpp"

namespace checks {

using etch::index_t;
using std::int32_t;
using std::int8_t;
#if defined(MODEL_VNNI)
// `vpdpbusd` in plain C++, for the machines and emulators that lack it.
struct modelled_vnni : etch::simd::desktop_steps {
  static constexpr auto quads = etch::simd::quad_inputs::unsigned_bytes;
  static vector add_quads(vector sums, vector inputs, vector weights) {
    for (unsigned byte = 0; byte < sizeof(vector); ++byte) {
      const int product = static_cast<std::uint8_t>(inputs[byte / 4] >> (byte % 4 * 8)) *
                          static_cast<int8_t>(weights[byte / 4] >> (byte % 4 * 8));
      sums[byte / 4] = static_cast<int32_t>(std::int64_t{sums[byte / 4]} + product);
    }
    return sums;
  }
};
using tested = etch::simd::desktop<etch::simd::portable, modelled_vnni>;
#else
using tested = etch::simd::native;
#endif
using oracle = etch::simd::portable;

ETCH_NOINLINE inline void say(const char* text) {
  for (; *text != '\0'; ++text) platform::write(text, 1);
}

ETCH_NOINLINE inline void report(const char* name, const char* claim, bool holds) {
  for (const char* part : {holds ? "ok " : "FAILED ", name, ": ", claim, "\n"}) say(part);
}

inline std::uint32_t random_bits() {
  static std::uint32_t state = 1;
  state = state * 1664525U + 1013904223U;
  return state >> 8U;
}

// One byte in four is an extreme.
ETCH_NOINLINE inline int8_t random_byte() {
  const std::uint32_t bits = random_bits() >> 8U;
  if (bits % 4 == 0) return static_cast<int8_t>(bits % 8 == 0 ? -128 : 127);
  return static_cast<int8_t>(bits >> 8U);
}

template <class Tensor>
void randomise(Tensor& stored) {
  for (auto& each : stored) {
    each = random_byte();
    if constexpr (sizeof each == 2)
      each = static_cast<std::int16_t>(256 * each + 128 + random_byte());
  }
}

// Whether `got` is `exact` rounded once: within half a step, and a margin for the multiplier.
ETCH_NOINLINE inline bool is_rounded(int32_t got, double exact,
                                     etch::quantised::range limits = {}) {
  const double clamped = exact < limits.low    ? limits.low
                         : exact > limits.high ? limits.high
                                               : exact;
  return got - clamped < 0.505 && clamped - got < 0.505;
}

// A tensor in one of the fenced areas, holding `source` in the given order.
template <class Order, class Source>
auto fenced_copy(std::size_t area, fenced::side against, const Source& source) {
  using T = etch::dtype_of<Source>;
  using shape = etch::shape_of<Source>;
  etch::basic_view<T, shape, Order> copy(fenced::buffer<T, shape::capacity>(area, against));
  etch::assign<oracle>(copy, source);
  return copy;
}

// Evaluates with exactly the scratch that the expression asks for.
template <class Backend, class Destination, class Source>
void assign_tightly(Destination&& destination, const Source& source, fenced::side against) {
  constexpr index_t bytes = etch::scratch_bytes<std::decay_t<Destination>, Source, Backend>;
  auto* const memory = fenced::buffer<int8_t, bytes>(4, against);
  for (index_t at = 0; at < bytes; ++at) memory[at] = random_byte();
  etch::assign<Backend>(destination, source, etch::scratch<bytes>{memory});
}

// Whether `source` on Backend gives `wanted`, into a destination that is stored in Order.
template <class Backend, class Order, class Source, class Wanted>
bool gives(const Source& source, const Wanted& wanted, fenced::side against) {
  auto got = fenced_copy<Order>(0, against, ~wanted);
  assign_tightly<Backend>(got, source, against);
  static Wanted ordered;
  etch::assign<oracle>(ordered, got);
  for (index_t at = 0; at < wanted.size(); ++at) {
    if (ordered.data()[at] != wanted.data()[at]) return false;
  }
  return true;
}

inline constexpr fenced::side both_sides[] = {fenced::side::start, fenced::side::end};

}  // namespace checks
