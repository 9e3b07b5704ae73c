// SSE, AVX, AVX-512 and NEON through xsimd, at the widest width that the compiler flags allow.
#pragma once

#include "etch/simd/compiler_lanes.hpp"
#include "etch/simd/desktop_doubles.hpp"
#include "etch/simd/portable.hpp"

// 32-bit NEON is left out: it has no exact division and flushes denormals. So is any version of
// xsimd but those that the tests have passed with.
#if !defined(ETCH_NO_XSIMD) && (defined(__SSE2__) || defined(__aarch64__)) && \
    __has_include(<xsimd/config/xsimd_config.hpp>)
#include <xsimd/config/xsimd_config.hpp>
#if XSIMD_VERSION_MAJOR == 13 || XSIMD_VERSION_MAJOR == 14
#define ETCH_HAS_XSIMD 1  // NOLINT(cppcoreguidelines-macro-usage)
#endif
#endif

#if defined(ETCH_HAS_XSIMD)

// GCC 12 warns about the undefined vectors in its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

namespace etch::ETCH_BUILD::simd {

// Conversions between so many float16 and floats. They round to even, whatever the mode on x86.
template <int Lanes>
struct half_lanes;

#if defined(__F16C__)
template <>
struct half_lanes<4> {
  using type = __m128i;
  ETCH_INLINE static type splat(std::uint16_t bits) {
    return _mm_set1_epi16(static_cast<short>(bits));
  }
  ETCH_INLINE static __m128 widen(type halves) { return _mm_cvtph_ps(halves); }
  ETCH_INLINE static type narrow(__m128 floats) { return _mm_cvtps_ph(floats, 0); }
};
template <>
struct half_lanes<8> {
  using type = __m128i;
  ETCH_INLINE static type splat(std::uint16_t bits) { return half_lanes<4>::splat(bits); }
  ETCH_INLINE static __m256 widen(type halves) { return _mm256_cvtph_ps(halves); }
  ETCH_INLINE static type narrow(__m256 floats) { return _mm256_cvtps_ph(floats, 0); }
};
#if defined(__AVX512F__)
template <>
struct half_lanes<16> {
  using type = __m256i;
  ETCH_INLINE static type splat(std::uint16_t bits) {
    return _mm256_set1_epi16(static_cast<short>(bits));
  }
  ETCH_INLINE static __m512 widen(type halves) { return _mm512_maskz_cvtph_ps(0xFFFF, halves); }
  ETCH_INLINE static type narrow(__m512 floats) { return _mm512_maskz_cvtps_ph(0xFFFF, floats, 0); }
};
#endif
#elif defined(__aarch64__)
template <>
struct half_lanes<4> {
  using type = float16x4_t;
  ETCH_INLINE static type splat(std::uint16_t bits) {
    return vreinterpret_f16_u16(vdup_n_u16(bits));
  }
  ETCH_INLINE static float32x4_t widen(type halves) { return vcvt_f32_f16(halves); }
  ETCH_INLINE static type narrow(float32x4_t floats) { return as_written(vcvt_f16_f32(floats)); }
};
#endif

#if defined(__aarch64__)
struct neon_mask {
  using M = neon_mask;
  uint32x4_t bits;

  ETCH_INLINE friend M operator&&(M a, M b) { return {a.bits & b.bits}; }
  ETCH_INLINE friend M operator||(M a, M b) { return {a.bits | b.bits}; }
  ETCH_INLINE friend M operator!=(M a, M b) { return {a.bits ^ b.bits}; }
  ETCH_INLINE friend M operator!(M a) { return {~a.bits}; }
};

// xsimd finds NEON's comparisons and logic through tables of pointers. GCC leaves those as calls,
// and at -Og does not build them.
template <class Arch>
struct lane_logic {
  using mask = neon_mask;
  using floats = float32x4_t;
  using int32s = int32x4_t;

  ETCH_INLINE static mask equal(floats a, floats b) { return {vceqq_f32(a, b)}; }
  ETCH_INLINE static mask unequal(floats a, floats b) { return !equal(a, b); }
  ETCH_INLINE static mask less(floats a, floats b) { return {vcltq_f32(a, b)}; }
  ETCH_INLINE static mask at_most(floats a, floats b) { return {vcleq_f32(a, b)}; }
  ETCH_INLINE static floats select(mask which, floats yes, floats no) {
    return vbslq_f32(which.bits, yes, no);
  }
  ETCH_INLINE static bool any(mask holds) { return vmaxvq_u32(holds.bits) != 0; }
  ETCH_INLINE static int32s bits(floats a) { return vreinterpretq_s32_f32(a); }
  ETCH_INLINE static floats from_bits(int32s a) { return vreinterpretq_f32_s32(a); }
  ETCH_INLINE static floats to_float(int32s a) { return vcvtq_f32_s32(a); }
};
#else
template <class Arch>
struct lane_logic {
  using mask = ::xsimd::batch_bool<float, Arch>;
  using floats = ::xsimd::batch<float, Arch>;
  using int32s = ::xsimd::batch<std::int32_t, Arch>;

  ETCH_INLINE static mask equal(floats a, floats b) { return a == b; }
  ETCH_INLINE static mask unequal(floats a, floats b) { return a != b; }
  ETCH_INLINE static mask less(floats a, floats b) { return a < b; }
  ETCH_INLINE static mask at_most(floats a, floats b) { return a <= b; }
  ETCH_INLINE static floats select(mask which, floats yes, floats no) {
    return ::xsimd::select(which, yes, no);
  }
  ETCH_INLINE static bool any(mask holds) { return ::xsimd::any(holds); }
  ETCH_INLINE static int32s bits(floats a) { return ::xsimd::bitwise_cast<std::int32_t>(a); }
  ETCH_INLINE static floats from_bits(int32s a) { return ::xsimd::bitwise_cast<float>(a); }
  ETCH_INLINE static floats to_float(int32s a) { return ::xsimd::to_float(a); }
};
#endif

template <class Arch>
struct xsimd_floats;

template <std::size_t Lanes>
struct xsimd_half {
  using narrower = xsimd_floats<typename ::xsimd::make_sized_batch_t<float, Lanes / 2>::arch_type>;
};
template <>
struct xsimd_half<4> {};

template <class Arch>
struct xsimd_floats : xsimd_half<::xsimd::batch<float, Arch>::size> {
  using V = xsimd_floats;
  using element = float;
  using batch = ::xsimd::batch<float, Arch>;
  using logic = lane_logic<Arch>;
  using int32s = typename logic::int32s;
  using mask = typename logic::mask;
  static constexpr int lanes = static_cast<int>(batch::size);

  batch raw;

  xsimd_floats() = default;
  ETCH_INLINE xsimd_floats(float value) : raw(value) {}
  ETCH_INLINE xsimd_floats(batch value) : raw(value) {}

  ETCH_INLINE static V load(const float* from) { return batch::load_unaligned(from); }
  ETCH_INLINE void store(float* to) const { raw.store_unaligned(to); }

  ETCH_INLINE static V load(const float* from, int count) {
#if defined(__AVX512F__)
    if constexpr (lanes == 16) return batch(_mm512_maskz_loadu_ps(first(count), from));
#endif
#if defined(__AVX512VL__)
    if constexpr (lanes == 4)
      return batch(_mm_maskz_loadu_ps(static_cast<__mmask8>(first(count)), from));
#endif
#if defined(__AVX__)
    if constexpr (lanes == 8) {
      const auto wanted = int32s(0, 1, 2, 3, 4, 5, 6, 7) < int32s(count);
      return batch(_mm256_maskload_ps(from, wanted));
    }
#endif
    if constexpr (lanes == 4) {
      return batch(from[0], count > 1 ? from[1] : 0.0F, count > 2 ? from[2] : 0.0F,
                   count > 3 ? from[3] : 0.0F);
    }
  }

  // In pieces of 4, 2 and 1, because AVX's masked store is microcoded on AMD cores.
  ETCH_INLINE void store(float* to, int count) const {
#if defined(__AVX512F__)
    if constexpr (lanes == 16) return _mm512_mask_storeu_ps(to, first(count), raw);
#endif
#if defined(__AVX512VL__)
    if constexpr (lanes == 8)
      return _mm256_mask_storeu_ps(to, static_cast<__mmask8>(first(count)), raw);
    if constexpr (lanes == 4)
      return _mm_mask_storeu_ps(to, static_cast<__mmask8>(first(count)), raw);
#endif
    if (count == lanes) return store(to);
    float values[lanes];
    store(values);
    const float* from = values;
    ETCH_UNROLL
    for (int piece = lanes / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      __builtin_memcpy(to, from, static_cast<unsigned>(piece) * sizeof(float));
      to += piece;
      from += piece;
    }
  }

#if defined(__F16C__) || defined(__aarch64__)
  using halves = half_lanes<lanes>;
  ETCH_INLINE static V from_halves(const float16* from) {
    typename halves::type all{};
    __builtin_memcpy(&all, from, lanes * sizeof(float16));
    return batch(halves::widen(all));
  }
  ETCH_INLINE void to_halves(float16* to) const {
    const auto all = halves::narrow(raw);
    __builtin_memcpy(static_cast<void*>(to), &all, lanes * sizeof(float16));
  }
  ETCH_INLINE static V from_half(float16 value) {
    return batch(halves::widen(halves::splat(value.bits)));
  }
  ETCH_INLINE static V nearest_half(V value) {
    return batch(halves::widen(halves::narrow(value.raw)));
  }
#endif

  // These are the compiler's own operators, on which enter.hpp and `as_written` have a hold.
  ETCH_INLINE friend V operator+(V a, V b) { return batch(as_written(a.raw.data + b.raw.data)); }
  ETCH_INLINE friend V operator-(V a, V b) { return batch(as_written(a.raw.data - b.raw.data)); }
  ETCH_INLINE friend V operator*(V a, V b) { return batch(as_written(a.raw.data * b.raw.data)); }
  // xsimd's quotient and root are only refined estimates on NEON, as are x86's under fast maths.
  ETCH_INLINE friend V operator/(V a, V b) {
#if defined(__SSE2__) && ETCH_FAST_MATH
    __asm__(ETCH_X86("divps {%1, %0|%0, %1}", "vdivps {%1, %0, %0|%0, %0, %1}")
            : "+v"(a.raw.data)
            : "v"(b.raw.data));
    return a;
#else
    return batch(quotient(a.raw.data, b.raw.data));
#endif
  }
#if defined(__AVX512F__)
  // There xsimd subtracts from zero, which loses the sign of a zero.
  ETCH_INLINE friend V operator-(V a) {
    return a.raw ^ xsimd::bitwise_cast<float>(xsimd::batch<std::uint32_t, Arch>(0x80000000U));
  }
#else
  ETCH_INLINE friend V operator-(V a) { return -a.raw; }
#endif
  ETCH_INLINE friend mask operator==(V a, V b) { return logic::equal(a.raw, b.raw); }
  ETCH_INLINE friend mask operator!=(V a, V b) { return logic::unequal(a.raw, b.raw); }
  ETCH_INLINE friend mask operator<(V a, V b) { return logic::less(a.raw, b.raw); }
  ETCH_INLINE friend mask operator<=(V a, V b) { return logic::at_most(a.raw, b.raw); }
  ETCH_INLINE friend mask operator>(V a, V b) { return logic::less(b.raw, a.raw); }
  ETCH_INLINE friend mask operator>=(V a, V b) { return logic::at_most(b.raw, a.raw); }

#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
  ETCH_INLINE static V fma(V a, V b, V c) {
    return batch(as_written(::xsimd::fma(a.raw, b.raw, c.raw).data));
  }
#else
  ETCH_INLINE static V fma(V a, V b, V c) { return a * b + c; }
#endif
  ETCH_INLINE static V select(mask which, V yes, V no) {
    return batch(logic::select(which, yes.raw, no.raw));
  }
  ETCH_INLINE static bool any(mask holds) { return logic::any(holds); }
  ETCH_INLINE static V abs(V a) { return from_bits(bits(a) & INT32_MAX); }
  ETCH_INLINE static V sqrt(V a) {
#if defined(__aarch64__)
    return batch(vsqrtq_f32(a.raw));
#elif ETCH_FAST_MATH
    __asm__(ETCH_X86("sqrtps %0, %0", "vsqrtps %0, %0") : "+v"(a.raw.data));
    return a;
#else
    return ::xsimd::sqrt(a.raw);
#endif
  }
  ETCH_INLINE static V copysign(V magnitude, V sign) {
    return from_bits(bits(abs(magnitude)) | (bits(sign) & INT32_MIN));
  }
  ETCH_INLINE static V nearest(V a) {
#if defined(__aarch64__)
    return batch(vrndnq_f32(a.raw));
#elif defined(__SSE4_1__)
    return copysign(::xsimd::nearbyint(a.raw), a);
#else
    const V integral(0x1p23F);
    return select(abs(a) < integral, copysign(abs(a) + integral - integral, a), a);
#endif
  }
  // xsimd's own min and max leave NaN unspecified. These compile to the same one instruction.
  ETCH_INLINE static V at_least(V value, V limit) {
    return batch(limit.raw.data > value.raw.data ? limit.raw.data : value.raw.data);
  }
  ETCH_INLINE static V at_most(V value, V limit) {
    return batch(limit.raw.data < value.raw.data ? limit.raw.data : value.raw.data);
  }

  ETCH_INLINE static V low_bits_to_exponent(V a) { return from_bits(bits(a) << 23); }
  ETCH_INLINE static V exponent_field(V a) { return batch(logic::to_float(bits(a) >> 23)); }
  ETCH_INLINE static V significand(V a) { return from_bits((bits(a) & 0x7FFFFF) | bits(1.0F)); }

  static constexpr bool can_shuffle = true;
  template <int... Source>
  ETCH_INLINE static V shuffle(V a, V b) {
#if defined(__clang__) || __GNUC__ >= 12
    return batch(__builtin_shufflevector(a.raw.data, b.raw.data, Source...));
#else
    using positions = decltype(a.raw.data < b.raw.data);
    return batch(__builtin_shuffle(a.raw.data, b.raw.data, positions{Source...}));
#endif
  }

  template <class Combine>
  ETCH_INLINE static float fold(V value, Combine combine) {
    return fold_halves<lanes / 2>(value, combine).raw.get(0);
  }

 private:
  ETCH_INLINE static int32s bits(V a) { return logic::bits(a.raw); }
  ETCH_INLINE static batch from_bits(int32s a) { return logic::from_bits(a); }
  ETCH_INLINE static std::uint16_t first(int count) {
    return static_cast<std::uint16_t>((1U << static_cast<unsigned>(count)) - 1);
  }

  template <int Distance, int... Lane>
  ETCH_INLINE static V swapped(V value, std::integer_sequence<int, Lane...> /*lanes*/) {
    return shuffle<(Lane ^ Distance)...>(value, value);
  }

  template <int Distance, class Combine>
  ETCH_INLINE static V fold_halves(V value, [[maybe_unused]] Combine combine) {
    if constexpr (Distance == 0) {
      return value;
    } else {
      const V other = swapped<Distance>(value, std::make_integer_sequence<int, lanes>{});
      return fold_halves<Distance / 2>(combine(value, other), combine);
    }
  }
};

// Left to convert lane by lane, GCC stores four pieces and stalls on loading them as one. The width
// doubles a step at a time, because GCC 12 has no vector form of a longer step.
template <class Arch>
struct widening<xsimd_floats<Arch>> {
  using V = xsimd_floats<Arch>;
  template <class T>
  using all = typename compiler_vector<T, V::lanes>::type;

  template <class T, class Count>
  ETCH_INLINE static V load(const T* from, index_t stride, Count count) {
    if constexpr (is_integer<T> && sizeof(T) <= 2) {
      if (stride == 1 && lane_count<V>(count) == V::lanes) {
        using half = std::conditional_t<std::is_signed_v<T>, std::int16_t, std::uint16_t>;
        all<T> stored;
        __builtin_memcpy(&stored, from, sizeof stored);
        const auto words =
            __builtin_convertvector(__builtin_convertvector(stored, all<half>), all<std::int32_t>);
        return typename V::batch(
            typename V::batch::register_type(__builtin_convertvector(words, all<float>)));
      }
    }
    return widen_singly<V>(from, stride, count);
  }
};

template <class Arch = ::xsimd::default_arch>
struct xsimd_backend : portable {
  static constexpr const char* name = Arch::name();

  using floats = xsimd_floats<Arch>;
  using doubles = xsimd_doubles<::xsimd::batch<double, Arch>>;

  // Six rows keep their pointers in general registers. The vectors fill what 16 or 32 vector
  // registers have left beside one row of weights and one broadcast input.
#if defined(__AVX512F__) || defined(__aarch64__)
  static constexpr int tile_vectors = 4;
#else
  static constexpr int tile_vectors = 2;
#endif
  static constexpr int tile_rows = 6;
};

}  // namespace etch::ETCH_BUILD::simd
#endif
