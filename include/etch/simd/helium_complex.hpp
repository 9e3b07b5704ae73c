// Helium's vectors of complex numbers for the FFT: see complex_lanes.hpp. They stay interleaved, as
// in memory, since Helium has instructions for complex multiplication and for adding with a
// rotation by 90 degrees.
#pragma once

#include "etch/simd/complex_lanes.hpp"
#include "etch/simd/helium.hpp"

#if defined(ETCH_HAS_HELIUM)

namespace etch::ETCH_BUILD::simd {

// NOLINTBEGIN(cppcoreguidelines-macro-usage)
// The intrinsic for T, which is int16 or int32. GCC 12's overloaded names are unreliable.
#define ETCH_INTEGER(name, ...)       \
  [&](auto) ETCH_LAMBDA {             \
    if constexpr (sizeof(T) == 2) {   \
      return name##_s16(__VA_ARGS__); \
    } else {                          \
      return name##_s32(__VA_ARGS__); \
    }                                 \
  }(0)
// NOLINTEND(cppcoreguidelines-macro-usage)

template <class T>
struct helium_complex_vector {
  using type = int32x4_t;
};
template <>
struct helium_complex_vector<std::int16_t> {
  using type = int16x8_t;
};

// For lanes of 32 bits, some results may not share a register with an operand. GCC 12 does not know
// that of them all, so for it the operands outlive the instruction.
template <class Raw>
ETCH_INLINE Raw apart_from(Raw result, [[maybe_unused]] Raw a, [[maybe_unused]] Raw b) {
#if !defined(__clang__)
  asm("" : "+&w"(result) : "w"(a), "w"(b));
#endif
  return result;
}

// Loads and stores, which are the same for floats as for int32.
template <class Z, class T, class Raw = typename helium_complex_vector<T>::type>
struct helium_complex_memory {
  using part = T;
  using bits = typename helium_complex_vector<T>::type;
  static constexpr int lanes = 8 / sizeof(T);
  static constexpr int held_twiddles = 3;
  static constexpr int grouped_loads = 1;
  static constexpr int unrolling = 1;
  static constexpr bool prefers_radix_8 = false;
  static constexpr bool doubles_small_twiddles = false;
  static constexpr index_t reach = sizeof(T) == 2 ? 254 : 508;

  Raw raw;

  // Any assembly in a loop would keep Clang from using the loop instructions.
  static constexpr bool pins_pointers = false;
  ETCH_INLINE static void settle(Z& a, Z& b) {
    asm volatile("" : "+w"(a.raw), "+w"(b.raw) : : "memory");
  }

  ETCH_INLINE static Z load(const T* from) {
    return Z::of(bits(helium_lanes::load<word>(reinterpret_cast<const word*>(from), whole{})));
  }
  ETCH_INLINE void store(T* to) const {
    helium_lanes::store<word>(to, helium_lanes::raw<word>(held()), whole{});
  }

  // Words go to a vector of addresses, which spares a general register for each `number`.
  ETCH_INLINE static auto load_places(const T* base, const std::uint16_t* table) {
    if constexpr (sizeof(T) == 2) {
      return fenced([&]() ETCH_LAMBDA { return vldrhq_u16(table); });
    } else {
      const uint32x4_t offsets = fenced([&]() ETCH_LAMBDA { return vldrhq_u32(table); });
      return vaddq_n_u32(vshlq_n_u32(offsets, 2), reinterpret_cast<std::uintptr_t>(base));
    }
  }
  // Stores each lane that many complex numbers past its place. The offset is part of the
  // instruction, so it is found by counting up to it.
  template <int Tried = 0, class Places>
  ETCH_INLINE void scatter(T* base, Places places, int number) const {
    if constexpr (sizeof(T) == 2) {
      store_at(base + 2 * number, places);
    } else if (number == Tried) {
      fenced([&]() ETCH_LAMBDA { vstrwq_scatter_base_s32(places, 8 * Tried, held()); });
    } else if constexpr (Tried < 15) {
      scatter<Tried + 1>(base, places, number);
    }
  }
  ETCH_INLINE static Z load_reversed(const T* from) {
    return Z::of(fenced([&]() ETCH_LAMBDA {
      if constexpr (sizeof(T) == 2) {
        return vldrhq_gather_shifted_offset_s16(from, backwards());
      } else {
        return vldrwq_gather_shifted_offset_s32(reinterpret_cast<const word*>(from), backwards());
      }
    }));
  }
  ETCH_INLINE void store_reversed(T* to) const { store_at(to, backwards()); }

 private:
  using word = signed_integer<sizeof(T)>;

  [[nodiscard]] ETCH_INLINE bits held() const { return bits(raw); }
  template <class Offsets>
  ETCH_INLINE void store_at(T* to, Offsets offsets) const {
    fenced([&]() ETCH_LAMBDA {
      if constexpr (sizeof(T) == 2) {
        vstrhq_scatter_shifted_offset_s16(to, offsets, held());
      } else {
        vstrwq_scatter_shifted_offset_s32(reinterpret_cast<word*>(to), offsets, held());
      }
    });
  }
  ETCH_INLINE static auto backwards() {
    if constexpr (sizeof(T) == 2) {
      return uint16x8_t{6, 7, 4, 5, 2, 3, 0, 1};
    } else {
      return uint32x4_t{2, 3, 0, 1};
    }
  }
};

template <class T>
struct helium_fixed_complex : helium_complex_memory<helium_fixed_complex<T>, T> {
  using Z = helium_fixed_complex;
  using raw_type = typename helium_complex_vector<T>::type;

  ETCH_INLINE static Z of(raw_type value) { return {{value}}; }

  template <sum_mode Mode>
  ETCH_INLINE static Z add(Z a, Z b) {
    if constexpr (Mode == sum_mode::halved) return of(ETCH_INTEGER(vhaddq, a.raw, b.raw));
    return of(ETCH_INTEGER(vqaddq, a.raw, b.raw));
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z subtract(Z a, Z b) {
    if constexpr (Mode == sum_mode::halved) return of(ETCH_INTEGER(vhsubq, a.raw, b.raw));
    return of(ETCH_INTEGER(vqsubq, a.raw, b.raw));
  }
  // No form of the instruction saturates. Both signs share the steps that stand in for one.
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static Z add_rotated(Z a, Z b) {
    if constexpr (Mode == sum_mode::saturated) {
      const Z swapped = of(exchanged(b.raw));
      return of(ETCH_INTEGER(vpselq, add<Mode>(a, swapped).raw, subtract<Mode>(a, swapped).raw,
                             chosen(Sign > 0 ? imaginary_lanes : real_lanes)));
    } else if constexpr (Mode == sum_mode::clipped) {
      const Z rotated = add_rotated<sum_mode::exact, 1>(of(raw_type{}), b);
      return Sign > 0 ? add<Mode>(a, rotated) : subtract<Mode>(a, rotated);
    } else if constexpr (Mode == sum_mode::halved) {
      return of(Sign > 0 ? ETCH_INTEGER(vhcaddq_rot90, a.raw, b.raw)
                         : ETCH_INTEGER(vhcaddq_rot270, a.raw, b.raw));
    } else {
      return of(apart_from(Sign > 0 ? ETCH_INTEGER(vcaddq_rot90, a.raw, b.raw)
                                    : ETCH_INTEGER(vcaddq_rot270, a.raw, b.raw),
                           b.raw, b.raw));
    }
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z conjugate(Z a) {
    if constexpr (Mode != sum_mode::exact) {
      return of(ETCH_INTEGER(vpselq, a.raw, ETCH_INTEGER(vqnegq, a.raw), chosen(real_lanes)));
    } else if constexpr (sizeof(T) == 2) {
      return of(vmulq_s16(a.raw, (raw_type{1, -1, 1, -1, 1, -1, 1, -1})));
    } else {
      return of(vmulq_s32(a.raw, (raw_type{1, -1, 1, -1})));
    }
  }

  template <int Bits>
  ETCH_INLINE static Z shifted(Z a) {
    if constexpr (sizeof(T) == 2) {
      return of(vrshrq_n_s16(a.raw, Bits));
    } else {
      return of(vshrq_n_s32(a.raw, Bits));
    }
  }
  ETCH_INLINE static Z scaled(Z a, T by) { return of(ETCH_INTEGER(vqrdmulhq_n, a.raw, by)); }
  ETCH_INLINE static Z add_scaled(Z sum, Z a, T by) {
    return of(ETCH_INTEGER(vqrdmlahq_n, sum.raw, a.raw, by));
  }
  // Each instruction writes every other lane.
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    const raw_type reals = ETCH_INTEGER(vqrdmlsdhq, ETCH_INTEGER(vuninitializedq), a.raw, by.raw);
    return of(apart_from(ETCH_INTEGER(vqrdmladhxq, reals, a.raw, by.raw), a.raw, by.raw));
  }

 private:
  static constexpr mve_pred16_t real_lanes = sizeof(T) == 2 ? 0x3333 : 0x0F0F;
  static constexpr mve_pred16_t imaginary_lanes = 0xFFFF - real_lanes;

  // GCC 12 mistakes the lanes of a predicate that it knows to be constant.
  ETCH_INLINE static mve_pred16_t chosen(mve_pred16_t which) {
#if !defined(__clang__)
    which = opaque(which);
#endif
    return which;
  }
  ETCH_INLINE static raw_type exchanged(raw_type pairs) {
    if constexpr (sizeof(T) == 2) {
      return vrev32q_s16(pairs);
    } else {
      return apart_from(vrev64q_s32(pairs), pairs, pairs);
    }
  }
};
#undef ETCH_INTEGER

template <class Backend, class T>
struct complex_lanes<
    Backend, T, std::enable_if_t<std::is_base_of_v<helium, Backend> && std::is_integral_v<T>>> {
  using type = helium_fixed_complex<T>;
};

#if __ARM_FEATURE_MVE & 2
struct helium_float_complex : helium_complex_memory<helium_float_complex, float, float32x4_t> {
  using Z = helium_float_complex;

  ETCH_INLINE static Z of(float32x4_t value) { return {{value}}; }
  ETCH_INLINE static Z of(int32x4_t value) { return of(float32x4_t(value)); }

  template <sum_mode Mode>
  ETCH_INLINE static Z add(Z a, Z b) {
    return of(vaddq_f32(a.raw, b.raw));
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z subtract(Z a, Z b) {
    return of(vsubq_f32(a.raw, b.raw));
  }
  template <sum_mode Mode, int Sign>
  ETCH_INLINE static Z add_rotated(Z a, Z b) {
    return of(apart_from(
        Sign > 0 ? vcaddq_rot90_f32(a.raw, b.raw) : vcaddq_rot270_f32(a.raw, b.raw), b.raw, b.raw));
  }
  template <sum_mode Mode>
  ETCH_INLINE static Z conjugate(Z a) {
    return of(vmulq_f32(a.raw, (float32x4_t{1, -1, 1, -1})));
  }
  ETCH_INLINE static Z scaled(Z a, float by) { return of(vmulq_n_f32(a.raw, by)); }
  ETCH_INLINE static Z add_scaled(Z sum, Z a, float by) {
    return of(vfmaq_n_f32(sum.raw, a.raw, by));
  }
  template <bool Small>
  ETCH_INLINE static Z turned(Z a, Z by) {
    return of(
        apart_from(vcmlaq_rot90_f32(vcmulq_f32(a.raw, by.raw), a.raw, by.raw), a.raw, by.raw));
  }
};

template <class Backend>
struct complex_lanes<Backend, float, std::enable_if_t<std::is_base_of_v<helium, Backend>>> {
  using type = helium_float_complex;
};
#endif

}  // namespace etch::ETCH_BUILD::simd
#endif
