// How pooling combines bytes.
#pragma once

#include <type_traits>

#include "etch/kernels/pooling.hpp"
#include "etch/kernels/quantised/along_row.hpp"
#include "etch/kernels/quantised/bytes.hpp"

namespace etch::ETCH_BUILD::quantised {

struct averaging {
  std::int32_t input_zero, multiplier;
  output_stage stage;
};

// The most values that one average takes.
inline constexpr index_t widest_average = index_t{1} << 20;

constexpr averaging averaging_for(scaling input, scaling output, range limits = {}) {
  // A mean has a fraction, so its factor is not capped as a whole sum's is.
  using namespace kernels::int8;
  const double factor = double{input.scale} / output.scale;
  const std::int32_t bits = fraction_bits(factor, power_of_two(31) - 1, 32);
  return {input.zero,
          static_cast<std::int32_t>(nearest_integer(factor * power_of_two(bits))),
          {output.zero, limits, bits, true}};
}

}  // namespace etch::ETCH_BUILD::quantised

namespace etch::ETCH_BUILD::kernels::int8 {

constexpr int mean_fraction_bits(index_t taps) {
  int bits = 22;
  while (taps > index_t{1} << (30 - bits)) --bits;
  return bits;
}

// The division is exact wherever the mean ends in a half, so halves go to even.
template <index_t MostTaps>
ETCH_INLINE std::int32_t average(std::int32_t sum, std::int32_t count,
                                 const quantised::averaging& parameters) {
  static_assert(MostTaps <= quantised::widest_average, "etch: the window is too large for int8");
  constexpr int fraction = mean_fraction_bits(MostTaps);
  constexpr std::int32_t one = std::int32_t{1} << fraction;
  const std::int32_t mean = sum / count * one + sum % count * one / count;
  output_stage stage = parameters.stage;
  stage.bits += fraction;
  return requantise(mean, parameters.multiplier, stage);
}

// The most values that `averages` takes.
inline constexpr index_t small_window = 200;

// What `averages` needs of the number of values.
struct divider {
  static constexpr int fraction = mean_fraction_bits(small_window);

  std::int32_t count;
  std::int32_t quotient = (1 << fraction) / count;
  std::int32_t remainder = (1 << fraction) % count;
  std::int32_t reciprocal =
      INT32_MAX / count + (INT32_MAX % count >= count / 2 && count > 1 ? 1 : 0);
};

// The same bits as `average`, for a vector of sums, with no division and no 64-bit product.
template <class W>
ETCH_INLINE W averages(W sums, const divider by, const quantised::averaging& parameters) {
  W mean = sums * W::splat(by.quotient);
  if (by.remainder != 0) {
    // What is left is divided by a rounding product. First it is moved towards zero by just under
    // half of the count, so that the quotient is truncated.
    const W twice = sums * W::splat(2 * by.remainder);
    const W moved = twice + ((twice >> 31) & W::splat(2 * (by.count - 1))) - W::splat(by.count - 1);
    mean = W::add_high(mean, moved, W::splat(by.reciprocal));
  }
  // The product's high word is rounded, and the sign of its low word says which way. That sign
  // becomes one more bit, so that only a true half looks like one.
  const W multiplier = W::splat(parameters.multiplier);
  const W high = W::high(mean, multiplier);
  const W steps = high + high + W::min(W::max(mean * multiplier, W::splat(-1)), W::splat(1));
  // A factor with fewer bits than this allows saturates every mean but 0 either way.
  const int bits = static_cast<int>(max_of(parameters.stage.bits + divider::fraction - 31, 2));
  const W result = W::shift_to_even(steps, bits, parameters.stage.zero);
  const quantised::range limits = parameters.stage.limits;
  if (limits.is_full()) return result;
  return W::min(W::max(result, W::splat(limits.low)), W::splat(limits.high));
}

// Hands `count` results to an epilogue. `store(to)` writes them side by side.
template <class T, int Lanes, class Epilogue, class Writer, class Store>
ETCH_INLINE void put_results(const Writer& writer, index_t channel, int count, Store store) {
  if constexpr (Epilogue::is_plain && Writer::contiguous) {
    store(writer.data + channel);
  } else {
    T each[Lanes];
    store(each);
    for (int lane = 0; lane < count; ++lane) writer.put(channel + lane, each[lane]);
  }
}

// Whether `lane_maxima` serves so many contiguous channels. A count that is not known is negative.
template <class Lanes, class T>
constexpr bool has_lane_maxima(index_t channels) {
  return is_integer<T> && sizeof(T) <= 2 && Lanes::takes(simd::lane_work::additive, sizeof(T)) &&
         channels != 0 &&
         (Lanes::has_quick_parts ||
          (channels > 0 && channels * index_t{sizeof(T)} % Lanes::bytes == 0));
}

// Maxima of small integers, in lanes of their own width.
template <class Lanes, class T>
struct lane_maxima {
  using V = simd::int_vector<T, Lanes>;
  using vector = V;
  static constexpr pooling kind = pooling::max;
  static constexpr int lanes = V::lanes;
  static constexpr bool cascades = false;

  ETCH_INLINE static V identity() { return V(std::numeric_limits<T>::min()); }
  template <class Count>
  ETCH_INLINE static V add(V total, const T* from, index_t /*stride*/, Count count) {
    return V::max(total, V::load(from, as_taken(count)));
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE static void put(const Writer& writer, index_t channel, V total, Count count,
                              index_t /*inside*/, index_t /*divisor*/) {
    put_results<T, lanes, Epilogue>(writer, channel, simd::lane_count<V>(count),
                                    [&](T* to) ETCH_LAMBDA { total.store(to, as_taken(count)); });
  }

 private:
  template <class Count>
  ETCH_INLINE static auto as_taken([[maybe_unused]] Count count) {
    if constexpr (V::has_quick_parts) {
      return count;
    } else {
      return simd::whole{};
    }
  }
};

// Any pooling, in lanes of int32. Unless its channels are Contiguous, W is an `int32_array`.
// With TakesRuns it has one lane, and the taps in each row of a window lie together.
template <pooling Kind, class Integers, class W, index_t MostTaps, bool Contiguous, bool TakesRuns>
struct combiner {
  using vector = W;
  static constexpr pooling kind = Kind;
  static constexpr int lanes = W::lanes;
  static constexpr bool cascades = false;

  static constexpr bool takes_runs = TakesRuns;

  const std::int8_t* end;  // of the input
  quantised::averaging parameters;

  ETCH_INLINE static W identity() { return W::splat(Kind == pooling::max ? simd::lowest_byte : 0); }
  template <class Count>
  [[nodiscard]] ETCH_INLINE W add(W total, const std::int8_t* from, [[maybe_unused]] index_t stride,
                                  Count count) const {
    W next;
    if constexpr (!Contiguous) {
      next = W::from([&](int at) ETCH_LAMBDA { return at < used(count) ? from[at * stride] : 0; });
    } else if constexpr (simd::is_int_vector<W> && simd::has_quick_parts<W>) {
      next = W::load(from, count);
    } else if constexpr (Integers::vector::lanes == 1 && lanes > 1 &&
                         std::is_same_v<Count, simd::whole>) {
      simd::int32_group<typename Integers::scalar, lanes>::load(from).store(next.lane);
    } else {
      next = widen<W>(from, used(count), end);
    }
    return Kind == pooling::max ? W::max(total, next) : total + next;
  }
  [[nodiscard]] ETCH_INLINE W add_run(W total, const std::int8_t* from, index_t length) const {
    if constexpr (Kind == pooling::max) {
      return W::max(total, W::splat(fixed::peak_of<Integers, true>(from, 1, length)));
    } else {
      return total + W::splat(fixed::total_of<Integers>(from, length));
    }
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE void put(const Writer& writer, index_t channel, W total, Count count,
                       [[maybe_unused]] index_t inside, [[maybe_unused]] index_t divisor) const {
    put_results<std::int8_t, lanes, Epilogue>(
        writer, channel, used(count), [&](std::int8_t* to) ETCH_LAMBDA {
          if constexpr (Kind == pooling::max) {
            total.narrow(to, used(count));
          } else {
            std::int32_t sums[max_of(lanes, Integers::vector::lanes)];
            (total + W::splat(-static_cast<std::int32_t>(inside) * parameters.input_zero))
                .store(sums);
            finish(to, sums, used(count), static_cast<std::int32_t>(divisor));
          }
        });
  }

 private:
  static constexpr int used(simd::whole /*all*/) { return lanes; }
  static constexpr int used(int count) { return count; }

  ETCH_INLINE void finish(std::int8_t* to, const std::int32_t* sums, int length,
                          std::int32_t divisor) const {
    if constexpr (MostTaps <= small_window) {
      using finishing = std::conditional_t<lanes == 1, fixed::scalars_of<Integers>, Integers>;
      constexpr divider whole_window{MostTaps};
      const divider by = divisor == MostTaps ? whole_window : divider{divisor};
      fixed::along_row<finishing>(length, [&](auto each, index_t at, auto count) ETCH_LAMBDA {
        averages(decltype(each)::load(sums + at, count), by, parameters)
            .store_saturated(to + at, count);
      });
    } else {
      for (int at = 0; at < length; ++at)
        to[at] = static_cast<std::int8_t>(average<MostTaps>(sums[at], divisor, parameters));
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
