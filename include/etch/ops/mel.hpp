// A mel filterbank: triangular filters that are evenly spaced on the mel scale. A bin feeds at most
// two of them, so only the weights that are not 0 are stored.
#pragma once

#include "etch/core/constant_math.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/ops/spectrum.hpp"

namespace etch::ETCH_BUILD {

// HTK's is logarithmic throughout, and Slaney's is linear below 1 kHz.
enum class mel_scale : unsigned char { htk, slaney };
// Triangles with a height of 1, or with an area of 1 over hertz.
enum class mel_norm : unsigned char { none, slaney };

namespace detail {

inline constexpr double slaney_step = constant::log(6.4) / 27;

// Only the spacing matters, so HTK's factor is left out.
constexpr double to_mel(double hertz, mel_scale scale) {
  if (scale == mel_scale::htk) return constant::log(1 + hertz / 700);
  return hertz < 1000 ? hertz * 0.015 : 15 + constant::log(hertz / 1000) / slaney_step;
}

constexpr double from_mel(double mel, mel_scale scale) {
  if (scale == mel_scale::htk) return 700 * (constant::exp(mel) - 1);
  return mel < 15 ? mel / 0.015 : 1000 * constant::exp((mel - 15) * slaney_step);
}

// A sum of products that is exact until it is rounded. No weight is negative, and they may be
// narrower.
template <class T, class Weight>
ETCH_NOINLINE T weighted_sum(const T* values, const Weight* weights, index_t count) {
  if constexpr (std::is_same_v<T, Weight>) {
    exact_sum<T> sum;
    for (index_t at = 0; at < count; ++at) sum.add(values[at], weights[at]);
    return sum.rounded();
  } else if constexpr (!is_thumb1) {
    std::int64_t sum = 0;
    for (index_t at = 0; at < count; ++at) sum += std::int64_t{values[at].bits} * weights[at].bits;
    return T::from_bits(shifted_to_nearest(sum, Weight::fraction_bits));
  } else {
    // A product is three digits of 16 bits, and up to 65535 of each can be summed in a word.
    std::int32_t top = 0;
    std::uint32_t middle = 0;
    std::uint32_t bottom = 0;
    for (const T* const end = values + count; values != end; ++values, ++weights) {
      const std::int32_t weight = static_cast<std::uint16_t>(weights->bits);
      const std::int32_t lower = static_cast<std::uint16_t>(values->bits) * weight;
      const std::int32_t upper = (values->bits >> 16) * weight + (lower >> 16);
      top += upper >> 16;
      middle += static_cast<std::uint16_t>(upper);
      bottom += static_cast<std::uint16_t>(lower);
    }
    return T::from_bits(2 * (std::int64_t{top} * 0x10000 + middle) +
                        shifted_to_nearest(bottom, Weight::fraction_bits));
  }
}

// Each of `spans` is a filter's first bin and its number of bins. V is T, or a vector of floats.
template <class V, class T, class Weight>
ETCH_NOINLINE void apply_filters(T* to, const T* from, index_t frames, index_t bins,
                                 const Weight* all_weights, const std::uint16_t* spans,
                                 index_t filters) {
  for (index_t frame = 0; frame < frames; ++frame, from += bins) {
    const Weight* weights = all_weights;
    for (index_t filter = 0; filter < filters; ++filter) {
      const T* const first = from + spans[2 * filter];
      if constexpr (is_fixed<T>) {
        *to++ = weighted_sum(first, weights, spans[2 * filter + 1]);
      } else {
        V sum(T{});
        simd::for_each_vector<V>(spans[2 * filter + 1], [&](index_t at, auto count) ETCH_LAMBDA {
          sum =
              simd::fma(simd::load<V>(first + at, count), simd::load<V>(weights + at, count), sum);
        });
        *to++ = simd::fold(sum, [](auto a, auto b) ETCH_LAMBDA { return a + b; });
      }
      weights += spans[2 * filter + 1];
    }
  }
}

template <class Source, class Weights, class Spans>
struct filterbank_operator : writes_rows {
  using value_type = dtype_of<Source>;
  static constexpr index_t filters = shape_of<Spans>::extents[0];
  static constexpr index_t bins = extent_from_last<Source, 1>;
  static constexpr dims declared = with_last_axes(shape_of<Source>::extents, 1, {1, {filters}});
  using shape_type = shape_from<declared>;

  static constexpr index_t scratch(int workers) { return Source::scratch(workers); }
  static dims extents(const Source& source, const Weights& /*weights*/, const Spans& /*spans*/) {
    return with_last_axes(extents_of(source), 1, {1, {filters}});
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source, const Weights& weights,
                                  const Spans& spans) {
    value_type* const to = locate<value_type>(context, destination).data;
    const value_type* const from = locate<const value_type>(context, source).data;
    using V = simd::fitted<simd::vector_of<typename Context::backend, value_type>, 8>;
    apply_filters<V>(to, from, source.size() / bins, bins, weights.storage.data(),
                     spans.storage.data(), filters);
  }
};

}  // namespace detail

// Filters over the bins of a real transform of Length samples. A `static constexpr` one is in
// flash.
template <index_t Filters, index_t Length, class T = float>
class mel_filterbank {
 public:
  static constexpr index_t bins = Length / 2 + 1;
  static_assert(Filters > 0 && Length > 0 && bins <= UINT16_MAX &&
                    (std::is_floating_point_v<T> || (is_fixed<T> && sizeof(T) > 1)),
                "etch: a filterbank is of float, double, q15 or q31, and has static sizes and at "
                "most 65535 bins");

  constexpr explicit mel_filterbank(double sample_rate)
      : mel_filterbank(sample_rate, 0, sample_rate / 2) {}

  // The edges are in hertz, and have to rise from 0 or above to at most half the sample rate.
  constexpr mel_filterbank(double sample_rate, double lowest, double highest,
                           mel_scale scale = mel_scale::htk, mel_norm norm = mel_norm::none) {
    if (!(lowest >= 0 && lowest < highest && 2 * highest <= sample_rate && sample_rate < 1e15)) {
      fault(status::invalid_value);
    }
    const double start = detail::to_mel(lowest, scale);
    const double step = (detail::to_mel(highest, scale) - start) / (Filters + 1);
    const auto hertz = [&](index_t bin) { return static_cast<double>(bin) * sample_rate / Length; };
    double left = lowest;
    double peak = detail::from_mel(start + step, scale);
    T* weight = weights_.data();
    for (index_t filter = 0, first = 0; filter < Filters; ++filter) {
      const double edge =
          filter + 1 == Filters
              ? highest
              : detail::from_mel(start + step * static_cast<double>(filter + 2), scale);
      const double right = edge > peak ? edge : peak;  // in order despite rounding
      const double height = norm == mel_norm::slaney ? 2 / (right - left) : 1;
      while (first < bins && hertz(first) <= left) ++first;
      index_t bin = first;
      for (; bin < bins && hertz(bin) < right; ++bin) {
        const double foot = hertz(bin) < peak ? left : right;
        *weight++ = static_cast<T>(height * (hertz(bin) - foot) / (peak - foot));
      }
      spans_.data()[2 * filter] = static_cast<std::uint16_t>(first);
      spans_.data()[2 * filter + 1] = static_cast<std::uint16_t>(bin - first);
      left = peak;
      peak = right;
    }
  }

  // From (..., bins) to (..., Filters). The expression refers to this filterbank. One of q15
  // also takes and gives q31.
  template <class Spectra, detail::if_operands<Spectra> = 0>
  ETCH_INLINE auto operator()(Spectra&& spectra) const& {
    using given =
        std::conditional_t<std::is_same_v<T, q15> && std::is_same_v<dtype_of<Spectra>, q31>, q31,
                           T>;
    if constexpr (!detail::keeps_dtype_rules<fn::on_anything, given, Spectra, tensor<given>>()) {
      return detail::ill_formed{};
    } else if constexpr (detail::extent_from_last<Spectra, 1> != bins) {
      static_assert(detail::never<Spectra>,
                    "etch: a filterbank takes one number for each bin, along the last axis");
      return detail::ill_formed{};
    } else {
      return filtered(detail::in_rows(static_cast<Spectra&&>(spectra)), detail::as_node(weights_),
                      detail::as_node(spans_));
    }
  }
  template <class Spectra>
  void operator()(Spectra&& would_dangle) const&& = delete;

 private:
  template <class... Nodes>
  ETCH_INLINE static auto filtered(const Nodes&... nodes) {
    return detail::computed<detail::filterbank_operator<Nodes...>, Nodes...>(nodes...);
  }

  tensor<T, 2 * bins> weights_;
  tensor<std::uint16_t, Filters, 2> spans_;
};

}  // namespace etch::ETCH_BUILD
