// STFT and DFT in C: a mixed-radix FFT of each frame of a signal.
#include "emit/c/helpers.hpp"
#include "emit/c/step_writer.hpp"
#include "plan/c_scratch.hpp"

namespace etch::importer::c {

// REAL stands for the type. Complex numbers are pairs, and `roots` holds the twiddle factors.
std::string_view fourier_functions() {
  return R"(static void etch_rotate_REAL(REAL* to, REAL real, REAL imaginary, const REAL* root) {
  const REAL cosine = root[0];
  const REAL sine = root[1];
  to[0] = real * cosine - imaginary * sine;
  to[1] = real * sine + imaginary * cosine;
}

/* One radix-4 pass of Stockham's FFT. The passes so far have made `stride` interleaved sequences,
   each of 4 * `part` points. The twiddle factors lie `spacing` complex numbers apart. */
static void etch_fft_radix4_REAL(REAL* ETCH_RESTRICT to, const REAL* ETCH_RESTRICT from, const REAL* roots, ptrdiff_t part, ptrdiff_t stride, ptrdiff_t spacing) {
  const ptrdiff_t apart = 2 * part * stride;
  for (ptrdiff_t point = 0; point < part; ++point) {
    const ptrdiff_t turn = 2 * point * stride * spacing;
    for (ptrdiff_t sequence = 0; sequence < stride; ++sequence) {
      const REAL* const a = &from[2 * (point * stride + sequence)];
      const REAL* const b = &a[apart];
      const REAL* const c = &b[apart];
      const REAL* const d = &c[apart];
      REAL* const out = &to[2 * (4 * point * stride + sequence)];
      out[0] = (a[0] + c[0]) + (b[0] + d[0]);
      out[1] = (a[1] + c[1]) + (b[1] + d[1]);
      etch_rotate_REAL(&out[2 * stride], (a[0] - c[0]) + (b[1] - d[1]), (a[1] - c[1]) - (b[0] - d[0]), &roots[turn]);
      etch_rotate_REAL(&out[4 * stride], (a[0] + c[0]) - (b[0] + d[0]), (a[1] + c[1]) - (b[1] + d[1]), &roots[2 * turn]);
      etch_rotate_REAL(&out[6 * stride], (a[0] - c[0]) - (b[1] - d[1]), (a[1] - c[1]) + (b[0] - d[0]), &roots[3 * turn]);
    }
  }
}

/* The same for any radix. Outputs k and radix - k have conjugate factors, so they share products. */
static void etch_fft_pass_REAL(REAL* ETCH_RESTRICT to, const REAL* ETCH_RESTRICT from, const REAL* roots, ptrdiff_t part, ptrdiff_t stride, ptrdiff_t spacing, ptrdiff_t radix) {
  const ptrdiff_t apart = 2 * part * stride;
  const ptrdiff_t circle = apart * spacing * radix;
  for (ptrdiff_t k = 0; 2 * k <= radix; ++k) {
    const ptrdiff_t mirror = k == 0 ? 0 : radix - k;
    const ptrdiff_t advance = apart * spacing * k;
    for (ptrdiff_t point = 0; point < part; ++point) {
      const ptrdiff_t turn = 2 * point * stride * spacing;
      for (ptrdiff_t sequence = 0; sequence < stride; ++sequence) {
        const REAL* const in = &from[2 * (point * stride + sequence)];
        REAL* const out = &to[2 * (radix * point * stride + sequence)];
        REAL even[2] = {in[0], in[1]};
        REAL odd[2] = {0.0f, 0.0f};
        ptrdiff_t angle = 0;
        for (ptrdiff_t term = 1; term < radix; ++term) {
          angle += angle + advance < circle ? advance : advance - circle;
          even[0] += in[term * apart] * roots[angle];
          even[1] += in[term * apart + 1] * roots[angle];
          odd[0] += in[term * apart] * roots[angle + 1];
          odd[1] += in[term * apart + 1] * roots[angle + 1];
        }
        etch_rotate_REAL(&out[2 * stride * k], even[0] - odd[1], even[1] + odd[0], &roots[turn * k]);
        if (mirror != k) etch_rotate_REAL(&out[2 * stride * mirror], even[0] + odd[1], even[1] - odd[0], &roots[turn * mirror]);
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
    } else {
      etch_fft_pass_REAL(&work[to], &work[from], roots, left / radix, stride, spacing, radix);
    }
    from = to;
    stride *= radix;
  }
  return &work[from];
}

/* Bin k of a real signal, from the transform of its pairs of samples as `points` complex numbers. */
static void etch_real_bin_REAL(REAL* to, const REAL* pairs, const REAL* roots, ptrdiff_t points, ptrdiff_t k) {
  const ptrdiff_t own = k < points ? k : k - points;
  const REAL* const a = &pairs[2 * own];
  const REAL* const b = &pairs[own == 0 ? 0 : 2 * (points - own)];
  REAL odd[2];
  etch_rotate_REAL(odd, a[1] + b[1], b[0] - a[0], &roots[2 * k]);
  to[0] = (a[0] + b[0] + odd[0]) * 0.5f;
  to[1] = (a[1] - b[1] + odd[1]) * 0.5f;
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
  at[2] = out.loop(result.shape[2], "bin");
  if (in_pairs) {
    out.line("etch_real_bin_{}(&{}, spectrum, {}, {}, {});", type, result.element(at), roots,
             points, at[2]);
    return true;
  }
  for (const char* part : {"0", "1"}) {
    at[3] = part;
    out.finish_with(node, at, fmt::format("spectrum[{}]", simplified(at[2] + " * 2 + " + part)));
  }
  return true;
}

}  // namespace etch::importer::c
