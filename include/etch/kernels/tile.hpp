// The register tile under every float matrix product.
//
// The left operand is never packed: a tile holds one pointer per row and broadcasts from it, so a
// convolution reads its windows where they lie. A tile sums the whole depth.
#pragma once

#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/pack.hpp"
#include "etch/simd/portable.hpp"
#include "etch/simd/scalar_fpu.hpp"

namespace etch::ETCH_BUILD::kernels {

// The elements of one left row, in depth order: runs of `length`, in three nested loops.
struct depth_runs {
  index_t count[3] = {1, 1, 1};
  index_t stride[3] = {0, 0, 0};
  index_t length = 0;
  index_t step = 1;

  [[nodiscard]] constexpr index_t depth() const { return count[0] * count[1] * count[2] * length; }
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

// Weights that are needed later, fetched a little with each step of the depth. Otherwise the first
// rows would wait for memory while the later ones leave it idle.
struct lookahead {
  std::uintptr_t address = 0;
  std::uintptr_t step = 0;
};

// The back end whose vectors fit in a panel.
template <class Backend, class T, int Panel>
using tiling_for = std::conditional_t<simd::is_vector<simd::sum_vector_of<Backend, T>> &&
                                          Panel % simd::lanes<simd::sum_vector_of<Backend, T>> == 0,
                                      Backend, simd::portable>;

template <class V, int Panel, int Rows, int Vectors, class T>
ETCH_INLINE void add_outer_product(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                                   index_t offset, const T* right, index_t panel_stride) {
  constexpr int lanes = simd::lanes<V>;
  V weights[Vectors];
  ETCH_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    weights[vector] =
        simd::load<V>(right + vector * lanes % Panel + vector * lanes / Panel * panel_stride);
  }
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const V input(rows[row][offset]);
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[row][vector] = simd::fma(input, weights[vector], sums[row][vector]);
    }
  }
}

template <class V, class Form, int Panel, int Rows, int Vectors, class T>
ETCH_INLINE void sum_tile(V (&sums)[Rows][Vectors], const T* const (&rows)[Rows],
                          const depth_runs& runs, const right_panels<T>& panels, index_t column,
                          lookahead& later) {
  constexpr bool fetches = Panel == wide_panel && Rows > 1 && Form::length == 0;
  ETCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ETCH_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = V(T{});
  }
  const auto first = static_cast<std::size_t>(column);
  const index_t panel_stride = panels.panel_stride;
  const T* right = panels.data + static_cast<index_t>(first / Panel) * panel_stride + first % Panel;
  lookahead ahead = later;
  const auto add = [&](index_t offset) ETCH_LAMBDA {
    if constexpr (fetches) {
      __builtin_prefetch(bit_cast<const void*>(ahead.address), 0, 2);
      ahead.address += ahead.step;
    }
    add_outer_product<V, Panel>(sums, rows, offset, right, panel_stride);
  };

  if constexpr (!Form::several) {
    const index_t step = runs.step;
    const index_t depth_stride = panels.depth_stride;
    index_t offset = 0;
    for (index_t left = runs.length; left > 0; offset += step) {
      add(offset);
      if (--left == 0) break;
      right += depth_stride;
    }
  } else {
    for (index_t plane = 0; plane < runs.count[0]; ++plane) {
      for (index_t line = 0; line < runs.count[1]; ++line) {
        index_t start = plane * runs.stride[0] + line * runs.stride[1];
        for (index_t run = runs.count[2]; run > 0; --run, start += runs.stride[2]) {
          if constexpr (Form::length > 0) {
            ETCH_UNROLL
            for (index_t at = 0; at < Form::length; ++at, right += Panel) add(start + at);
          } else if constexpr (simd::has_slow_fma && std::is_same_v<V, float> && Rows == 4 &&
                               Vectors == 4 && Panel == 4) {
            simd::add_run_apart(sums, rows, start, right, runs.length);
          } else {
            const index_t end = start + runs.length;
            for (index_t offset = start; offset < end; ++offset, right += Panel) add(offset);
          }
        }
      }
    }
  }
  later = ahead;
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
