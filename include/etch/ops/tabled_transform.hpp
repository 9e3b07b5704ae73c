// An FFT of one static length, by either the Stockham or the in-place Cooley-Tukey algorithm. Each
// knows its scratch, and has twiddle factors that the compiler works out.
#pragma once

#include "etch/expr/assign.hpp"
#include "etch/ops/fourier.hpp"

namespace etch::ETCH_BUILD::detail {

// The twiddle factors exp(-2 pi i k / Length).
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

// The twiddle factors between the two stages of the four-step FFT: see kernels/fourier.hpp.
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

template <class T, index_t Length, index_t Components>
struct stockham_transform {
  static constexpr kernels::frame_kind kind = frame_kind_of(Length, Components);
  static constexpr index_t points = fourier_points(Length, kind);
  static constexpr index_t bins = Components == 2 ? Length : Length / 2 + 1;
  static constexpr bool works_in_input = false;
  // Stockham's algorithm alternates between two arrays. Where RAM is scarce, the result's own
  // memory is one of them.
  static constexpr bool works_in_result = !ETCH_HOSTED && kind != kernels::frame_kind::real;
  static constexpr index_t array_bytes = scratch_for<T>(2 * points);
  static constexpr index_t bytes = (works_in_result ? 1 : 2) * array_bytes;

  // Many frames that are too short to fill vectors are transformed together, one in each lane.
  static constexpr bool in_lanes(index_t frames) {
    return ETCH_HOSTED && std::is_same_v<T, float> && frames >= 4 && points < 64;
  }
  static constexpr index_t forward_bytes(index_t frames, bool /*has_window*/) {
    return in_lanes(frames) ? stft_scratch<T>(Length, Components, stft_lanes) : bytes;
  }

  template <index_t MostFrames, bool HasWindow, bool /*MayBeInPlace*/, class Context>
  ETCH_INLINE static void forward(Context& context, const frame_batch<T>& batch) {
    using how = plan_for<Context>;
    T* const work =
        context.template take<T>(forward_bytes(MostFrames, HasWindow) / index_t{sizeof(T)});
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

template <class T, index_t Length, index_t Components>
struct cooley_tukey_transform {
  static constexpr index_t points = Length * Components / 2;
  static constexpr index_t bins = Components == 2 ? Length : points + 1;
  // Whether the result of any one frame may start where its input does.
  static constexpr bool works_in_input = true;
  static constexpr index_t bytes = 0;

  // It is faster to apply a window into scratch than into the result, if there is room.
  static constexpr index_t forward_bytes(index_t /*frames*/, bool has_window) {
    return has_window && 2 * scratch_for<T>(Length) <= stack_scratch_limit ? scratch_for<T>(Length)
                                                                           : 0;
  }

  template <index_t MostFrames, bool HasWindow, bool MayBeInPlace, class Context>
  ETCH_INLINE static void forward(Context& context, const frame_batch<T>& batch) {
    constexpr bool has_room = forward_bytes(MostFrames, HasWindow) > 0;
    T* const room = context.template take<T>(has_room ? Length : 0);
    for (index_t at = 0; at < batch.total; ++at) {
      const T* frame = batch.frame(at);
      if constexpr (HasWindow) {
        T* const windowed = has_room ? room : batch.spectrum(at);
        using given = view<const T, Length>;
        evaluate(context, as_node(view<T, Length>(windowed)), given(frame) * given(batch.window));
        frame = windowed;
      }
      kernel<Context>::template forward<MayBeInPlace || (HasWindow && !has_room)>(
          parts(batch.spectrum(at)), parts(frame));
    }
  }

  template <class Context>
  ETCH_INLINE static void inverse(T* frame, const T* spectrum, T* /*work*/) {
    inverse_with<Context>(frame, spectrum, spectrum[2 * bins - 2]);
  }
  template <class Context>
  ETCH_INLINE static void inverse_with(T* frame, const T* spectrum, T last_bin) {
    kernel<Context>::inverse(parts(frame), parts(spectrum), bits_of(last_bin));
  }

 private:
  using part = stored_as<T>;
  template <class Context>
  using kernel = kernels::cooley_tukey<typename Context::backend, part, points, Components == 1>;

  ETCH_INLINE static part* parts(T* values) { return reinterpret_cast<part*>(values); }
  ETCH_INLINE static const part* parts(const T* values) {
    return reinterpret_cast<const part*>(values);
  }
};

template <class T, index_t Length, index_t Components>
constexpr bool takes_cooley_tukey() {
  if constexpr (is_fixed<T>) {
    return true;
  } else {
    using rival = stockham_transform<T, Length, Components>;
    return may_use_cooley_tukey(Length, rival::kind) &&
           (favours_cooley_tukey<simd::native, T> || 2 * rival::bytes > stack_scratch_limit);
  }
}

template <class T, index_t Length, index_t Components>
using tabled_transform = std::conditional_t<takes_cooley_tukey<T, Length, Components>(),
                                            cooley_tukey_transform<T, Length, Components>,
                                            stockham_transform<T, Length, Components>>;

}  // namespace etch::ETCH_BUILD::detail
