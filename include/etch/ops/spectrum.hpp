// Fourier transforms as expressions, with NumPy's conventions. Complex numbers are elements, or a
// last axis of 2. In fixed point it is the forward transform that is divided by n.
#pragma once

#include "etch/expr/reinterpret.hpp"
#include "etch/expr/storage_order.hpp"
#include "etch/ops/tabled_transform.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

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

// Whether the last axes of an operand hold Count complex numbers, in either form.
template <class Operand, index_t Count>
inline constexpr bool ends_in_complex =
    is_complex<dtype_of<Operand>>
        ? extent_from_last<Operand, 1> == Count
        : extent_from_last<Operand, 1> == 2 && extent_from_last<Operand, 2> == Count;
template <class Operand>
inline constexpr index_t complex_count = extent_from_last < Operand,
                         is_complex<dtype_of<Operand>> ? 1 : 2 > ;

// A Source that is not row-major in memory is evaluated into the destination, and transformed
// there.
template <index_t Length, index_t Components, bool Inverse, class Source, class Element>
struct fourier_operator : writes_rows {
  using value_type = Element;
  using T = real_of<Element>;
  using transform = tabled_transform<T, Length, Components>;
  static constexpr bool is_staged = !is_row_major<Source>;
  static constexpr bool works_in_place =
      Components == 2 && !is_staged && std::is_same_v<Element, dtype_of<Source>>;

  static constexpr dims result_of(const dims& source) {
    dims pairs = regrouping<dtype_of<Source>, T>::extents(source);
    if (Components == 1) {
      pairs = Inverse ? with_last_axes(pairs, 2, {1, {Length}})
                      : with_last_axes(pairs, 1, {2, {transform::bins, 2}});
    }
    return regrouping<T, Element>::extents(pairs);
  }
  static constexpr dims declared = result_of(shape_of<Source>::extents);
  using shape_type = shape_from<declared>;
  static constexpr index_t given = Inverse ? 2 * transform::bins : Length * Components;
  static constexpr index_t given_elements = is_complex<dtype_of<Source>> ? given / 2 : given;
  static constexpr index_t most_frames = shape_of<Source>::capacity / given_elements;

  // A real frame has one bin more than fits in the destination, so the last is evaluated by itself.
  static constexpr bool splits_source = is_staged && Inverse && Components == 1;

  static constexpr index_t scratch(int workers) {
    if constexpr (splits_source) return 2 * Source::scratch(workers);
    if constexpr (is_staged)
      return scratch_to_evaluate<
          node_of<basic_view<dtype_of<Source>, shape_of<Source>, row_major_order>>, Source>(
          workers);
    return Source::scratch(workers) +
           (Inverse ? transform::bytes : transform::forward_bytes(most_frames, false));
  }
  static dims extents(const Source& source) { return result_of(extents_of(source)); }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Source& source) {
    T* const to = locate<T>(context, destination).data;
    const index_t frames = source.size() / given_elements;
    if constexpr (splits_source) {
      constexpr index_t axis = is_complex<dtype_of<Source>> ? -1 : -2;
      T last_bin[2];
      stage(context, last_bin, slice<axis, Length / 2>(source));
      transform::template inverse_with<Context>(
          to, stage(context, to, slice<axis, 0, Length / 2>(source)), last_bin[0]);
    } else if constexpr (is_staged) {
      run(context, to, stage(context, to, source), frames);
    } else {
      run(context, to, locate<const T>(context, source).data, frames);
    }
  }

 private:
  template <class Context, class Node>
  ETCH_INLINE static const T* stage(Context& context, T* to, const Node& values) {
    evaluate(context,
             as_node(view_over<shape_of<Node>>(reinterpret_cast<dtype_of<Node>*>(to),
                                               extents_of(values))),
             values);
    return to;
  }

  template <class Context>
  ETCH_INLINE static void run(Context& context, T* to, const T* from, index_t frames) {
    if constexpr (Inverse) {
      T* const work = context.template take<T>(transform::bytes / index_t{sizeof(T)});
      for (index_t at = 0; at < frames; ++at) {
        transform::template inverse<Context>(to + at * Length * Components, from + at * given,
                                             work);
      }
    } else {
      transform::template forward<most_frames, false, Components == 2 || is_staged>(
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
           transform::forward_bytes(most_frames, true);
  }
  static dims extents(const Signals& signals, const Window& /*window*/) {
    return result_of(extents_of(signals));
  }

  template <class Context, class Destination>
  ETCH_INLINE static void compute(Context& context, const Destination& destination,
                                  const Signals& signals, const Window& window) {
    const index_t samples = signals.extent(-1);
    transform::template forward<most_frames, true, false>(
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

// Length is that of the transform, or 0 if the operand's shape does not fit.
template <index_t Length, index_t Components, class T>
constexpr bool can_transform() {
  constexpr bool is_sound =
      Length > 0 && (std::is_floating_point_v<T> || (is_fixed<T> && sizeof(T) > 1));
  static_assert(
      is_sound,
      "etch: a Fourier transform takes float, double, q15 or q31, and a static length: samples "
      "are (..., n), complex numbers (..., n) or (..., n, 2), the bins of n real samples "
      "n / 2 + 1 of those, and a window (n)");
  constexpr index_t parts = Length * Components;
  constexpr bool has_kernel =
      !is_sound || !is_fixed<T> || (parts % 2 == 0 && kernels::suits_cooley_tukey(parts / 2));
  static_assert(
      has_kernel,
      "etch: a fixed-point transform takes up to 16384 complex numbers, or twice as many real "
      "ones, of an even count; the length's prime factors are at most 13");
  return is_sound && has_kernel;
}

template <index_t Length, index_t Components, bool Inverse, class Operand>
ETCH_INLINE auto transformed(Operand&& operand) {
  using T = real_of<dtype_of<Operand>>;
  constexpr bool fitting = Components == 2 || Inverse        ? ends_in_complex < Operand,
                 Components == 2 ? Length : Length / 2 + 1 > : !is_complex<dtype_of<Operand>>;
  if constexpr (any_ill_formed<Operand>) {
    return ill_formed{};
  } else if constexpr (can_transform<fitting ? Length : 0, Components, T>()) {
    using copy = decltype(in_rows(static_cast<Operand&&>(operand)));
    using element = std::conditional_t<Components == 2, dtype_of<Operand>, T>;
    using plain = fourier_operator<Length, Components, Inverse, copy, element>;
    if constexpr (copy::scratch(1) > stack_scratch_limit && plain::transform::works_in_input &&
                  (Components == 2 || (plain::most_frames == 1 && shape_of<copy>::is_static))) {
      using source = node_of<Operand>;
      return computed<fourier_operator<Length, Components, Inverse, source, element>, source>(
          as_node(static_cast<Operand&&>(operand)));
    } else {
      return computed<plain, copy>(in_rows(static_cast<Operand&&>(operand)));
    }
  } else {
    return ill_formed{};
  }
}

template <template <index_t, class, class> class Operator, index_t Hop, bool Fitting, class Operand,
          class Window>
ETCH_INLINE auto windowed(Operand&& operand, Window&& window) {
  static_assert(Hop > 0, "etch: the hop has to be positive");
  using T = dtype_of<Operand>;
  constexpr index_t length = Fitting && rank_of<Window> == 1 ? extent_from_last<Window, 1> : 0;
  if constexpr (!keeps_dtype_rules<fn::on_anything, T, Operand, Window>()) {
    return ill_formed{};
  } else if constexpr (can_transform<length, 1, T>()) {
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

// From Length / 2 + 1 complex numbers to (..., Length). Unless it is given, the length is even.
template <index_t Length = 0, class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto irfft(Bins&& bins) {
  constexpr index_t length = Length != 0 ? Length : 2 * (detail::complex_count<Bins> - 1);
  return detail::transformed<length, 1, true>(static_cast<Bins&&>(bins));
}

// From n complex numbers to as many, in the same form.
template <class Samples, detail::if_operands<Samples> = 0>
ETCH_INLINE auto fft(Samples&& samples) {
  return detail::transformed<detail::complex_count<Samples>, 2, false>(
      static_cast<Samples&&>(samples));
}

template <class Bins, detail::if_operands<Bins> = 0>
ETCH_INLINE auto ifft(Bins&& bins) {
  return detail::transformed<detail::complex_count<Bins>, 2, true>(static_cast<Bins&&>(bins));
}

// A transform can write complex elements as well as pairs, and so needs no temporary for this.
template <index_t Length, index_t Components, class Source, class T,
          std::enable_if_t<!is_complex<T>, int> = 0>
ETCH_INLINE auto as_complex(
    detail::computed<detail::fourier_operator<Length, Components, false, Source, T>, Source>&&
        pairs) {
  return detail::computed<detail::fourier_operator<Length, Components, false, Source, complex<T>>,
                          Source>(detail::get<0>(pairs.operands));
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
  static_assert(!is_fixed<real_of<dtype_of<Spectra>>>,
                "etch: istft takes float or double; in fixed point, add up the frames of irfft");
  if constexpr (is_complex<dtype_of<Spectra>>) {
    return istft<Hop>(as_real(static_cast<Spectra&&>(spectra)), static_cast<Window&&>(window));
  } else {
    constexpr bool fitting = rank_of<Spectra> >= 3 &&
                             detail::ends_in_complex<Spectra, shape_of<Window>::capacity / 2 + 1>;
    return detail::windowed<detail::istft_operator, Hop, fitting>(static_cast<Spectra&&>(spectra),
                                                                  static_cast<Window&&>(window));
  }
}

}  // namespace etch::ETCH_BUILD
