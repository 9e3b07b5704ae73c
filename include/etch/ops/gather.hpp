// Gather, GatherND and GatherElements. Like every operator that can meet a bad value, each writes
// to a destination and returns a status, and touches no memory outside its tensors whatever the
// indices are.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

// ONNX's indices may count from the end. Gives -1 for one that is out of range.
template <class Index>
ETCH_INLINE constexpr index_t resolve_index(Index index, index_t extent) {
  const auto wide = static_cast<std::int64_t>(index);
  const auto narrow = static_cast<index_t>(wide);
  if (narrow != wide || narrow < -extent || narrow >= extent) return -1;
  return narrow < 0 ? narrow + extent : narrow;
}

// Down this many rows at a time, which stay in the cache while their other columns are copied.
inline constexpr index_t strided_run = 32;

template <class T>
ETCH_INLINE void copy_strided(T* to, index_t to_step, const T* from, index_t from_step,
                              index_t count) {
  for (index_t at = 0; at < count; ++at) to[at * to_step] = from[at * from_step];
}

// A call of memcpy costs more than a few elements do.
inline constexpr index_t longest_short_block = 4;

// Block is the number of elements that each index picks, if that is known and at most 32, or else
// 0.
template <index_t Block, class T, class Index>
ETCH_NOINLINE status gather_blocks(T* to, const T* from, const axis_split& split,
                                   const Index* indices, index_t count) {
  // Adding the extent moves the valid indices to 0 and up, where one comparison checks both ends.
  using wide = std::conditional_t<(sizeof(Index) > sizeof(index_t) || std::is_unsigned_v<Index>),
                                  std::uint64_t, std::size_t>;
  const auto offset = static_cast<wide>(split.extent);
  ETCH_UNROLL_BY_FOUR
  for (index_t at = 0; at < count; ++at) {
    if (static_cast<wide>(indices[at]) + offset >= 2 * offset) return status::index_out_of_range;
  }
  // Local copies, so that the compiler knows that stores cannot change them.
  const index_t extent = split.extent;
  const index_t block = Block > 0 ? Block : split.inner;
  const auto position_of = [=](index_t at) ETCH_LAMBDA {
    const auto position = static_cast<index_t>(indices[at]);
    return position < 0 ? position + extent : position;
  };
  // Short blocks are copied an element at a time, and the longer of the two other loops goes
  // inside.
  const index_t rows = split.outer;
  if (block > longest_short_block) {
    for (index_t row = 0; row < rows; ++row, from += extent * block) {
      for (index_t at = 0; at < count; ++at, to += block)
        copy_elements(to, from + position_of(at) * block, block);
    }
  } else if (count >= min_of(rows, strided_run)) {
    for (index_t row = 0; row < rows; ++row, from += extent * block, to += count * block) {
      if (block == 1) {
        ETCH_UNROLL_BY_FOUR
        for (index_t at = 0; at < count; ++at) to[at] = from[position_of(at)];
        continue;
      }
      for (index_t at = 0; at < count; ++at) {
        const T* const source = from + position_of(at) * block;
        ETCH_UNROLL
        for (index_t part = 0; part < longest_short_block; ++part) {
          if (part < block) to[at * block + part] = source[part];
        }
      }
    }
  } else {
    for (index_t first = 0; first < rows; first += strided_run) {
      for (index_t at = 0; at < count; ++at) {
        for (index_t part = 0; part < block; ++part) {
          copy_strided(to + (first * count + at) * block + part, count * block,
                       from + first * extent * block + position_of(at) * block + part,
                       extent * block, min_of(rows - first, strided_run));
        }
      }
    }
  }
  return status::ok;
}

// The two walks below call `visit(at, target)` for each of `count()` indices, where `target`
// numbers the blocks of `block()` elements in a row-major tensor of `extents`.

// The last axis of `indices` holds positions on the axes that follow the batch axes.
template <class Index>
struct index_tuples {
  dims extents;
  dense_span<const Index> indices;
  int batch_axes;

  [[nodiscard]] int width() const {
    return static_cast<int>(indices.extents[indices.extents.rank - 1]);
  }
  [[nodiscard]] index_t count() const {
    return split_at(indices.extents, indices.extents.rank - 1).outer;
  }
  [[nodiscard]] index_t block() const { return split_at(extents, batch_axes + width() - 1).inner; }

  template <class Visit>
  ETCH_INLINE status operator()(Visit visit) const {
    const int end = batch_axes + width();
    const index_t batches = split_at(indices.extents, batch_axes).outer;
    if (end > extents.rank || batches != split_at(extents, batch_axes).outer)
      return status::size_mismatch;
    const index_t per_batch = batches == 0 ? 0 : count() / batches;
    const Index* next = indices.data;
    for (index_t batch = 0, at = 0; batch < batches; ++batch) {
      for (; at < (batch + 1) * per_batch; ++at) {
        index_t target = batch;
        for (int axis = batch_axes; axis < end; ++axis) {
          const index_t position = resolve_index(*next++, extents[axis]);
          if (position < 0) return status::index_out_of_range;
          target = target * extents[axis] + position;
        }
        visit(at, target);
      }
    }
    return status::ok;
  }
};

// Each index is a position on `axis`, and its own place gives the positions on the other axes.
template <class Index>
struct index_elements {
  dims extents;
  dense_span<const Index> indices;
  int axis;

  [[nodiscard]] index_t count() const { return element_count(indices.extents); }
  [[nodiscard]] static index_t block() { return 1; }

  template <class Visit>
  ETCH_INLINE status operator()(Visit visit) const {
    if (count() == 0) return status::ok;
    for (int other = 0; other < extents.rank; ++other) {
      if (other != axis && indices.extents[other] > extents[other]) return status::size_mismatch;
    }
    dims strides = rules::dense_layout(extents).strides;
    const index_t step = std::exchange(strides[axis], 0);
    const int last = extents.rank - 1;
    const dims outer = row_major_order::of(last);
    dims position{extents.rank};
    index_t at = 0;
    do {
      index_t start = 0;
      for (const index_t other : outer) start += position[other] * strides[other];
      for (index_t column = 0; column < indices.extents[last]; ++column, ++at) {
        const index_t along = resolve_index(indices.data[at], extents[axis]);
        if (along < 0) return status::index_out_of_range;
        visit(at, start + column * strides[last] + along * step);
      }
    } while (advance(position, indices.extents, outer));
    return status::ok;
  }
};

template <class T, class Walk>
ETCH_NOINLINE status gather_walk(const dense_span<T>& to, const T* from, const Walk& walk) {
  const index_t block = walk.block();
  if (element_count(to.extents) != walk.count() * block) return status::size_mismatch;
  return walk([&](index_t at, index_t source) {
    copy_elements(to.data + at * block, from + source * block, block);
  });
}

}  // namespace detail

template <index_t Axis, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather(Output&& output, const Data& data, const Indices& indices) {
  const auto from = detail::dense_input(data);
  const auto positions = detail::dense_input(indices);
  const auto to = detail::dense_output(output);
  const detail::axis_split split =
      detail::split_at(from.extents, rules::from_front(Axis, rank_of<Data>));
  const index_t count = element_count(positions.extents);
  if (element_count(to.extents) != split.outer * count * split.inner) return status::size_mismatch;
  if (detail::overlaps(to, from, positions)) return status::invalid_value;
  constexpr index_t block = [] {
    index_t elements = 1;
    for (int axis = rules::from_front(Axis, rank_of<Data>) + 1; axis < rank_of<Data>; ++axis)
      elements *= max_of(shape_of<Data>::extents[axis], 0);  // 0 if it is only bounded
    return elements <= 32 ? elements : 0;
  }();
  return detail::gather_blocks<block>(to.data, from.data, split, positions.data, count);
}

template <int BatchAxes = 0, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather_nd(Output&& output, const Data& data,
                                           const Indices& indices) {
  const auto from = detail::dense_input(data);
  if (detail::overlaps(detail::dense_output(output), from, detail::dense_input(indices)))
    return status::invalid_value;
  return detail::gather_walk(detail::dense_output(output), from.data,
                             detail::index_tuples<dtype_of<Indices>>{
                                 from.extents, detail::dense_input(indices), BatchAxes});
}

template <index_t Axis, class Output, class Data, class Indices>
[[nodiscard]] ETCH_INLINE status gather_elements(Output&& output, const Data& data,
                                                 const Indices& indices) {
  const auto from = detail::dense_input(data);
  if (detail::overlaps(detail::dense_output(output), from, detail::dense_input(indices)))
    return status::invalid_value;
  return detail::gather_walk(
      detail::dense_output(output), from.data,
      detail::index_elements<dtype_of<Indices>>{from.extents, detail::dense_input(indices),
                                                rules::from_front(Axis, rank_of<Data>)});
}

}  // namespace etch::ETCH_BUILD
