// STFT and DFT in C: a mixed-radix FFT of each frame of a signal.
#include "emit/c/helpers.hpp"
#include "emit/c/step_writer.hpp"
#include "plan/c_scratch.hpp"

namespace etch::importer::c {

// REAL stands for the type. Complex numbers are pairs, and `roots` holds the twiddle factors.
std::string_view fourier_functions() {
  return R"(static inline void etch_rotate_REAL(REAL* to, REAL real, REAL imaginary, const REAL* root) {
  const REAL cosine = root[0];
  const REAL sine = root[1];
  to[0] = real * cosine - imaginary * sine;
  to[1] = real * sine + imaginary * cosine;
}

/* The 4-point DFT of the complex numbers that lie `apart` from `a` on. */
static inline void etch_butterfly4_REAL(REAL* y, const REAL* a, ptrdiff_t apart) {
  const REAL* const b = &a[apart];
  const REAL* const c = &b[apart];
  const REAL* const d = &c[apart];
  y[0] = (a[0] + c[0]) + (b[0] + d[0]);
  y[1] = (a[1] + c[1]) + (b[1] + d[1]);
  y[2] = (a[0] - c[0]) + (b[1] - d[1]);
  y[3] = (a[1] - c[1]) - (b[0] - d[0]);
  y[4] = (a[0] + c[0]) - (b[0] + d[0]);
  y[5] = (a[1] + c[1]) - (b[1] + d[1]);
  y[6] = (a[0] - c[0]) - (b[1] - d[1]);
  y[7] = (a[1] - c[1]) + (b[0] - d[0]);
}

/* One radix-4 pass of Stockham's FFT. The passes so far have made `stride` interleaved sequences,
   each of 4 * `part` points. The twiddle factors lie `spacing` complex numbers apart. Those of
   point 0 are all 1, and it is the only point of the last pass, so it has a loop of its own. */
static void etch_fft_radix4_REAL(REAL* ETCH_RESTRICT to, const REAL* ETCH_RESTRICT from, const REAL* roots, ptrdiff_t part, ptrdiff_t stride, ptrdiff_t spacing) {
  const ptrdiff_t apart = 2 * part * stride;
  for (ptrdiff_t at = 0; at < 2 * stride; at += 2) {
    REAL y[8];
    etch_butterfly4_REAL(y, &from[at], apart);
    ETCH_UNROLL
    for (ptrdiff_t k = 0; k < 4; ++k) {
      REAL* const out = &to[at + 2 * stride * k];
      out[0] = y[2 * k];
      out[1] = y[2 * k + 1];
    }
  }
  for (ptrdiff_t first = 2 * stride; first < apart; first += 2 * stride) {
    const REAL* const root1 = &roots[first * spacing];
    const REAL* const root2 = &root1[first * spacing];
    const REAL* const root3 = &root2[first * spacing];
    const REAL twiddles[6] = {root1[0], root1[1], root2[0], root2[1], root3[0], root3[1]};
    for (ptrdiff_t at = 0; at < 2 * stride; at += 2) {
      REAL y[8];
      REAL* const out = &to[4 * first + at];
      etch_butterfly4_REAL(y, &from[first + at], apart);
      out[0] = y[0];
      out[1] = y[1];
      etch_rotate_REAL(&out[2 * stride], y[2], y[3], &twiddles[0]);
      etch_rotate_REAL(&out[4 * stride], y[4], y[5], &twiddles[2]);
      etch_rotate_REAL(&out[6 * stride], y[6], y[7], &twiddles[4]);
    }
  }
}

/* The same for radix 2. */
static void etch_fft_radix2_REAL(REAL* ETCH_RESTRICT to, const REAL* ETCH_RESTRICT from, const REAL* roots, ptrdiff_t part, ptrdiff_t stride, ptrdiff_t spacing) {
  const ptrdiff_t apart = 2 * part * stride;
  for (ptrdiff_t first = 0; first < apart; first += 2 * stride) {
    const REAL twiddle[2] = {roots[first * spacing], roots[first * spacing + 1]};
    for (ptrdiff_t at = 0; at < 2 * stride; at += 2) {
      const REAL* const a = &from[first + at];
      const REAL* const b = &a[apart];
      const REAL y[4] = {a[0] + b[0], a[1] + b[1], a[0] - b[0], a[1] - b[1]};
      REAL* const out = &to[2 * first + at];
      out[0] = y[0];
      out[1] = y[1];
      etch_rotate_REAL(&out[2 * stride], y[2], y[3], twiddle);
    }
  }
}

/* The same for an odd radix. Inputs j and radix - j have conjugate factors, and so have outputs k
   and radix - k. Taking both in pairs leaves a quarter of the products. */
static void etch_fft_odd_radix_REAL(REAL* ETCH_RESTRICT to, const REAL* ETCH_RESTRICT from, const REAL* roots, ptrdiff_t part, ptrdiff_t stride, ptrdiff_t spacing, ptrdiff_t radix) {
  const ptrdiff_t apart = 2 * part * stride;
  const ptrdiff_t circle = apart * spacing * radix;
  for (ptrdiff_t k = 0; 2 * k < radix; ++k) {
    const ptrdiff_t advance = apart * spacing * k;
    for (ptrdiff_t first = 0; first < apart; first += 2 * stride) {
      for (ptrdiff_t at = 0; at < 2 * stride; at += 2) {
        const REAL* const in = &from[first + at];
        REAL* const out = &to[radix * first + at];
        REAL even[2] = {in[0], in[1]};
        REAL odd[2] = {0.0f, 0.0f};
        ptrdiff_t angle = 0;
        for (ptrdiff_t j = 1; 2 * j < radix; ++j) {
          const REAL* const a = &in[j * apart];
          const REAL* const b = &in[(radix - j) * apart];
          angle += angle + advance < circle ? advance : advance - circle;
          const REAL* const root = &roots[angle];
          even[0] += (a[0] + b[0]) * root[0];
          even[1] += (a[1] + b[1]) * root[0];
          odd[0] += (a[0] - b[0]) * root[1];
          odd[1] += (a[1] - b[1]) * root[1];
        }
        etch_rotate_REAL(&out[2 * stride * k], even[0] - odd[1], even[1] + odd[0], &roots[first * spacing * k]);
        if (k != 0) etch_rotate_REAL(&out[2 * stride * (radix - k)], even[0] + odd[1], even[1] - odd[0], &roots[first * spacing * (radix - k)]);
      }
    }
  }
}

/* Transforms the first `points` complex numbers of `work`, which has room for twice as many. Returns
   the half that holds the result. */
static const REAL* etch_fft_REAL(REAL* work, const REAL* roots, ptrdiff_t points, ptrdiff_t spacing) {
  ptrdiff_t from = 0;
  ptrdiff_t stride = 1;
  while (stride < points) {
    const ptrdiff_t left = points / stride;
    const ptrdiff_t to = 2 * points - from;
    ptrdiff_t radix = 2;
    if (left % 4 == 0) radix = 4;
    while (left % radix != 0) {
      ++radix;
    }
    if (radix == 4) {
      etch_fft_radix4_REAL(&work[to], &work[from], roots, left / 4, stride, spacing);
    } else if (radix == 2) {
      etch_fft_radix2_REAL(&work[to], &work[from], roots, left / 2, stride, spacing);
    } else {
      etch_fft_odd_radix_REAL(&work[to], &work[from], roots, left / radix, stride, spacing, radix);
    }
    from = to;
    stride *= radix;
  }
  return &work[from];
}

/* A real signal's spectrum, one-sided or whole, from the FFT of its pairs of samples as `points`
   complex numbers. Bins k and points - k come from the same two of those. The bins past `points`
   are the conjugates of earlier ones. */
static void etch_real_spectrum_REAL(REAL* to, const REAL* pairs, const REAL* roots, ptrdiff_t points, ptrdiff_t bins) {
  for (ptrdiff_t k = 0; 2 * k <= points; ++k) {
    const REAL* const a = &pairs[2 * k];
    const REAL* const b = &pairs[k == 0 ? 0 : 2 * (points - k)];
    const REAL even[2] = {a[0] + b[0], a[1] - b[1]};
    REAL odd[2];
    etch_rotate_REAL(odd, a[1] + b[1], b[0] - a[0], &roots[2 * k]);
    REAL* const low = &to[2 * k];
    REAL* const high = &to[2 * (points - k)];
    low[0] = (even[0] + odd[0]) * 0.5f;
    low[1] = (even[1] + odd[1]) * 0.5f;
    high[0] = (even[0] - odd[0]) * 0.5f;
    high[1] = (odd[1] - even[1]) * 0.5f;
  }
  for (ptrdiff_t k = points + 1; k < bins; ++k) {
    const REAL* const mirror = &to[2 * (2 * points - k)];
    to[2 * k] = mirror[0];
    to[2 * k + 1] = -mirror[1];
  }
})";
}

bool write_fourier(StepWriter& out, const Node& node) {
  const auto* call = node.as<Fourier>();
  if (call == nullptr) return false;
  const Array signal = out.array_of(node.inputs[0]);
  const Array result = out.array_of(node.output());
  const Extent length = node.inputs[1]->shape[0];
  const std::string roots = '&' + out.array_of(node.inputs[1]).element({"0", "0"});
  const std::string type = value_type(result.type);
  const std::string work = out.scratch(type);
  const bool in_pairs = takes_samples_in_pairs(node);
  const std::string points = out.size(in_pairs ? floor_div(length, 2) : length);

  Index at = out.outer_loops(node, only(2) | only(3));
  const int depth = out.depth();
  const std::string tap = out.loop(length, "sample");
  const std::string time = fmt::format("{} * ({}) + {}", at[1], out.size(call->hop), tap);
  const std::string window =
      node.inputs.size() > 2 ? " * " + out.array_of(node.inputs[2]).load({tap}) : "";
  for (int part = 0; part < (in_pairs ? 1 : 2); ++part) {
    out.line("{}[{}] = {};", work,
             simplified(fmt::format("{} * {} + {}", tap, in_pairs ? 1 : 2, part)),
             part < signal.shape[2].constant()
                 ? signal.load({at[0], time, std::to_string(part)}) + window
                 : zero_of(type));
  }
  out.close_to(depth);
  out.line("const {0}* const spectrum = etch_fft_{0}({1}, {2}, {3}, {4});", type, work, roots,
           points, in_pairs ? 2 : 1);
  if (in_pairs) {
    out.line("etch_real_spectrum_{}(&{}, spectrum, {}, {}, {});", type, result.element(at), roots,
             points, out.size(result.shape[2]));
    return true;
  }
  at[2] = out.loop(result.shape[2], "bin");
  for (const char* part : {"0", "1"}) {
    at[3] = part;
    out.finish_with(node, at, fmt::format("spectrum[{}]", simplified(at[2] + " * 2 + " + part)));
  }
  return true;
}

}  // namespace etch::importer::c
