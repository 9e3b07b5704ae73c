// The few integer instructions that differ between SSE2, AVX2, AVX-512 and 64-bit NEON. Vectors of
// bytes and of int16 also have the type `vector`.
#pragma once

#include "etch/simd/integers.hpp"

#if defined(__GNUC__) && (defined(__SSE2__) || (defined(__aarch64__) && defined(__AARCH64EL__)))
#define ETCH_HAS_DESKTOP_INTEGERS 1  // NOLINT(cppcoreguidelines-macro-usage)

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

namespace etch::ETCH_BUILD::simd {

// What the left operand of `add_quads` holds.
enum class quad_inputs { none, unsigned_bytes, signed_bytes };

#if defined(__AVX512BW__)
// Masks of all lanes cost nothing, and spare GCC 12 a warning about its own unmasked intrinsics.
struct avx512_steps {
  using vector = std::int32_t __attribute__((vector_size(64)));
  static constexpr int registers = 32;

  ETCH_INLINE static vector widen(const void* bytes) {
    return vector(
        _mm512_maskz_cvtepi8_epi32(0xFFFF, _mm_loadu_si128(static_cast<const __m128i*>(bytes))));
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    return vector(_mm512_cvtepi8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(bytes))));
  }
  ETCH_INLINE static vector add_pairs(vector sums, vector a, vector b) {
    return sums + vector(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }
  ETCH_INLINE static vector fold(vector a, vector b) {
    const vector even{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return vector(_mm512_permutex2var_epi32(__m512i(a), __m512i(even), __m512i(b))) +
           vector(_mm512_permutex2var_epi32(__m512i(a), __m512i(even + 1), __m512i(b)));
  }
  ETCH_INLINE static void narrow(std::int8_t* to, vector values, int count) {
    const __m128i bytes = _mm512_maskz_cvtsepi32_epi8(0xFFFF, __m512i(values));
    if (count == 16 || count == 8) {
      __builtin_memcpy(to, &bytes, count == 16 ? 16 : 8);
    } else {
      const auto wanted = static_cast<__mmask16>((1U << static_cast<unsigned>(count)) - 1);
      _mm512_mask_cvtsepi32_storeu_epi8(to, wanted, __m512i(values));
    }
  }
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    const __m512i offset = _mm512_set1_epi64((2 * std::int64_t{zero} + 1) * (1LL << 31));
    const __m512i even = _mm512_maskz_mul_epi32(0xFF, __m512i(sums), __m512i(multipliers));
    const __m512i odd =
        _mm512_maskz_mul_epi32(0xFF, _mm512_maskz_srli_epi64(0xFF, __m512i(sums), 32),
                               _mm512_maskz_srli_epi64(0xFF, __m512i(multipliers), 32));
    return vector(_mm512_mask_shuffle_epi32(odd + offset, 0x5555, even + offset, _MM_PERM_DDBB));
  }
#if defined(__AVX512VNNI__)
  static constexpr quad_inputs quads = quad_inputs::unsigned_bytes;
  ETCH_INLINE static vector add_quads(vector sums, vector inputs, vector weights) {
    return vector(_mm512_dpbusd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights)));
  }
#else
  static constexpr quad_inputs quads = quad_inputs::none;
#endif
};
using desktop_steps = avx512_steps;
#elif defined(__AVX2__)
struct avx2_steps {
  using vector = std::int32_t __attribute__((vector_size(32)));
  static constexpr int registers = 16;

  ETCH_INLINE static vector widen(const void* bytes) {
    return vector(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(bytes))));
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    return vector(_mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(bytes))));
  }
  ETCH_INLINE static vector add_pairs(vector sums, vector a, vector b) {
    return sums + vector(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
  ETCH_INLINE static vector fold(vector a, vector b) {
    return vector(_mm256_permute4x64_epi64(_mm256_hadd_epi32(__m256i(a), __m256i(b)), 0xD8));
  }
  ETCH_INLINE static __m128i narrow(vector values) {
    const __m128i both = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(values)),
                                         _mm256_extracti128_si256(__m256i(values), 1));
    return _mm_packs_epi16(both, both);
  }
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    const __m256i offset = _mm256_set1_epi64x((2 * std::int64_t{zero} + 1) * (1LL << 31));
    const __m256i even = _mm256_mul_epi32(__m256i(sums), __m256i(multipliers)) + offset;
    const __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64(__m256i(sums), 32),
                                         _mm256_srli_epi64(__m256i(multipliers), 32));
    return vector(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd + offset, 0xAA));
  }
#if defined(__AVXVNNI__)
  static constexpr quad_inputs quads = quad_inputs::unsigned_bytes;
  ETCH_INLINE static vector add_quads(vector sums, vector inputs, vector weights) {
    return vector(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(inputs), __m256i(weights)));
  }
#else
  static constexpr quad_inputs quads = quad_inputs::none;
#endif
};
using desktop_steps = avx2_steps;
#elif defined(__SSE2__)
struct sse2_steps {
  using vector = std::int32_t __attribute__((vector_size(16)));
  static constexpr int registers = 16;
  static constexpr quad_inputs quads = quad_inputs::none;

  ETCH_INLINE static vector widen(const void* bytes) {
    vector four{};
    __builtin_memcpy(&four, bytes, 4);
    const __m128i doubled = _mm_unpacklo_epi8(__m128i(four), __m128i(four));
    return vector(_mm_unpacklo_epi16(doubled, doubled)) >> 24;
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    const __m128i eight = _mm_loadl_epi64(static_cast<const __m128i*>(bytes));
    return vector(_mm_srai_epi16(_mm_unpacklo_epi8(eight, eight), 8));
  }
  ETCH_INLINE static vector add_pairs(vector sums, vector a, vector b) {
    return sums + vector(_mm_madd_epi16(__m128i(a), __m128i(b)));
  }
  ETCH_INLINE static vector fold(vector a, vector b) {
    return vector(_mm_shuffle_ps(__m128(a), __m128(b), 0x88)) +
           vector(_mm_shuffle_ps(__m128(a), __m128(b), 0xDD));
  }
  ETCH_INLINE static __m128i narrow(vector values) {
    const __m128i both = _mm_packs_epi32(__m128i(values), __m128i(values));
    return _mm_packs_epi16(both, both);
  }
  // The product is unsigned, so a negative sum's is too high by one multiplier.
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    const __m128i half = _mm_set1_epi64x(1LL << 31);
    const __m128i even = _mm_mul_epu32(__m128i(sums), __m128i(multipliers)) + half;
    const __m128i odd =
        _mm_mul_epu32(_mm_srli_epi64(__m128i(sums), 32), _mm_srli_epi64(__m128i(multipliers), 32));
    const vector high =
        vector(_mm_srli_epi64(even, 32)) | (vector(odd + half) & vector{0, -1, 0, -1});
    return high - (multipliers & (sums >> 31)) + zero;
  }
};
using desktop_steps = sse2_steps;
#else
struct neon_steps {
  using vector = int32x4_t;
  static constexpr int registers = 32;

  ETCH_INLINE static vector widen(const void* bytes) {
    std::int32_t four = 0;
    __builtin_memcpy(&four, bytes, sizeof four);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four)))));
  }
  ETCH_INLINE static vector halves(const void* bytes) {
    return vreinterpretq_s32_s16(vmovl_s8(vld1_s8(static_cast<const std::int8_t*>(bytes))));
  }
  // A product of two bytes fits in 16 bits.
  ETCH_INLINE static vector add_pairs(vector sums, vector a, vector b) {
    return vpadalq_s16(sums, vmulq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
  }
  ETCH_INLINE static vector fold(vector a, vector b) { return vpaddq_s32(a, b); }
  ETCH_INLINE static int8x8_t narrow(vector values) {
    return vqmovn_s16(vcombine_s16(vqmovn_s32(values), vdup_n_s16(0)));
  }
  ETCH_INLINE static vector scale(vector sums, vector multipliers, std::int32_t zero) {
    return vrhaddq_s32(vqdmulhq_s32(sums, multipliers), vdupq_n_s32(2 * zero));
  }
#if defined(__ARM_FEATURE_DOTPROD)
  static constexpr quad_inputs quads = quad_inputs::signed_bytes;
  ETCH_INLINE static vector add_quads(vector sums, vector inputs, vector weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(weights), vreinterpretq_s8_s32(inputs));
  }
#else
  static constexpr quad_inputs quads = quad_inputs::none;
#endif
};
using desktop_steps = neon_steps;
#endif

}  // namespace etch::ETCH_BUILD::simd
#endif
