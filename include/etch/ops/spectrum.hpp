// Fourier transforms as expressions, with NumPy's conventions. A complex number is a last axis of
// 2. The tables are constants that the compiler works out, one set for each length.
#pragma once

#include "etch/ops/fourier.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

template <class T, index_t Length>
inline constexpr tensor<T, Length, 2> roots_table = [] {
  tensor<T, Length, 2> table;
  T* const pairs = table.data();
  for (index_t at = 0; 2 * at <= Length; ++at) {
    const constant::point root = constant::on_circle(at, Length);
    const index_t opposite = (Length - at) % Length;
    pairs[2 * opposite] = pairs[2 * at] = static_cast<T>(root.cosine);
    pairs[2 * at + 1] = -(pairs[2 * opposite + 1] = static_cast<T>(root.sine));
  }
  return table;
}();

template <class T, index_t Length, index_t Points, index_t Columns>
inline constexpr tensor<T, 2, Points> turns_table = [] {
  tensor<T, 2, Points> table;
  T* const parts = table.data();
  const T* const roots = roots_table<T, Length>.data();
  for (index_t at = 0; at < Points; ++at) {
    const T* const root = roots + 2 * (Length / Points) * (at / Columns) * (at % Columns);
    parts[at] = root[0];
    parts[Points + at] = root[1];
  }
  return table;
}();

// Transforms of one length, with their tables and their scratch.
template <class T, index_t Length, index_t Components>
struct tabled_transform {
  static constexpr kernels::frame_kind kind = frame_kind_of(Length, Components);
  static constexpr index_t points = fourier_points(Length, kind);
  static constexpr index_t bins = Components == 2 ? Length : Length / 2 + 1;
  // Where RAM is scarce, the result's own memory is one of the two arrays to work in.
  static constexpr bool works_in_result = !ETCH_HOSTED && kind != kernels::frame_kind::real;
  static constexpr index_t array_bytes = scratch_for<T>(2 * points);
  static constexpr index_t bytes = (works_in_result ? 1 : 2) * array_bytes;

  // Many frames that are too short to fill vectors go side by side.
  static constexpr bool in_lanes(index_t frames) {
    return ETCH_HOSTED && std::is_same_v<T, float> && frames >= 4 && points < 64;
  }
  static constexpr index_t forward_bytes(index_t frames) {
    return in_lanes(frames) ? stft_scratch<T>(Length, Components, stft_lanes) : bytes;
  }

  template <index_t MostFrames, class Context>
  ETCH_INLINE static void forward(Context& context, const frame_batch<T>& batch) {
    using how = plan_for<Context>;
    T* const work = context.template take<T>(forward_bytes(MostFrames) / index_t{sizeof(T)});
    if constexpr (in_lanes(MostFrames) && simd::is_vector<typename how::Wide>) {
      transform_in_lanes<typename how::Wide, kind, how::wide_radices>(batch, tables<how>, work);
    } else {
      for (index_t at = 0; at < batch.total; ++at) {
        const auto [first, second] = arrays<how>(work, batch.spectrum(at));
        kernel<how>::forward(batch.spectrum(at), bins, apart_from(first, batch.frame(at), second),
                             batch.window, tables<how>, first, second);
      }
    }
  }

  template <class Context>
  ETCH_INLINE static void inverse(T* frame, const T* spectrum, T* work) {
    using how = plan_for<Context>;
    const auto [first, second] = arrays<how>(work, frame);
    kernel<how>::inverse(frame, apart_from(first, spectrum, second), static_cast<T>(1.0 / Length),
                         tables<how>, first, second);
  }

 private:
  template <class Context>
  using plan_for = frame_plan<typename Context::backend, T, Length, kind>;
  template <class How>
  using kernel = typename How::template alone<simd::has_shuffle<typename How::V>>;

  template <class How>
  static constexpr const T* turns() {
    if constexpr (simd::has_shuffle<typename How::V>) {
      return turns_table<T, Length, points, How::plan.columns>.data();
    } else {
      return nullptr;
    }
  }
  template <class How>
  static constexpr kernels::fourier_tables<T> tables =
      How::tables(Length, roots_table<T, Length>.data(), turns<How>());

  // A transform starts by loading its input into `first`. In place, that may be the input itself,
  // which then moves to the other array.
  ETCH_INLINE static const T* apart_from(const T* first, const T* input, T* second) {
    if (!works_in_result || Components != 2 || input != first) return input;
    copy_elements(second, input, 2 * points);
    return second;
  }

  // In the order that makes the transform end in `work`.
  template <class How>
  ETCH_INLINE static std::pair<T*, T*> arrays(T* work, T* result) {
    T* const other = works_in_result ? result : work + array_bytes / index_t{sizeof(T)};
    return How::plan.swaps % 2 == 0 ? std::pair(work, other) : std::pair(other, work);
  }
};

// `extents` with its last `dropped` axes replaced.
constexpr dims with_last_axes(dims extents, int dropped, const dims& last) {
  dims result;
  for (int axis = 0; axis < extents.rank - dropped; ++axis) result.push_back(extents[axis]);
  for (const index_t extent : last) result.push_back(extent);
  return result;
}

// The extent of an axis that is counted from the last, which is 1. It is 0 if there is none.
template <class Operand, int FromLast>
inline constexpr index_t extent_from_last =
    rank_of<Operand> < FromLast
        ? 0
        : shape_of<Operand>::extents[max_of(rank_of<Operand> - FromLast, 0)];

struct writes_rows : operator_defaults {
  template <class Destination>
  static constexpr bool writes_to = is_row_major<Destination>;
};

template <index_t Length, index_t Components, bool Inverse, class Source>
struct fourier_operator : writes_rows {
  using value_type = dtype_of<Source>;
  using transform = tabled_transform<value_type, Length, Components>;
  static constexpr bool works_in_place = Components == 2;

  static constexpr dims result_of(const dims& source) {
    if (Components == 2) return source;
    return Inverse ? with_last_axes(source, 2, {1, {Length}})
                   : with_last_axes(source, 1, {2, {transform::bins, 2}});
  }
  static constexpr dims declared = result_of(shape_of<Source>::extents);
  using shape_type = shape_from<declared>;
  static constexpr index_t given = Inverse ? 2 * transform::bins : Length * Components;
  static constexpr index_t most_frames = shape_of<Source>::capacity / given;

  static constexpr index_t scratch(int workers) {
    return Source::scratch(workers) +
           (Inverse ? transform::bytes : transform::forward_bytes(most_frames));
  }
  static dims extents(const Source& source) { return result_of(extents_of(source)); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    const value_type* const from = locate<const value_type>(context, source).data;
    value_type* const to = locate<value_type>(context, destination).data;
    const index_t frames = source.size() / given;
    if constexpr (Inverse) {
      value_type* const work =
          context.template take<value_type>(transform::bytes / index_t{sizeof(value_type)});
      for (index_t at = 0; at < frames; ++at) {
        transform::template inverse<Context>(to + at * Length * Components, from + at * given,
                                             work);
      }
    } else {
      transform::template forward<most_frames>(
          context, {to, from, frames, 1, transform::bins, given, 0, nullptr});
    }
  }
};

template <index_t Hop, class Signals, class Window>
struct stft_operator : writes_rows {
  using value_type = dtype_of<Signals>;
  static constexpr index_t length = shape_of<Window>::capacity;
  using transform = tabled_transform<value_type, length, 1>;

  static constexpr index_t frames_in(index_t samples) {
    const index_t frames = max_of(floor_div(bound_of(samples) - length, Hop) + 1, 0);
    return is_bounded(samples) ? upto(frames) : frames;
  }
  static constexpr dims result_of(const dims& signals) {
    return with_last_axes(signals, 1,
                          {3, {frames_in(signals[signals.rank - 1]), transform::bins, 2}});
  }
  static constexpr dims declared = result_of(shape_of<Signals>::extents);
  using shape_type = shape_from<declared>;
  static constexpr index_t most_frames = shape_type::capacity / (2 * transform::bins);

  static constexpr index_t scratch(int workers) {
    return Signals::scratch(workers) + Window::scratch(workers) +
           transform::forward_bytes(most_frames);
  }
  static dims extents(const Signals& signals, const Window& /*window*/) {
    return result_of(extents_of(signals));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Signals& signals, const Window& window) {
    const index_t samples = signals.extent(-1);
    transform::template forward<most_frames>(
        context, {locate<value_type>(context, destination).data,
                  locate<const value_type>(context, signals).data,
                  destination.size() / (2 * transform::bins), max_of(frames_in(samples), 1),
                  transform::bins, samples, Hop, locate<const value_type>(context, window).data});
  }
};

// Divides each sample by the sum of the squares of the windows that cover it, unless that is 0.
template <class T>
ETCH_NOINLINE void undo_windows(T* signal, index_t frames, const T* window, index_t length,
                                index_t hop) {
  const index_t samples = (frames - 1) * hop + length;
  for (index_t phase = 0; phase < hop; ++phase) {
    T weight = 0;
    for (index_t at = phase; at < samples; at += hop) {
      // Only near the ends does it differ from the one before.
      if (at < length || at >= frames * hop) {
        weight = 0;
        for (index_t place = max_of(phase, at - (frames - 1) * hop);
             place <= min_of(at, length - 1); place += hop) {
          weight += window[place] * window[place];
        }
      }
      if (weight > std::numeric_limits<T>::min()) signal[at] = quotient(signal[at], weight);
    }
  }
}

template <index_t Hop, class Spectra, class Window>
struct istft_operator : writes_rows {
  using value_type = dtype_of<Spectra>;
  static constexpr index_t length = shape_of<Window>::capacity;
  using transform = tabled_transform<value_type, length, 1>;

  static constexpr index_t samples_in(index_t frames) {
    const index_t samples = bound_of(frames) == 0 ? 0 : (bound_of(frames) - 1) * Hop + length;
    return is_bounded(frames) ? upto(samples) : samples;
  }
  static constexpr dims result_of(const dims& spectra) {
    return with_last_axes(spectra, 3, {1, {samples_in(spectra[spectra.rank - 3])}});
  }
  static constexpr dims declared = result_of(shape_of<Spectra>::extents);
  using shape_type = shape_from<declared>;

  static constexpr index_t scratch(int workers) {
    return Spectra::scratch(workers) + Window::scratch(workers) + transform::bytes +
           scratch_for<value_type>(length);
  }
  static dims extents(const Spectra& spectra, const Window& /*window*/) {
    return result_of(extents_of(spectra));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Spectra& spectra, const Window& window) {
    using T = value_type;
    using V = simd::vector_of<typename Context::backend, T>;
    const T* spectrum = locate<const T>(context, spectra).data;
    const T* const weights = locate<const T>(context, window).data;
    T* const signals = locate<T>(context, destination).data;
    T* const work = context.template take<T>(transform::bytes / index_t{sizeof(T)});
    T* const frame = context.template take<T>(length);
    const index_t frames = spectra.extent(-3);
    const index_t total = destination.size();
    fill_elements(signals, T{}, total);
    for (T* signal = signals; signal != signals + total; signal += samples_in(frames)) {
      for (index_t done = 0; done < frames; ++done, spectrum += 2 * transform::bins) {
        transform::template inverse<Context>(frame, spectrum, work);
        T* const sums = signal + done * Hop;
        simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
          const auto load = [&](const T* from)
                                ETCH_LAMBDA { return simd::load<V>(from + at, count); };
          simd::store(sums + at, simd::fma(load(frame), load(weights), load(sums)), count);
        });
      }
      undo_windows(signal, frames, weights, length, Hop);
    }
  }
};

template <bool Fitting, class First, class... Rest>
constexpr bool can_transform() {
  using T = dtype_of<First>;
  if constexpr (!keeps_dtype_rules<fn::on_floats, T, First, Rest...>()) {
    return false;
  } else {
    static_assert(Fitting && std::is_floating_point_v<T>,
                  "etch: a Fourier transform takes float or double, and a static length: samples "
                  "are (..., n), "
                  "complex numbers (..., n, 2), the bins of n real samples (..., n / 2 + 1, 2), "
                  "and a window (n)");
    return Fitting && std::is_floating_point_v<T>;
  }
}

template <index_t Length, index_t Components, bool Inverse, class Operand>
ETCH_INLINE auto transformed(Operand&& operand) {
  constexpr index_t bins = Components == 2 ? Length : Length / 2 + 1;
  constexpr bool takes_pairs = Components == 2 || Inverse;
  constexpr bool fitting =
      Length > 0 &&
      (!takes_pairs || (extent_from_last<Operand, 1> == 2 && extent_from_last<Operand, 2> == bins));
  if constexpr (can_transform<fitting, Operand>()) {
    auto source = in_rows(static_cast<Operand&&>(operand));
    return computed<fourier_operator<Length, Components, Inverse, decltype(source)>,
                    decltype(source)>(source);
  } else {
    return ill_formed{};
  }
}

template <template <index_t, class, class> class Operator, index_t Hop, bool Fitting, class Operand,
          class Window>
ETCH_INLINE auto windowed(Operand&& operand, Window&& window) {
  static_assert(Hop > 0, "etch: the hop has to be positive");
  constexpr bool fitting = Fitting && rank_of<Window> == 1 && extent_from_last<Window, 1> > 0;
  if constexpr (can_transform<fitting, Operand, Window>()) {
    auto source = in_rows(static_cast<Operand&&>(operand));
    auto weights = in_rows(static_cast<Window&&>(window));
    return computed<Operator<Hop, decltype(source), decltype(weights)>, decltype(source),
                    decltype(weights)>(source, weights);
  } else {
    return ill_formed{};
  }
}

}  // namespace detail

// From (..., n) to (..., n / 2 + 1, 2).
template <class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto rfft(Samples&& samples) {
  return detail::transformed<detail::extent_from_last<Samples, 1>, 1, false>(
      static_cast<Samples&&>(samples));
}

// From (..., Length / 2 + 1, 2) to (..., Length). Unless it is given, the length is even.
template <index_t Length = 0, class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto irfft(Bins&& bins) {
  constexpr index_t length = Length != 0 ? Length : 2 * (detail::extent_from_last<Bins, 2> - 1);
  return detail::transformed<length, 1, true>(static_cast<Bins&&>(bins));
}

// From (..., n, 2) to the same.
template <class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto fft(Samples&& samples) {
  return detail::transformed<detail::extent_from_last<Samples, 2>, 2, false>(
      static_cast<Samples&&>(samples));
}

template <class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto ifft(Bins&& bins) {
  return detail::transformed<detail::extent_from_last<Bins, 2>, 2, true>(static_cast<Bins&&>(bins));
}

// From (..., samples) to (..., frames, n / 2 + 1, 2), for a window of n. Nothing is padded.
template <index_t Hop, class Signals, class Window, detail::if_operands<Signals, Window> = 0>
ETCH_INLINE auto stft(Signals&& signals, Window&& window) {
  return detail::windowed<detail::stft_operator, Hop, (rank_of<Signals> > 0)>(
      static_cast<Signals&&>(signals), static_cast<Window&&>(window));
}

// The signals whose `stft` is nearest to these spectra, by weighted overlap-add.
template <index_t Hop, class Spectra, class Window, detail::if_operands<Spectra, Window> = 0>
ETCH_INLINE auto istft(Spectra&& spectra, Window&& window) {
  constexpr bool fitting =
      rank_of<Spectra> >= 3 && detail::extent_from_last<Spectra, 1> == 2 &&
      detail::extent_from_last<Spectra, 2> == shape_of<Window>::capacity / 2 + 1;
  return detail::windowed<detail::istft_operator, Hop, fitting>(static_cast<Spectra&&>(spectra),
                                                                static_cast<Window&&>(window));
}

}  // namespace etch::ETCH_BUILD
