// The short-time Fourier transform; a plain FFT is the case of a single frame. This is the form
// that generated code calls, with a table of twiddle factors as an argument. spectrum.hpp has the
// forms that make their own tables.
#pragma once

#include "etch/kernels/cooley_tukey.hpp"
#include "etch/kernels/fourier_frames.hpp"
#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

// More frames at once than this would push the usual lengths out of the first-level cache.
inline constexpr int stft_lanes = 8;

namespace detail {

constexpr kernels::frame_kind frame_kind_of(index_t declared_length, index_t components) {
  if (components == 2) return kernels::frame_kind::complex;
  return !is_bounded(declared_length) && declared_length % 2 == 0 ? kernels::frame_kind::halved
                                                                  : kernels::frame_kind::real;
}

constexpr index_t fourier_points(index_t length, kernels::frame_kind kind) {
  return kind == kernels::frame_kind::halved ? length / 2 : length;
}

}  // namespace detail

// The scratch to transform `lanes` frames at once: 1, or `stft_lanes` for a back end with vectors.
template <class T>
constexpr index_t stft_scratch(index_t declared_length, index_t components, index_t lanes) {
  const auto kind = detail::frame_kind_of(declared_length, components);
  return scratch_for<T>(4 * detail::fourier_points(bound_of(declared_length), kind) * lanes);
}

namespace detail {

// The width of V in which an FFT of Points is fastest, or the scalar T if they fill no vector.
template <class V, class T, index_t Points>
constexpr auto fastest_for() {
  constexpr auto own = kernels::plan_fourier(Points, simd::lanes<V>);
  using narrower = simd::fitted<V, simd::lanes<V> / 2>;
  if constexpr (std::is_same_v<narrower, V>) {
    return static_cast<std::conditional_t<(own.columns > 1), V, T>*>(nullptr);
  } else {
    using other = std::remove_pointer_t<decltype(fastest_for<narrower, T, Points>())>;
    constexpr auto rival = kernels::plan_fourier(Points, simd::lanes<other>).cost;
    return static_cast<std::conditional_t<(own.columns > 1 && own.cost < rival), V, other>*>(
        nullptr);
  }
}

// How Backend transforms frames of one Length, which may be bounded.
template <class Backend, class T, index_t Length, kernels::frame_kind Kind>
struct frame_plan {
  static constexpr index_t points = is_bounded(Length) ? 1 : fourier_points(Length, Kind);
  using V = std::remove_pointer_t<decltype(fastest_for<simd::vector_of<Backend, T>, T, points>())>;
  static constexpr kernels::fourier_plan plan = kernels::plan_fourier(points, simd::lanes<V>);

  template <bool HasTurns>
  using alone = kernels::frame_transform<
      V, T, Kind, is_bounded(Length) ? kernels::for_any_length : plan.radices, HasTurns>;

  using Wide = simd::fitted<simd::vector_of<Backend, T>, stft_lanes>;
  static constexpr kernels::radix_set wide_radices =
      is_bounded(Length) ? kernels::for_any_length : kernels::plan_fourier(points, 1).radices;

  static constexpr kernels::fourier_tables<T> tables(index_t length, const T* roots,
                                                     const T* turns) {
    return {roots, Kind == kernels::frame_kind::halved ? 2 : 1, turns, fourier_points(length, Kind),
            plan.columns};
  }
};

// Whether kernels/cooley_tukey.hpp, which computes its own twiddle factors, takes such a frame.
constexpr bool has_built_in_twiddles(index_t length, kernels::frame_kind kind) {
  return !is_bounded(length) && kind != kernels::frame_kind::real &&
         kernels::suits_cooley_tukey(fourier_points(length, kind));
}
// Whether it can take the place of the Stockham transform for floats.
constexpr bool may_use_cooley_tukey(index_t length, kernels::frame_kind kind) {
  return !ETCH_HOSTED && has_built_in_twiddles(length, kind);
}
// It is then the faster, unless it would leave the back end's vectors unused.
template <class Backend, class T>
inline constexpr bool favours_cooley_tukey =
    !simd::is_vector<simd::vector_of<Backend, T>> || simd::complex_lanes_of<Backend, T>::lanes > 1;

// Frames of signals, and where their spectra go.
template <class T>
struct frame_batch {
  T* spectra;
  const T* signals;
  index_t total;   // frames, of all the signals
  index_t frames;  // of each
  index_t bins;
  index_t signal_step;  // in elements, as is the next
  index_t frame_step;
  const T* window;  // or null

  [[nodiscard]] ETCH_INLINE T* spectrum(index_t at) const { return spectra + at * bins * 2; }
  [[nodiscard]] ETCH_INLINE const T* frame(index_t at) const {
    return signals + at / frames * signal_step + at % frames * frame_step;
  }
};

template <class V, kernels::frame_kind Kind, kernels::radix_set Radices, class T>
ETCH_NOINLINE void transform_in_lanes(const frame_batch<T>& batch,
                                      const kernels::fourier_tables<T>& tables, T* work) {
  constexpr int lanes = simd::lanes<V>;
  for (index_t first = 0; first < batch.total; first += lanes) {
    // Lanes past the last frame repeat it, and write the same results to the same place.
    const T* frames[lanes];
    T* spectra[lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      frames[lane] = batch.frame(min_of(first + lane, batch.total - 1));
      spectra[lane] = batch.spectrum(min_of(first + lane, batch.total - 1));
    }
    kernels::transform_side_by_side<V, Kind, Radices>(spectra, batch.bins, frames, batch.window,
                                                      tables, work);
  }
}

template <class Backend, index_t Length, kernels::frame_kind Kind, class T>
ETCH_NOINLINE void cooley_tukey_frames(const frame_batch<T>& batch, T* work) {
  constexpr bool is_real = Kind == kernels::frame_kind::halved;
  for (index_t at = 0; at < batch.total; ++at) {
    const T* const frame = batch.frame(at);
    if (batch.window != nullptr && is_real) {
      simd::along_row<simd::row_vector_of<Backend, T>, T>(
          Length, [&](auto kind, index_t first, auto count) ETCH_LAMBDA {
            using V = decltype(kind);
            simd::store(
                work + first,
                simd::load<V>(frame + first, count) * simd::load<V>(batch.window + first, count),
                count);
          });
    } else if (batch.window != nullptr) {
      for (index_t part = 0; part < 2 * Length; ++part)
        work[part] = frame[part] * batch.window[part / 2];
    }
    T* const spectrum = batch.spectrum(at);
    kernels::cooley_tukey<Backend, T, fourier_points(Length, Kind),
                          is_real>::template forward<false>(spectrum,
                                                            batch.window != nullptr ? work : frame);
    if constexpr (is_real) kernels::mirror_bins(spectrum, Length, batch.bins);
  }
}

template <class Backend, index_t Length, kernels::frame_kind Kind, index_t MostFrames,
          index_t Bytes, class T>
ETCH_INLINE void transform_frames(const frame_batch<T>& batch, index_t length, const T* roots,
                                  T* work) {
  using how = frame_plan<Backend, T, Length, Kind>;
  using Wide = typename how::Wide;
  const auto tables = how::tables(length, roots, nullptr);
  constexpr index_t components = Kind == kernels::frame_kind::complex ? 2 : 1;
  // With a frame in each lane there is no twiddle multiplication between two stages, so that wins
  // once the frames nearly fill the lanes.
  constexpr bool side_by_side =
      !simd::is_vector<typename how::V> || 4 * MostFrames >= 3 * simd::lanes<Wide>;
  if constexpr (may_use_cooley_tukey(Length, Kind) && favours_cooley_tukey<Backend, T>) {
    cooley_tukey_frames<Backend, Length, Kind>(batch, work);
  } else if constexpr (simd::is_vector<Wide> && side_by_side &&
                       Bytes >= stft_scratch<T>(Length, components, simd::lanes<Wide>)) {
    transform_in_lanes<Wide, Kind, how::wide_radices>(batch, tables, work);
  } else {
    for (index_t at = 0; at < batch.total; ++at) {
      how::template alone<false>::forward(batch.spectrum(at), batch.bins, batch.frame(at),
                                          batch.window, tables, work, work + 2 * tables.points);
    }
  }
}

}  // namespace detail

// Transforms frames that start `hop` samples apart. Of a real frame, it may keep only the first
// half of the bins.
//   spectra   (batch, frames, bins, 2)
//   signals   (batch, samples, 1 or 2), real or complex
//   roots     (frame length, 2): the cosine and the sine of -2 pi k / frame length
//             Or (frame length, 0), to use the tables that kernels/cooley_tukey.hpp has built in.
//             That takes a fixed length with small prime factors, which is even for a real signal.
//   window    (frame length), or `absent`
template <class Backend, class Spectra, class Signals, class Roots, class Window, index_t Bytes>
[[nodiscard]] ETCH_INLINE status stft(Spectra&& spectra, const Signals& signals, const Roots& roots,
                                      const Window& window, index_t hop, scratch<Bytes> space) {
  using T = dtype_of<Signals>;
  constexpr index_t declared = shape_of<Roots>::extents[0];
  constexpr index_t components = shape_of<Signals>::extents[2];
  static_assert(Bytes >= stft_scratch<T>(declared, components, 1),
                "etch: the scratch is too small");
  static_assert(rank_of<Spectra> == 4 && shape_of<Spectra>::extents[3] == 2,
                "etch: stft writes (batch, frames, bins, 2)");
  const auto to = detail::dense_output(spectra);
  const auto from = detail::dense_input(signals);
  const auto table = detail::dense_input(roots);
  const index_t length = table.extents[0];
  const index_t frames = to.extents[1];
  const index_t bins = to.extents[2];
  if (element_count(to.extents) == 0) return status::ok;
  if (hop < 0 || to.extents[0] != from.extents[0] || bins > length || bins <= length / 2 ||
      (frames - 1) * hop + length > from.extents[1])
    return status::size_mismatch;
  if constexpr (!std::is_same_v<Window, absent>) {
    if (window.size() != length) return status::size_mismatch;
    if (detail::overlaps(to, detail::dense_input(window))) return status::invalid_value;
  }
  if (detail::overlaps(to, from, table)) return status::invalid_value;
  const detail::frame_batch<T> batch{to.data,
                                     from.data,
                                     to.extents[0] * frames,
                                     frames,
                                     bins,
                                     from.extents[1] * components,
                                     hop * components,
                                     detail::optional_data<T>(window)};
  T* const work = static_cast<T*>(space.memory);
  constexpr index_t most_frames =
      element_count(rules::reduce(shape_of<Spectra>::extents, only(2) | only(3)));
  constexpr kernels::frame_kind kind = detail::frame_kind_of(declared, components);
  if constexpr (shape_of<Roots>::extents[1] == 0) {
    static_assert(detail::has_built_in_twiddles(declared, kind),
                  "etch: a transform of this length needs a table of roots");
    detail::cooley_tukey_frames<Backend, declared, kind>(batch, work);
  } else if (is_bounded(declared) && components == 1 && length % 2 == 0) {
    if constexpr (is_bounded(declared) && components == 1) {
      detail::transform_frames<Backend, declared, kernels::frame_kind::halved, most_frames, Bytes>(
          batch, length, table.data, work);
    }
  } else {
    detail::transform_frames<Backend, declared, kind, most_frames, Bytes>(batch, length, table.data,
                                                                          work);
  }
  return status::ok;
}

}  // namespace etch::ETCH_BUILD
