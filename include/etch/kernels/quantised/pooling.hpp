// How pooling combines quantised values.
#pragma once

#include <type_traits>

#include "etch/kernels/pooling.hpp"
#include "etch/kernels/quantised/along_row.hpp"
#include "etch/kernels/quantised/bytes.hpp"

namespace etch::ETCH_BUILD::quantised {

// The requantisation parameters of an average of T, which is int8 or int16.
template <class T>
struct averaging_of {
  // The most values that one average takes.
  static constexpr index_t widest = index_t{1} << (sizeof(T) == 1 ? 20 : 15);

  std::int32_t input_zero, multiplier;
  output_stage stage;

  // A mean of int16 has 14 bits of fraction, so its result's step cannot be 4,096 times finer.
  [[nodiscard]] constexpr bool is_fine() const { return sizeof(T) == 1 || stage.bits >= 19; }
};
using averaging = averaging_of<std::int8_t>;

template <class T = std::int8_t>
constexpr averaging_of<T> averaging_for(scaling input, scaling output, range limits = range_of<T>) {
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

constexpr int mean_fraction_bits(index_t taps, int element_bytes) {
  int bits = 30 - 8 * element_bytes;
  while (taps > index_t{1} << (30 - bits)) --bits;
  return bits;
}

// The division is exact wherever the mean ends in a half, so halves go to even.
template <index_t MostTaps, class T>
ETCH_INLINE std::int32_t average(std::int32_t sum, std::int32_t count,
                                 const quantised::averaging_of<T>& parameters) {
  static_assert(MostTaps <= quantised::averaging_of<T>::widest,
                "etch: the window is too large for a quantised average");
  constexpr int fraction = mean_fraction_bits(MostTaps, sizeof(T));
  constexpr std::int32_t one = std::int32_t{1} << fraction;
  const std::int32_t mean = sum / count * one + sum % count * one / count;
  output_stage stage = parameters.stage;
  stage.bits += fraction;
  return requantise(mean, parameters.multiplier, stage);
}

// The most values that `averages` takes.
template <class T>
inline constexpr index_t small_window = sizeof(T) == 1 ? 200 : 30;

// What `averages` needs of the number of values.
template <class T>
struct divider {
  static constexpr int fraction = mean_fraction_bits(small_window<T>, sizeof(T));

  std::int32_t count;
  std::int32_t quotient = (1 << fraction) / count;
  std::int32_t remainder = (1 << fraction) % count;
  std::int32_t reciprocal =
      INT32_MAX / count + (INT32_MAX % count >= count / 2 && count > 1 ? 1 : 0);
};

// The same bits as `average`, for a vector of sums, with no division.
template <class W, class T>
ETCH_INLINE W averages(W sums, const divider<T> by, const quantised::averaging_of<T>& parameters) {
  W mean = sums * W::splat(by.quotient);
  if (by.remainder != 0) {
    // What is left is divided by a rounding product. First it is moved towards zero by just under
    // half of the count, so that the quotient is truncated.
    const W twice = sums * W::splat(2 * by.remainder);
    const W moved = twice + ((twice >> 31) & W::splat(2 * (by.count - 1))) - W::splat(by.count - 1);
    mean = W::add_high(mean, moved, W::splat(by.reciprocal));
  }
  // The product's high word gets one more bit, which says whether there is anything in its low
  // word, so that only a true half looks like one.
  W steps;
  if constexpr (W::lanes == 1) {
    const std::int64_t product = detail::long_product(mean.lane[0], parameters.multiplier);
    steps = W::splat(2 * static_cast<std::int32_t>(product >> 32) +
                     (static_cast<std::uint32_t>(product) != 0 ? 1 : 0));
  } else {
    // `high` is rounded, and the sign of the low word says which way.
    const W multiplier = W::splat(parameters.multiplier);
    const W high = W::high(mean, multiplier);
    steps = high + high + W::min(W::max(mean * multiplier, W::splat(-1)), W::splat(1));
  }
  // A factor with fewer bits than this allows saturates every mean but 0 either way.
  const int bits = static_cast<int>(max_of(parameters.stage.bits + divider<T>::fraction - 31, 2));
  const W result = W::shift_to_even(steps, bits, parameters.stage.zero);
  const quantised::range limits = parameters.stage.limits;
  if (__builtin_expect(limits.high - limits.low == (1 << 8 * sizeof(T)) - 1, 1)) return result;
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
         (Lanes::has_quick_parts ? channels != 0 : channels > 0);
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
    return V::max(total, V::load(from, count));
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE static void put(const Writer& writer, index_t channel, V total, Count count,
                              index_t /*inside*/, index_t /*divisor*/) {
    put_results<T, lanes, Epilogue>(writer, channel, simd::lane_count<V>(count),
                                    [&](T* to) ETCH_LAMBDA { total.store(to, count); });
  }
};

// Any pooling of T, in lanes of int32. Unless its channels are Contiguous, W is an `int32_array`.
// With TakesRuns it has one lane, and the taps in each row of a window lie together.
template <pooling Kind, class T, class Integers, class W, index_t MostTaps, bool Contiguous,
          bool TakesRuns>
struct combiner {
  using vector = W;
  static constexpr pooling kind = Kind;
  static constexpr int lanes = W::lanes;
  static constexpr bool cascades = false;

  static constexpr bool takes_runs = TakesRuns;

  const T* end;  // of the input
  quantised::averaging_of<T> parameters;

  ETCH_INLINE static W identity() {
    return W::splat(Kind == pooling::max ? std::numeric_limits<T>::min() : 0);
  }
  template <class Count>
  [[nodiscard]] ETCH_INLINE W add(W total, const T* from, [[maybe_unused]] index_t stride,
                                  Count count) const {
    constexpr bool is_scalar = !Contiguous || Integers::vector::lanes == 1;
    constexpr bool is_whole = Contiguous && std::is_same_v<Count, simd::whole>;
    W next;
    if constexpr (is_scalar && is_whole && sizeof(T) == 1 && Kind != pooling::max) {
      return Integers::add_widened(total, from);
    } else if constexpr (is_scalar && is_whole && lanes > 1) {
      simd::int32_group<typename Integers::scalar, lanes>::load(from).store(next.lane);
    } else if constexpr (is_scalar) {
      next = W::from([&](int at) ETCH_LAMBDA { return at < used(count) ? from[at * stride] : 0; });
    } else if constexpr (simd::is_int_vector<W> && (simd::has_quick_parts<W> || sizeof(T) > 1)) {
      next = W::load(from, count);
    } else {
      next = widen<W>(from, used(count), end);
    }
    return Kind == pooling::max ? W::max(total, next) : total + next;
  }
  [[nodiscard]] ETCH_INLINE W add_run(W total, const T* from, index_t length) const {
    if constexpr (Kind == pooling::max) {
      return W::max(total, W::splat(fixed::peak_of<Integers, true>(from, 1, length)));
    } else {
      return total + W::splat(fixed::total_of<Integers>(from, length));
    }
  }
  template <class Epilogue, class Writer, class Count>
  ETCH_INLINE void put(const Writer& writer, index_t channel, W total, Count count,
                       [[maybe_unused]] index_t inside, [[maybe_unused]] index_t divisor) const {
    put_results<T, lanes, Epilogue>(writer, channel, used(count), [&](T* to) ETCH_LAMBDA {
      if constexpr (Kind == pooling::max) {
        total.narrow(to, used(count));
      } else {
        finish(to, total + W::splat(-static_cast<std::int32_t>(inside) * parameters.input_zero),
               used(count), static_cast<std::int32_t>(divisor));
      }
    });
  }

 private:
  static constexpr int used(simd::whole /*all*/) { return lanes; }
  static constexpr int used(int count) { return count; }

  ETCH_INLINE void finish(T* to, W total, int length, std::int32_t divisor) const {
    std::int32_t sums[max_of(lanes, Integers::vector::lanes)];
    total.store(sums);
    if constexpr (MostTaps <= small_window<T>) {
      constexpr divider<T> whole_window{MostTaps};
      const divider<T> by = divisor == MostTaps ? whole_window : divider<T>{divisor};
      const auto divide = [&](auto each, index_t at, auto count) ETCH_LAMBDA {
        averages(decltype(each)::load(sums + at, count), by, parameters)
            .store_saturated(to + at, count);
      };
      if constexpr (lanes == 1 || Integers::vector::lanes == 1) {
        for_each_step<!spares_code>(length, [&](index_t at) ETCH_LAMBDA {
          divide(typename Integers::scalar{}, at, simd::whole{});
        });
      } else {
        fixed::along_row<Integers>(length, divide);
      }
    } else {
      for (int at = 0; at < length; ++at)
        to[at] = static_cast<T>(average<MostTaps>(sums[at], divisor, parameters));
    }
  }
};

}  // namespace etch::ETCH_BUILD::kernels::int8
