// The float GEMM's microkernel, which keeps a tile of sums in registers.
//
// The left operand is never packed: a tile holds one pointer per row and broadcasts from it, so a
// convolution reads its windows in place. A tile sums over the whole depth.
#pragma once

#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/simd/float_microkernel.hpp"
#include "etch/simd/grouped_floats.hpp"
#include "etch/simd/portable.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::kernels {

// The elements of one left row, in depth order: runs of `length`, in three nested loops. An outer
// loop has several trips only if the last one does.
struct depth_runs {
  index_t count[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  index_t length = 0;
  index_t step = 1;

  [[nodiscard]] constexpr index_t depth() const { return count[0] * count[1] * count[2] * length; }
};

// Steps through those loops as an odometer does. Written as loops around a tile, they would cost
// more to set up than a shallow tile takes.
struct run_position {
  index_t start = 0;
  index_t done[3] = {0, 0, 0};

  // False after the last run.
  ETCH_INLINE bool advance(const depth_runs& runs) {
    if (runs.count[2] == 1) return false;
    ETCH_UNROLL
    for (int loop = 2; loop >= 0; --loop) {
      start += runs.stride[loop];
      if (++done[loop] < runs.count[loop]) return true;
      start -= done[loop] * runs.stride[loop];
      done[loop] = 0;
    }
    return false;
  }
};

// What the compiler may assume about the runs. A single one may have any step. Several are
// contiguous and go with packed weights, and a Length other than 0 is theirs.
struct single_run {
  static constexpr bool several = false;
  static constexpr index_t length = 0;
  using general = single_run;
};
template <index_t Length>
struct several_runs {
  static constexpr bool several = true;
  static constexpr index_t length = Length;
  using general = several_runs<0>;
};

template <class T>
struct right_panels {
  const T* data;
  index_t depth_stride;
  index_t panel_stride;
  index_t readable_columns;
};

// Software prefetch of the next block of weights, a little with each step of the depth. Otherwise
// the first rows would wait for memory while the later ones leave it idle.
struct lookahead {
  std::uintptr_t address = 0;
  std::uintptr_t step = 0;

  ETCH_INLINE void fetch() {
    __builtin_prefetch(bit_cast<const void*>(address), 0, 2);
    address += step;
  }
};

// The back end whose vectors fit in a panel.
template <class Backend, class T, int Panel>
using tiling_for = std::conditional_t<simd::is_vector<simd::sum_vector_of<Backend, T>> &&
                                          Panel % simd::lanes<simd::sum_vector_of<Backend, T>> == 0,
                                      Backend, simd::portable>;

template <class V>
inline constexpr bool multiplies_unfused = simd::has_slow_fma && std::is_same_v<V, float>;

// Gives the address of each vector in one line of weights, which may cross several panels.
template <class V, int Panel, class T>
ETCH_INLINE auto across_panels(const T* line, index_t panel_stride) {
  return [=](int vector) ETCH_LAMBDA {
    return line + vector * simd::lanes<V> % Panel + vector * simd::lanes<V> / Panel * panel_stride;
  };
}

// Calls `body` with multiples of Step as types. An index into a tile has to be a constant from the
// start, or GCC keeps the tile in memory.
template <int Step, class Body, int... Index>
ETCH_INLINE void for_each_multiple(Body body, std::integer_sequence<int, Index...> /*all*/) {
  (body(std::integral_constant<int, Index * Step>{}), ...);
}

// One step of the depth: element `offset` of each row, times the vectors at `weights_at(vector)`.
template <class V, int Rows, int Vectors, class T, class Address>
ETCH_INLINE void add_outer_product(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                                   index_t offset, Address weights_at) {
  // A single row uses each weight once, so it loads only a few at a time, which spares registers.
  constexpr int few = multiplies_unfused<V> ? 8 : 2;
  constexpr int held = Rows == 1 && Vectors % few == 0 ? few : Vectors;
  V inputs[Rows];
  if constexpr (multiplies_unfused<V>) {
    ETCH_UNROLL
    for (int row = 0; row < Rows; ++row) inputs[row] = simd::load_in_order(rows[row] + offset);
  }
  const auto add = [&](auto first) ETCH_LAMBDA {
    V weights[held];
    if constexpr (multiplies_unfused<V>) {
      ETCH_UNROLL
      for (int at = 0; at < held; ++at) weights[at] = simd::load_in_order(weights_at(first + at));
      simd::add_products_unfused<first>(sums, inputs, weights);
    } else {
      ETCH_UNROLL
      for (int at = 0; at < held; ++at) weights[at] = simd::load<V>(weights_at(first + at));
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) {
        if constexpr (first == 0) inputs[row] = V(rows[row][offset]);
        ETCH_UNROLL
        for (int at = 0; at < held; ++at)
          sums[row][first + at] = simd::fma(inputs[row], weights[at], sums[row][first + at]);
      }
    }
  };
  for_each_multiple<held>(add, std::make_integer_sequence<int, Vectors / held>{});
}

// Adds `length` steps of the depth. The rows are read from `offset` on, `step` apart, and the lines
// of weights are `depth_stride` apart. Unless KnownStride is 0, it is that stride, and `right` ends
// up past the last line. If Fetches, each step also moves `ahead` on.
template <int Panel, index_t KnownStride, bool Fetches, class V, int Rows, int Vectors, class T>
ETCH_INLINE void add_run(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows], index_t offset,
                         index_t step, const T*& right, const right_panels<T>& panels,
                         index_t length, lookahead& ahead) {
  const index_t depth_stride = KnownStride != 0 ? KnownStride : panels.depth_stride;
  const index_t panel_stride = panels.panel_stride;
  if constexpr (simd::float_microkernel<V>::takes(Rows, Vectors, Panel)) {
    return simd::float_microkernel<V>::template add_run<KnownStride>(sums, rows, offset, step,
                                                                     right, depth_stride, length);
  }
  const auto add = [&](const T* const(&from)[Rows], index_t at, const T* line) ETCH_LAMBDA {
    add_outer_product(sums, from, at, across_panels<V, Panel>(line, panel_stride));
  };
  // That FPU's loads take no index, so each row has a pointer, which several steps share.
  constexpr index_t unrolled = 4;
  if constexpr (multiplies_unfused<V> && KnownStride != 0 && Rows * Vectors >= 8 && !spares_code) {
    if (step == 1 && length >= unrolled) {
      const T* from[Rows];
      ETCH_UNROLL
      for (int row = 0; row < Rows; ++row) from[row] = rows[row] + offset;
      const T* const end = right + (length & -unrolled) * KnownStride;
      do {
        ETCH_UNROLL
        for (index_t at = 0; at < unrolled; ++at) add(from, at, right + at * KnownStride);
        ETCH_UNROLL
        for (const T*& row : from) row += unrolled;
      } while ((right += unrolled * KnownStride) != end);
      offset += length & -unrolled;
      length &= unrolled - 1;
    }
  }
  for (; length > 0; offset += step) {
    if constexpr (Fetches) ahead.fetch();
    add(rows, offset, right);
    // A matrix that is not packed may end before another line would start.
    if (--length > 0 || KnownStride != 0) right += depth_stride;
  }
}

template <class V, int Rows, int Vectors>
ETCH_INLINE void clear_tile(V (&sums)[Rows][Vectors]) {
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (V& sum : sums[row]) sum = V(simd::element_of<V>{});
  }
}

template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_INLINE void sum_tile(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                          const depth_runs& runs, const right_panels<T>& panels, index_t column,
                          lookahead& later) {
  constexpr bool fetches = Panel == wide_panel && Rows > 1;
  clear_tile(sums);
  const auto first = static_cast<std::size_t>(column);
  const T* right =
      panels.data + static_cast<index_t>(first / Panel) * panels.panel_stride + first % Panel;
  lookahead ahead = later;
  if constexpr (!Form::several) {
    // Only a matrix with wide panels may be one that is not packed.
    add_run<Panel, (Panel == wide_panel ? 0 : Panel), fetches>(sums, rows, 0, runs.step, right,
                                                               panels, runs.length, ahead);
  } else {
    run_position run;
    do {
      if constexpr (Form::length > 0) {
        ETCH_UNROLL
        for (index_t at = 0; at < Form::length; ++at, right += Panel)
          add_outer_product(sums, rows, run.start + at,
                            across_panels<V, Panel>(right, panels.panel_stride));
      } else {
        add_run<Panel, Panel, fetches>(sums, rows, run.start, 1, right, panels, runs.length, ahead);
      }
    } while (run.advance(runs));
  }
  later = ahead;
}

// The GEMV microkernel: adds Depth elements of `x` times as many lines of weights, Step apart. The
// vectors of a line are shared equally between `parts`, which may lie too far apart for one pointer
// and a load's offset. `place(vector)` is where each lies in its part.
template <index_t Depth, index_t Step, class V, int Vectors, int Parts, class T, class Place>
ETCH_INLINE void add_vector_product(V (&sums)[1][Vectors], const T* x, const T* (&parts)[Parts],
                                    Place place) {
  constexpr int lanes = simd::lanes<V>;
  if constexpr (simd::has_slow_fma && simd::is_vector<V>) {
    // Grouped floats are taken apart, since compilers would move whole groups between registers.
    float each[1][Vectors * lanes];
    ETCH_UNROLL
    for (int at = 0; at < Vectors * lanes; ++at) each[0][at] = sums[0][at / lanes][at % lanes];
    add_vector_product<Depth, Step>(
        each, x, parts, [&](int at) ETCH_LAMBDA { return place(at / lanes) + at % lanes; });
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector)
      sums[0][vector] = V::from([&](int at) ETCH_LAMBDA { return each[0][vector * lanes + at]; });
  } else {
    constexpr int in_part = Vectors / Parts;
    constexpr index_t unrolled = Depth % 8 <= 1 && Depth > 16 && Step <= 16 && !spares_code ? 8 : 4;
    simd::for_each_piece<Depth, unrolled>([&](index_t first, auto count) ETCH_LAMBDA {
      ETCH_UNROLL
      for (index_t at = 0; at < decltype(count)::value; ++at) {
        add_outer_product(sums, {x + first}, at, [&](int vector) ETCH_LAMBDA {
          return parts[vector / in_part] + at * Step + place(vector % in_part);
        });
      }
      ETCH_UNROLL
      for (const T*& part : parts) part = simd::opaque(part + count * Step);
    });
    ETCH_UNROLL
    for (V& sum : sums[0]) simd::float_microkernel<V>::finish_here(sum);
  }
}

template <class V, int Rows, int Vectors, class T>
ETCH_INLINE void store_tile(T* to, index_t row_stride, const V (&sums)[Rows][Vectors]) {
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      simd::store(to + row * row_stride + vector * simd::lanes<V>, sums[row][vector]);
    }
  }
}

}  // namespace etch::ETCH_BUILD::kernels
