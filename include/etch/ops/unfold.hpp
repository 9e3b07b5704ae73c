// MaxPool's indices and Col2Im, which need to know which element lies under each tap of a sliding
// window. Their options are those of pooling, and their tensors are row-major.
#pragma once

#include "etch/expr/arithmetic.hpp"
#include "etch/ops/row_major.hpp"
#include "etch/ops/window.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// The image's extents, with the window's places along each spatial axis.
constexpr dims places_over(dims image, const rules::window& window) {
  for (int axis = 0; axis < window.rank; ++axis)
    image[axis + 2] = max_of(rules::window_count(image[axis + 2], window, axis), 0);
  return image;
}

// Calls `visit(place, tap, element)`, all three counted row-major over the spatial axes, for each
// tap that is not in the padding.
template <class Visit>
ETCH_INLINE void for_each_tap(const dims& image, const rules::window& window, Visit visit) {
  rules::window_axis along[rules::max_window_rank];
  dims places{window.rank};
  dims taps{window.rank};
  for (int axis = 0; axis < window.rank; ++axis) {
    along[axis] = rules::resolve_padding(image[axis + 2], window, axis);
    places[axis] = rules::window_count(image[axis + 2], window, axis);
    taps[axis] = along[axis].size;
  }
  const dims axes = row_major_order::of(window.rank);
  dims place{window.rank};
  dims tap{window.rank};
  for (index_t at = 0; at < element_count(places); ++at, advance(place, places, axes)) {
    for (index_t each = 0; each < element_count(taps); ++each, advance(tap, taps, axes)) {
      index_t element = 0;
      for (int axis = 0; axis < window.rank && element >= 0; ++axis) {
        const index_t position = place[axis] * along[axis].stride +
                                 tap[axis] * along[axis].dilation - along[axis].before;
        element =
            position < 0 || position >= image[axis + 2] ? -1 : element * image[axis + 2] + position;
      }
      if (element >= 0) visit(at, each, element);
    }
  }
}

template <class T>
ETCH_NOINLINE void find_maxima(const dense_span<std::int64_t>& to, const dense_span<const T>& from,
                               const rules::window& window, bool column_major) {
  const index_t planes = from.extents[0] * from.extents[1];
  const index_t area = split_at(from.extents, 1).inner;
  const index_t places = split_at(to.extents, 1).inner;
  fill_elements(to.data, std::int64_t{-1}, planes * places);
  for_each_tap(from.extents, window, [&](index_t place, index_t /*tap*/, index_t element) {
    for (index_t plane = 0; plane < planes; ++plane) {
      std::int64_t& best = to.data[plane * places + place];
      const index_t candidate = plane * area + element;
      if (best < 0 || from.data[candidate] > from.data[best]) best = candidate;
    }
  });
  for (index_t at = 0; column_major && at < planes * places; ++at) {
    if (to.data[at] < 0) continue;
    auto rest = static_cast<index_t>(to.data[at]);
    index_t turned = 0;
    for (int axis = from.extents.rank - 1; axis >= 2; rest /= from.extents[axis--])
      turned = turned * from.extents[axis] + rest % from.extents[axis];
    to.data[at] = rest * area + turned;
  }
}

template <class T>
ETCH_NOINLINE void add_columns(const dense_span<T>& to, const dense_span<const T>& from,
                               const rules::window& window) {
  const index_t planes = to.extents[0] * to.extents[1];
  const index_t area = split_at(to.extents, 1).inner;
  const index_t places = from.extents[2];
  const index_t taps = planes == 0 ? 0 : from.extents[1] / to.extents[1];
  fill_elements(to.data, T{}, planes * area);
  for_each_tap(to.extents, window, [&](index_t place, index_t tap, index_t element) {
    for (index_t plane = 0; plane < planes; ++plane) {
      T& sum = to.data[plane * area + element];
      sum = fn::invoke<fn::add, T>(sum, from.data[(plane * taps + tap) * places + place]);
    }
  });
}

}  // namespace detail

// Where each window's first maximum lies in the whole flattened input, or -1 if the window holds
// only padding. If ColumnMajor, the spatial axes are counted with the first of them fastest.
template <bool ColumnMajor, class... Options, class Indices, class Input>
ETCH_INLINE void max_pool_indices(Indices&& indices, const Input& input) {
  constexpr auto options = detail::options_for<Options...>(rank_of<Input>);
  static_assert(options.valid, "etch: the options do not suit the input's rank");
  const auto fit = [](const dims& found, const dims& image) {
    return found ==
           detail::places_over(image, detail::options_for<Options...>(rank_of<Input>).window);
  };
  detail::require_shapes(fit, indices, input);
  detail::require_apart(indices, input);
  detail::find_maxima(detail::dense_output(indices), detail::dense_input(input), options.window,
                      ColumnMajor);
}

// Sums columns of (batch, channels * taps, places) into the image that they were cut from.
template <class... Options, class Image, class Columns>
ETCH_INLINE void col2im(Image&& image, const Columns& columns) {
  constexpr auto options = detail::options_for<Options...>(rank_of<Image>);
  static_assert(options.valid, "etch: the options do not suit the image's rank");
  const auto fit = [](const dims& whole, const dims& cut) {
    const rules::window window = detail::options_for<Options...>(rank_of<Image>).window;
    index_t rows = whole[1];
    for (int axis = 0; axis < window.rank; ++axis) rows *= window.axis[axis].size;
    const index_t places = detail::split_at(detail::places_over(whole, window), 1).inner;
    return cut == dims{3, {whole[0], rows, places}};
  };
  detail::require_shapes(fit, image, columns);
  detail::require_apart(image, columns);
  detail::add_columns(detail::dense_output(image), detail::dense_input(columns), options.window);
}

}  // namespace etch::ETCH_BUILD
