// Real and complex frames of samples, with an optional window, through the Stockham FFT. A real
// frame of even length is *halved*: its even and odd samples are transformed as half as many
// complex numbers, and `unmix`, the usual split step, recovers its own bins.
#pragma once

#include "etch/kernels/fourier.hpp"

namespace etch::ETCH_BUILD::kernels {

enum class frame_kind : unsigned char { halved, real, complex };

// Twice the bins k and n - k of a real frame, from those of its halved transform and the root at k.
template <class V>
ETCH_INLINE void unmix(complex<V>& own, complex<V>& opposite, complex<V> root) {
  const complex<V> even = own + opposite.conjugate();
  const complex<V> odd = (own - opposite.conjugate()) * root;
  own = even.minus_i_times(odd);
  opposite = even.plus_i_times(odd).conjugate();
}

// Fills in the bins of a real frame past the middle one, up to `bins`.
template <class T>
ETCH_INLINE void mirror_bins(T* spectrum, index_t length, index_t bins) {
  for (index_t bin = length / 2 + 1; bin < bins; ++bin) {
    complex<T>::load_pairs(spectrum + 2 * (length - bin))
        .conjugate()
        .store_pairs(spectrum + 2 * bin);
  }
}

// Each function takes two arrays of `points` complex numbers to work in. The one in which the
// transform does not end may be the result's own memory.
template <class V, class T, frame_kind Kind, radix_set Radices, bool HasTurns>
struct frame_transform {
  using M = mover<V, T>;
  static constexpr int lanes = simd::lanes<M>;

  // Gives `bins` bins, which are at least the first half. The window may be null.
  ETCH_NOINLINE static void forward(T* spectrum, index_t bins, const T* frame, const T* window,
                                    const fourier_tables<T>& tables, T* first, T* second) {
    const index_t points = tables.points;
    const complex_array<V, T> start{first, points};
    cover<M>(points, [&](index_t at) ETCH_LAMBDA {
      if constexpr (Kind == frame_kind::halved) {
        M low = simd::load<M>(frame + 2 * at);
        M high = simd::load<M>(frame + 2 * at + lanes);
        if (window != nullptr) {
          low = low * simd::load<M>(window + 2 * at);
          high = high * simd::load<M>(window + 2 * at + lanes);
        }
        start.set(at, complex<M>{simd::every_other<0>(low, high), simd::every_other<1>(low, high)});
      } else {
        const complex<M> value = Kind == frame_kind::real
                                     ? complex<M>{simd::load<M>(frame + at), M(T{})}
                                     : complex<M>::load_pairs(frame + 2 * at);
        start.set(at, window != nullptr ? value.scaled(simd::load<M>(window + at)) : value);
      }
    });
    const auto result = fourier_transform<V, Radices, HasTurns>(first, second, tables);
    if constexpr (Kind == frame_kind::halved) {
      const T* const roots = tables.roots;
      cover<M>(points / 2, [&](index_t before) ETCH_LAMBDA {
        const index_t bin = before + 1;
        const index_t far = points - before - lanes;
        complex<M> own = result.template get<M>(bin);
        complex<M> opposite = result.template get<M>(far).reversed();
        unmix(own, opposite, complex<M>::load_pairs(roots + 2 * bin));
        own.scaled(M(0.5F)).store_pairs(spectrum + 2 * bin);
        opposite.scaled(M(0.5F)).reversed().store_pairs(spectrum + 2 * far);
      });
      const complex<T> ends = result.template get<T>(0);
      complex<T>{ends.real + ends.imaginary, 0}.store_pairs(spectrum);
      complex<T>{ends.real - ends.imaginary, 0}.store_pairs(spectrum + 2 * points);
      mirror_bins(spectrum, 2 * points, bins);
    } else {
      cover<M>(bins, [&](index_t bin) ETCH_LAMBDA {
        result.template get<M>(bin).store_pairs(spectrum + 2 * bin);
      });
    }
  }

  // The inverse is the conjugate of the transform of the conjugate. A real frame comes from the
  // first half of its bins, and the imaginary parts that have to be 0 are not used.
  ETCH_NOINLINE static void inverse(T* frame, const T* spectrum, T scale,
                                    const fourier_tables<T>& tables, T* first, T* second) {
    const index_t points = tables.points;
    const complex_array<V, T> start{first, points};
    const auto conjugate_at = [&](index_t bin) ETCH_LAMBDA {
      return complex<M>::load_pairs(spectrum + 2 * bin).conjugate().scaled(M(scale));
    };
    if constexpr (Kind == frame_kind::complex) {
      cover<M>(points, [&](index_t bin) ETCH_LAMBDA { start.set(bin, conjugate_at(bin)); });
    } else {
      const T* const roots = tables.roots;
      cover<M>(points / 2, [&](index_t before) ETCH_LAMBDA {
        const index_t bin = before + 1;
        const index_t far = points - before - lanes;
        complex<M> own = conjugate_at(bin);
        complex<M> opposite = own.conjugate();
        if constexpr (Kind == frame_kind::halved) {
          opposite = conjugate_at(far).reversed();
          unmix(own, opposite, complex<M>::load_pairs(roots + 2 * bin));
        }
        start.set(bin, own);
        start.set(far, opposite.reversed());
      });
      const T lowest = spectrum[0] * scale;
      const T highest = Kind == frame_kind::halved ? spectrum[2 * points] * scale : 0;
      start.set(0, complex<T>{lowest + highest, Kind == frame_kind::halved ? highest - lowest : 0});
    }
    const auto result = fourier_transform<V, Radices, HasTurns>(first, second, tables);
    cover<M>(points, [&](index_t at) ETCH_LAMBDA {
      if constexpr (Kind == frame_kind::real) {
        simd::store(frame + at, result.template get<M>(at).real);
      } else {
        result.template get<M>(at).conjugate().store_pairs(frame + 2 * at);
      }
    });
  }
};

// One frame in each lane, for lengths that cannot fill the lanes by themselves. `work` has room for
// two arrays of that many frames.
template <class V, frame_kind Kind, radix_set Radices, class T>
ETCH_NOINLINE void transform_side_by_side(T* const* spectra, index_t bins, const T* const* frames,
                                          const T* window, const fourier_tables<T>& tables,
                                          T* work) {
  constexpr int lanes = simd::lanes<V>;
  const index_t points = tables.points;
  const auto sample = [&](index_t at) ETCH_LAMBDA {
    T samples[lanes];
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane) samples[lane] = frames[lane][at];
    const V weight(window != nullptr ? window[Kind == frame_kind::complex ? at / 2 : at] : T{1});
    return simd::load<V>(samples) * weight;
  };
  for (index_t at = 0; at < points; ++at) {
    complex_array<V, T>{work, points * lanes}.set(
        at * lanes, Kind == frame_kind::real ? complex<V>{sample(at), V(T{})}
                                             : complex<V>{sample(2 * at), sample(2 * at + 1)});
  }
  T* spare = work + 2 * points * lanes;
  transform_interleaved<Radices>(work, spare, points, lanes,
                                 unit_roots<V, T>{tables.roots, tables.root_step});
  const complex_array<V, T> result{work, points * lanes};
  for (index_t bin = 0; bin < bins; ++bin) {
    const index_t at = bin < points ? bin : bin - points;
    complex<V> value = result.get(at * lanes);
    if constexpr (Kind == frame_kind::halved) {
      complex<V> opposite = result.get((at == 0 ? 0 : points - at) * lanes);
      unmix(value, opposite, unit_roots<V, T>{tables.roots, 1}[bin]);
      value = value.scaled(V(0.5F));
    }
    T pairs[2 * lanes];
    value.store_pairs(pairs);
    ETCH_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      __builtin_memcpy(spectra[lane] + 2 * bin, pairs + 2 * lane, 2 * sizeof(T));
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
