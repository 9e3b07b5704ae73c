// The FFT that needs no scratch: Cooley and Tukey's, by decimation in time. It serves fixed point
// everywhere, and floats on small cores. The first pass has no twiddle factors, and writes its
// results in digit-reversed order. The others then work in place, on neighbouring numbers, which
// fill a vector with no shuffles.
#pragma once

#include "etch/kernels/block_scaling.hpp"
#include "etch/kernels/cooley_tukey_plan.hpp"

// A generated folder has only the back ends of its models.
#if __has_include("etch/simd/arm_dsp_complex.hpp")
#include "etch/simd/arm_dsp_complex.hpp"
#endif
#if __has_include("etch/simd/helium_complex.hpp")
#include "etch/simd/helium_complex.hpp"
#endif

namespace etch::ETCH_BUILD::kernels {

// Pointers to a butterfly's inputs, which are Stride numbers apart. Rows share a pointer wherever a
// load instruction's offset can reach them.
template <class Z, class T, int Rows, index_t Stride>
class row_pointers {
 public:
  ETCH_INLINE explicit row_pointers(T* first) {
    ETCH_UNROLL
    for (int at = 0; at < count; ++at)
      bases_[at] = count > 1 ? simd::opaque(first + at * share * Stride) : first;
  }
  ETCH_INLINE T* operator[](int row) const { return bases_[row / share] + row % share * Stride; }
  ETCH_INLINE void advance(index_t parts) {
    ETCH_UNROLL
    for (T*& base : bases_) base += parts;
  }
  ETCH_INLINE void pin() {
    ETCH_UNROLL
    for (T*& base : bases_) base = simd::opaque(base);
  }

 private:
  static constexpr int share =
      static_cast<int>(min_of(Z::reach / (Stride * index_t{sizeof(T)}) + 1, Rows));
  static constexpr int count = (Rows + share - 1) / share;
  T* bases_[count];
};

template <class Z, class Pointers>
ETCH_INLINE void pin([[maybe_unused]] Pointers& pointers) {
  if constexpr (Z::pins_pointers && std::is_pointer_v<Pointers>) {
    pointers = simd::opaque(pointers);
  } else if constexpr (Z::pins_pointers) {
    pointers.pin();
  }
}

// Calls `body` Count times. It steps the `pointers`, which are pinned once in each trip.
template <class Z, int Radix, index_t Count, class Body, class... Pointers>
ETCH_INLINE void repeat(Body body, Pointers&... pointers) {
  constexpr index_t most = Radix > 4 || spares_code ? 1 : Z::unrolling;
  constexpr index_t each = Count % most == 0 ? most : 1;
  ETCH_NO_UNROLL
  for (index_t left = Count / each; left > 0; --left) {
    ETCH_UNROLL
    for (index_t at = 0; at < each; ++at) body();
    (pin<Z>(pointers), ...);
  }
}

// Gives a function that returns each row's value. If the back end gains from consecutive loads, all
// are loaded now.
template <class Z, int Count, class Rows>
ETCH_INLINE auto loader(const Rows& rows) {
  if constexpr (Count <= Z::grouped_loads) {
    Z loaded[Count];
    ETCH_UNROLL
    for (int row = 0; row < Count; ++row) loaded[row] = Z::load(rows[row]);
    return [loaded](int row) ETCH_LAMBDA { return loaded[row]; };
  } else {
    return [&rows](int row) ETCH_LAMBDA { return Z::load(rows[row]); };
  }
}

template <class Z, class Pass, class In, class Out>
ETCH_INLINE void run_butterfly(In in, Out out) {
  butterflies<Z, Pass::sign, Pass::mode>::template run<Pass::radix>(
      in, [&](int bin, Z value) ETCH_LAMBDA {
        if constexpr (Pass::doubles_results)
          value = Z::template add<sum_mode::saturated>(value, value);
        out(bin, value);
      });
}

// The first pass: Count butterflies on inputs that are Gap apart. `places` has the digit-reversed
// positions of the results; with PlaceParts of 0, they replace the inputs.
template <class Z, class Pass, index_t Gap, index_t Count, int PlaceParts, class T, class From>
ETCH_NOINLINE void first_pass(T* to, From* from, const std::uint16_t* places) {
  row_pointers<Z, From, Pass::radix, 2 * Gap> rows(from);
  repeat<Z, Pass::radix, Count / Z::lanes>(
      [&]() ETCH_LAMBDA {
        const auto value_of = loader<Z, Pass::radix>(rows);
        const auto in = [&](int term) ETCH_LAMBDA { return Pass::with_gain(value_of(term)); };
        if constexpr (PlaceParts == 0) {
          run_butterfly<Z, Pass>(in, [&](int bin, Z value) ETCH_LAMBDA { value.store(rows[bin]); });
        } else if constexpr (Z::lanes == 1) {
          T* results = nullptr;
          run_butterfly<Z, Pass>(in, [&](int bin, Z value) ETCH_LAMBDA {
            if (bin == 0) results = to + *places;
            value.store(results + 2 * bin);
          });
        } else {
          decltype(Z::load_places(to, places)) results{};
          run_butterfly<Z, Pass>(in, [&](int bin, Z value) ETCH_LAMBDA {
            if (bin == 0) results = Z::load_places(to, places);
            value.scatter(to, results, bin);
          });
        }
        places += PlaceParts * Z::lanes;
        rows.advance(2 * Z::lanes);
      },
      rows);
}

// One complex number as bits, for a back end whose own type holds several.
template <class T>
struct packed_complex {
  std::conditional_t<sizeof(T) == 2, std::uint32_t, std::uint64_t> bits;

  ETCH_INLINE static packed_complex load(const T* from) {
    packed_complex loaded{};
    __builtin_memcpy(&loaded.bits, from, sizeof bits);
    return loaded;
  }
  ETCH_INLINE void store(T* to) const { __builtin_memcpy(to, &bits, sizeof bits); }
};

// The digit-reversal permutation in place, from a list of `reordering_cycles`.
template <class Z, bool Swaps, class T>
ETCH_NOINLINE void follow_cycles(T* values, const std::uint16_t* cycles, index_t length) {
  Z carried{};
  ETCH_UNROLL_BY_FOUR
  for (index_t at = 0; at < length; at += Swaps ? 2 : 1) {
    T* const place = values + cycles[at];
    if constexpr (Swaps) {
      T* const other = values + cycles[at + 1];
      carried = Z::load(other);
      Z::load(place).store(other);
      carried.store(place);
    } else {
      std::exchange(carried, Z::load(place)).store(place);
    }
  }
}

// Joins transforms of `span` points into Groups larger ones, at Count positions from First on.
template <class Z, class Pass, index_t Groups, index_t First, index_t Count, class T>
ETCH_NOINLINE void later_pass(T* values) {
  constexpr int radix = Pass::radix;
  constexpr index_t step = 2 * Z::lanes;
  constexpr index_t group_size = 2 * Pass::span * radix;
  using rows_type = row_pointers<Z, T, radix, 2 * Pass::span>;
  const auto join = [](const rows_type& rows, auto twiddle) ETCH_LAMBDA {
    const auto value_of = loader<Z, radix>(rows);
    const auto in = [&](int term) ETCH_LAMBDA -> Z {
      const Z value = value_of(term);
      if (term == 0) return Pass::with_gain(value);
      return Z::template turned<Pass::has_small_twiddles>(value, twiddle(term - 1));
    };
    run_butterfly<Z, Pass>(in, [&](int bin, Z value) ETCH_LAMBDA { value.store(rows[bin]); });
  };
  const T* const table = pass_twiddles<Z, Pass, First, Count>.of;
  if constexpr (radix - 1 <= Z::held_twiddles && Groups >= (Z::lanes > 1 ? 8 : 4)) {
    ETCH_NO_UNROLL
    for (index_t at = 0; at < 2 * Count; at += step) {
      Z held[radix - 1];
      ETCH_UNROLL
      for (int term = 0; term < radix - 1; ++term)
        held[term] = Z::load(table + at * (radix - 1) + step * term);
      rows_type rows(values + 2 * First + at);
      repeat<Z, radix, Groups>(
          [&]() ETCH_LAMBDA {
            join(rows, [&](int term) ETCH_LAMBDA { return held[term]; });
            rows.advance(group_size);
          },
          rows);
    }
  } else {
    ETCH_NO_UNROLL
    for (index_t group = 0; group < Groups; ++group) {
      rows_type rows(values + 2 * First + group * group_size);
      const T* twiddles = table;
      repeat<Z, radix, Count / Z::lanes>(
          [&]() ETCH_LAMBDA {
            join(rows, [&](int term) ETCH_LAMBDA { return Z::load(twiddles + step * term); });
            twiddles += step * (radix - 1);
            rows.advance(step);
          },
          rows, twiddles);
    }
  }
}

// The split step of a real FFT, for Count bins from First on and their mirror images. The frame's
// even and odd samples were transformed as complex numbers, giving Z. With c = conj(Z[n - k]) and t
// = twiddle * (Z[k] - c), the real frame's bin X[k] is c + t, and X[n - k] is conj(Z[k] - t). The
// inverse has the same form, and only there may `from` differ from `to`.
template <class Z, index_t Points, bool Inverse, index_t First, index_t Count, class T>
ETCH_NOINLINE void unmix_bins(T* to, const T* from) {
  constexpr sum_mode mode = Inverse ? sum_mode::saturated : sum_mode::exact;
  constexpr index_t step = 2 * Z::lanes;
  const T* twiddles = unmixing_twiddles<Z, Points, Inverse, First, Count>.of;
  T* near = to + 2 * First;
  T* far = to + 2 * (Points - First + 1) - step;
  const T* near_input = from + (near - to);
  const T* far_input = from + (far - to);
  repeat<Z, 2, Count / Z::lanes>(
      [&]() ETCH_LAMBDA {
        const Z own = Z::load(Inverse ? near_input : near);
        Z opposite;
        if constexpr (Z::lanes == 1) {
          opposite = Z::load(Inverse ? far_input : far);
        } else {
          opposite = Z::load_reversed(Inverse ? far_input : far);
        }
        const Z twiddle = Z::load(twiddles);
        opposite = Z::template conjugate<mode>(opposite);
        const Z moved = Z::template turned<true>(
            Z::template subtract<sum_mode::saturated>(own, opposite), twiddle);
        const Z near_result = Z::template add<mode>(opposite, moved);
        const Z far_result = Z::template conjugate<mode>(Z::template subtract<mode>(own, moved));
        near_result.store(near);
        if constexpr (Z::lanes == 1) {
          far_result.store(far);
        } else {
          far_result.store_reversed(far);
        }
        near += step;
        far -= step;
        twiddles += step;
        near_input += step;
        far_input -= step;
      },
      near, far, twiddles, near_input, far_input);
}

// Transforms of Points complex numbers, or with IsReal of twice as many real ones. T is float,
// double, int16 or int32. A result may start where its input does, and may not otherwise overlap
// it.
template <class Backend, class T, index_t Points, bool IsReal>
class cooley_tukey {
 public:
  // MayBeInPlace only says whether the code and the table for that case are needed.
  template <bool MayBeInPlace>
  ETCH_INLINE static void forward(T* spectrum, const T* frame) {
    transform<false, MayBeInPlace>(spectrum, frame, [](int /*pass*/) {});
    if constexpr (IsReal) finish_real(spectrum);
  }

  // In block floating point: gives the power of 2 by which the real spectrum is too large.
  ETCH_INLINE static int forward_scaled(T* spectrum, const T* frame) {
    int exponent = headroom(frame, 2 * Points);
    if (exponent > 0) {
      shift_block(spectrum, frame, 2 * Points, exponent);
      frame = spectrum;
    }
    // Unmixing takes differences, so the values that it starts from must have a bit to spare.
    transform<false, true>(spectrum, frame, [&](int pass) ETCH_LAMBDA {
      exponent +=
          rescale(spectrum, 2 * Points, plan<false>::guard(pass) - 1, pass == plan<false>::last);
    });
    finish_real(spectrum);
    return exponent;
  }

  // For a real frame, the last bin's real part is passed separately, so that the other bins fit in
  // the frame's own memory. The imaginary parts that have to be 0 are not read.
  ETCH_INLINE static void inverse(T* frame, const T* spectrum, T last_bin = {}) {
    if constexpr (IsReal) {
      const T first_bin = spectrum[0];
      unmix<true>(frame, spectrum);
      using wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;
      const auto half = [](wide sum) ETCH_LAMBDA { return static_cast<T>(sum / 2); };
      frame[0] = half(static_cast<wide>(first_bin) + last_bin);
      frame[1] = half(static_cast<wide>(first_bin) - last_bin);
      spectrum = frame;
    }
    transform<true, true, IsReal>(frame, spectrum, [](int /*pass*/) {});
  }

 private:
  using Z = simd::complex_lanes_of<Backend, T>;
  using One = simd::one_complex<T>;  // for what does not fill a vector

  static constexpr bool prefers_radix_8 = [] {
    if constexpr (std::is_integral_v<T>) {
      return false;
    } else {
      return Z::prefers_radix_8 && !spares_code;
    }
  }();
  template <bool Inverse>
  using plan = cooley_tukey_plan<T, Points, Inverse, IsReal, prefers_radix_8>;

  static constexpr index_t in_vectors(index_t count) { return count - count % Z::lanes; }

  template <bool Inverse, bool MayBeInPlace, bool IsInPlace = false, class After>
  ETCH_INLINE static void transform(T* to, const T* from, After after_pass) {
    using first = typename plan<Inverse>::template pass<0>;
    if constexpr (!IsInPlace) {
      constexpr int parts = Z::lanes > 1 ? 2 : 1;
      if (!MayBeInPlace || to != from)
        start<first, parts>(to, from, first_pass_places<Points, prefers_radix_8, parts>.of);
    }
    if constexpr (MayBeInPlace) {
      if (to == from) {
        start<first, 0>(to, to, nullptr);
        reorder<true>(to);
        reorder<false>(to);
      }
    }
    finish<plan<Inverse>, 1>(to, after_pass);
  }

  template <class Pass, int PlaceParts, class From>
  ETCH_INLINE static void start(T* to, From* from, const std::uint16_t* places) {
    constexpr index_t gap = Points / Pass::radix;
    constexpr index_t whole = in_vectors(gap);
    if constexpr (whole > 0) first_pass<Z, Pass, gap, whole, PlaceParts>(to, from, places);
    if constexpr (whole < gap) {
      first_pass<One, Pass, gap, gap - whole, PlaceParts>(to, from + 2 * whole,
                                                          places + PlaceParts * whole);
    }
  }

  template <bool Swaps>
  ETCH_INLINE static void reorder([[maybe_unused]] T* values) {
    constexpr index_t length = cycles_length<Points, prefers_radix_8, Swaps>;
    using moved = std::conditional_t<Z::lanes == 1, Z, packed_complex<T>>;
    if constexpr (length > 0)
      follow_cycles<moved, Swaps>(values, reordering_cycles<Points, prefers_radix_8, Swaps>.of,
                                  length);
  }

  template <class Plan, int Number, class After>
  ETCH_INLINE static void finish([[maybe_unused]] T* values, After after_pass) {
    after_pass(Number - 1);
    if constexpr (Number <= Plan::last) {
      using pass = typename Plan::template pass<Number>;
      constexpr index_t groups = Points / (pass::span * pass::radix);
      constexpr index_t whole = in_vectors(pass::span);
      if constexpr (whole > 0) later_pass<Z, pass, groups, 0, whole>(values);
      if constexpr (whole < pass::span)
        later_pass<One, pass, groups, whole, pass::span - whole>(values);
      finish<Plan, Number + 1>(values, after_pass);
    }
  }

  ETCH_INLINE static void finish_real(T* spectrum) {
    unmix<false>(spectrum, spectrum);
    const One real{spectrum[0], 0};
    const One imaginary{spectrum[1], 0};
    One::template add<sum_mode::saturated>(real, imaginary).store(spectrum);
    One::template subtract<sum_mode::saturated>(real, imaginary).store(spectrum + 2 * Points);
  }

  template <bool Inverse>
  ETCH_INLINE static void unmix([[maybe_unused]] T* to, [[maybe_unused]] const T* from) {
    constexpr index_t bins = Points / 2;
    constexpr index_t whole = in_vectors(bins);
    if constexpr (whole > 0) unmix_bins<Z, Points, Inverse, 1, whole>(to, from);
    if constexpr (whole < bins) unmix_bins<One, Points, Inverse, 1 + whole, bins - whole>(to, from);
  }
};

}  // namespace etch::ETCH_BUILD::kernels
