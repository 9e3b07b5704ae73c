// Pooling of planar (NCHW) floats, with vectors along the width. It is separable: the input rows
// under a row of output are combined into one padded row, and then the taps along that.
#pragma once

#include "etch/expr/cascade.hpp"
#include "etch/kernels/epilogue.hpp"
#include "etch/kernels/pooling.hpp"

namespace etch::ETCH_BUILD::kernels {

// The most inputs of a line that are combined at a time.
inline constexpr index_t pooled_piece = 1024;

// Whether this kernel suits a layer. The geometry comes from `laid_flat`.
constexpr bool pools_along_lines(const window_geometry& geometry) {
  return geometry.stride[2] == 1 && geometry.ring_rows == 0 && geometry.output[2] > 1 &&
         geometry.input[2] >= 8 && geometry.taps() <= detail::cascade_block &&
         geometry.axis[2].span() + 16 * geometry.axis[2].stride <= pooled_piece / 2;
}

// The epilogue's columns are the last axis.
template <pooling Kind, class V, const window_geometry& Largest>
class line_pooling {
  using function = std::conditional_t<Kind == pooling::max, fn::max, fn::add>;
  static constexpr bool divides = Kind == pooling::average || Kind == pooling::average_with_padding;
  static constexpr index_t lanes = simd::lanes<V>;
  static constexpr rules::window_axis across = laid_flat(Largest).axis[2];
  static constexpr index_t down_taps = laid_flat(Largest).axis[1].size;
  static constexpr index_t piece =
      min_of((pooled_piece - lanes - across.span()) / across.stride / lanes * lanes,
             round_up(laid_flat(Largest).output[2], lanes));
  static constexpr index_t pitch = round_up(piece * across.stride + across.span(), lanes);
  // Short lines go several at a time, so that none is read again just as it has been written.
  static constexpr index_t batch = pooled_piece / pitch;

 public:
  template <class Context>
  ETCH_NOINLINE static void run(const Context& context, const float* input,
                                const window_geometry& sizes, const any_epilogue<float>& epilogue) {
    const window_geometry geometry = sizes;
    const index_t planes = geometry.batch * geometry.channels * geometry.output[0];
    const float work = static_cast<float>(planes * geometry.output[1] * geometry.output[2]) *
                       static_cast<float>(geometry.taps());
    context.split(planes, work, [&](int /*worker*/, index_t begin, index_t end) {
      for (index_t first = 0; first < geometry.output[2]; first += piece) {
        line_pooling part(geometry, first);
        for (index_t plane = begin; plane < end; ++plane) part.pool_plane(input, plane, epilogue);
      }
    });
  }

 private:
  ETCH_INLINE line_pooling(const window_geometry& geometry, index_t first)
      : geometry_(geometry), first_(first), count_(min_of(piece, geometry.output[2] - first)) {
    for (index_t at = 0; at < batch * pitch + lanes; at += lanes)
      simd::store(combined_ + at, identity());
    for (index_t at = 0; divides && at < piece; ++at)
      divisors_[at] = static_cast<float>(counted(clip_taps(geometry, 2, first + at)));
  }

  ETCH_INLINE static V identity() { return V(detail::identity_of<function, float>()); }
  ETCH_INLINE static index_t counted(const clipped_taps& taps) {
    return Kind == pooling::average ? taps.count : taps.count_with_padding;
  }

  ETCH_INLINE void pool_plane(const float* input, index_t plane,
                              const any_epilogue<float>& epilogue) {
    const window_geometry g = geometry_;
    const index_t channel = plane / g.output[0];
    const clipped_taps deep = clip_taps(g, 0, plane % g.output[0]);
    const index_t left = first_ * across.stride - g.axis[2].before;
    const index_t begin = max_of(left, 0);
    const index_t length =
        min_of(left + (count_ - 1) * across.stride + across.span(), g.input[2]) - begin;
    const index_t corner = channel / g.channels * g.batch_stride +
                           channel % g.channels * g.channel_stride + deep.position * g.stride[0] +
                           begin;
    const index_t plane_step = g.axis[0].dilation * g.stride[0];
    const index_t line_step = g.axis[1].dilation * g.stride[1];
    for (index_t top = 0; top < g.output[1]; top += batch) {
      const index_t lines = min_of(batch, g.output[1] - top);
      float shares[batch];
      for (index_t line = 0; line < lines; ++line) {
        const clipped_taps down = clip_taps(g, 1, top + line);
        shares[line] = static_cast<float>(counted(deep) * counted(down));
        if (length <= 0) continue;
        float* const to = combined_ + line * pitch + (begin - left);
        const index_t start = corner + down.position * g.stride[1];
        const auto combine = [&](auto rows) ETCH_LAMBDA {
          simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
            V total = identity();
            for (index_t z = 0;
                 z < (Largest.axis[0].size == 1 ? min_of(deep.count, 1) : deep.count); ++z) {
              ETCH_UNROLL_BY_FOUR
              for (index_t y = 0; y < rows; ++y) {
                const float* const from = input + (start + z * plane_step + y * line_step + at);
                total = function::apply(total, simd::load<V>(from, count));
              }
            }
            simd::store(to + at, simd::keep_first(total, count, identity()));
          });
        };
        if (down.count == down_taps) {
          combine(std::integral_constant<index_t, down_taps>{});
        } else {
          combine(down.count);
        }
      }
      alignas(V) float results[batch * piece];
      for (index_t line = 0; line < lines; ++line)
        combine_taps(results + line * piece, combined_ + line * pitch, shares[line]);
      epilogue.drain(results, piece, {plane * g.output[1] + top, lines, 1, first_, count_});
    }
  }

  // `share` is what the other axes give each divisor.
  ETCH_INLINE void combine_taps(float* to, const float* from, [[maybe_unused]] float share) const {
    const auto read = [&](index_t at) ETCH_LAMBDA {
      if constexpr (across.stride == 2) {
        return simd::load_every_other<V>(from + at, std::make_integer_sequence<int, lanes>{});
      } else {
        return simd::gather<V>(from + at, across.stride, simd::whole{});
      }
    };
    for (index_t at = 0; at < count_; at += lanes) {
      V total = read(at * across.stride);
      ETCH_UNROLL_BY_FOUR
      for (index_t tap = 1; tap < across.size; ++tap)
        total = function::apply(total, read(at * across.stride + tap * across.dilation));
      if constexpr (divides)
        total = total / simd::at_least(simd::load<V>(divisors_ + at) * V(share), V(1.0F));
      simd::store(to + at, total);
    }
  }

  const window_geometry& geometry_;
  index_t first_;
  index_t count_;
  // What lies in the padding stays the identity.
  alignas(V) float combined_[batch * pitch + lanes];
  alignas(V) float divisors_[divides ? piece : 1];
};

}  // namespace etch::ETCH_BUILD::kernels
