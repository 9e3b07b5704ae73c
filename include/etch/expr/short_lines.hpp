// Reductions of many lines with a few elements each, such as the parts of complex numbers or the
// colours of pixels. The length is a constant, so a line is a few instructions with no loop.
#pragma once

#include "etch/expr/lines.hpp"
#include "etch/simd/transpose.hpp"

namespace etch::ETCH_BUILD::detail {

// Reduces one line for each lane, from lines that lie end to end in `terms`.
template <class F, class V, int Length, int... Index>
ETCH_INLINE V reduce_packed(const V (&terms)[Length],
                            std::integer_sequence<int, Index...> /*all*/) {
  if constexpr (Length == 1) {
    return terms[0];
  } else if constexpr (Length % 2 == 0) {
    V pairs[Length / 2];
    ETCH_UNROLL
    for (int pair = 0; pair < Length / 2; ++pair) {
      pairs[pair] = F::apply(simd::every_other<0>(terms[2 * pair], terms[2 * pair + 1]),
                             simd::every_other<1>(terms[2 * pair], terms[2 * pair + 1]));
    }
    return reduce_packed<F>(pairs, std::make_integer_sequence<int, Length / 2>{});
  } else {
    const V columns[] = {simd::detail::merged<simd::lanes<V>, Length, Index, Length - 1>(terms)...};
    V result = columns[0];
    ETCH_UNROLL
    for (int term = 1; term < Length; ++term) result = F::apply(result, columns[term]);
    return result;
  }
}

// The last loop runs along a line, and the one before it from line to line.
template <class V, class F, bool Mean, class Program, int Length>
struct short_reduction {
  using T = typename Program::value_type;

  template <class U>
  ETCH_INLINE static U finished(U result) {
    if constexpr (Mean) result = fn::divide::apply(result, U(static_cast<T>(Length)));
    return result;
  }

  // For any layout. Each lane is a line, and Modes lead from one line to the next.
  template <class Modes>
  struct side_by_side {
    template <int Slots, int Rank>
    ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                  const addresses<Slots>& start) const {
      const loop_nest<Slots, Rank> nest = loops;
      nest.template for_each<0, Rank - 2>(
          addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
            const auto reduce = [&](index_t line, auto count) ETCH_LAMBDA {
              using step = line_step<V, Modes, Slots, decltype(count)>;
              const index_t* const across = nest.byte_stride[Rank - 2];
              V result = step{at, across, line, count}.template read<Program, 1>();
              ETCH_UNROLL
              for (int term = 1; term < Length; ++term) {
                const addresses<Slots> next = at.advanced(nest.byte_stride[Rank - 1], term);
                result =
                    F::apply(result, step{next, across, line, count}.template read<Program, 1>());
              }
              step{at, across, line, count}.template write<T>(finished(result));
            };
            const index_t lines = nest.extent[Rank - 2];
            index_t done = 0;
            if constexpr (simd::has_shuffle<V> && Length == 2 && !Modes::any_strided) {
              // So little work would wait on the loop itself.
              for (constexpr index_t block = 4 * V::lanes; done + block <= lines; done += block) {
                ETCH_UNROLL
                for (index_t line = 0; line < block; line += V::lanes)
                  reduce(done + line, simd::whole{});
              }
            }
            simd::for_each_vector<V>(lines - done, [&](index_t line, auto count)
                                                       ETCH_LAMBDA { reduce(done + line, count); });
          });
    }
  };

  // For lines that lie end to end in the Packed slots, and are all alike in the others. The program
  // then runs on whole vectors, before any shuffle. Modes lead along a line. Bytes is the size of
  // the Packed slots' elements, or 0 if they differ.
  template <class Modes, slot_set Packed, index_t Bytes>
  struct end_to_end {
    template <int Slots, int Rank>
    ETCH_NOINLINE void operator()(const loop_nest<Slots, Rank>& loops,
                                  const addresses<Slots>& start) const {
      const loop_nest<Slots, Rank> nest = loops;
      if (nest.size() == 0) return;
      nest.template for_each<0, Rank - 2>(
          addresses<Slots>(start), [&](const addresses<Slots>& at) ETCH_LAMBDA {
            const index_t lines = nest.extent[Rank - 2];
            const index_t* const along = nest.byte_stride[Rank - 1];
            index_t line = 0;
            if constexpr (simd::is_vector<V>) line = whole_vectors(at, along, lines);
            for (; line < lines; ++line) {
              const cursor<Program, 1, Modes> reader(moved(at, along, line).of, along);
              T result = reader.at(0, no_accumulator{});
              ETCH_UNROLL
              for (int term = 1; term < Length; ++term) {
                result = F::apply(result, reader.at(term, no_accumulator{}));
              }
              at.template as<T>(0)[line] = finished(result);
            }
          });
    }

   private:
    template <int Slots>
    ETCH_INLINE static addresses<Slots> moved(addresses<Slots> at, const index_t* along,
                                              index_t lines) {
      ETCH_UNROLL
      for (int slot = 1; slot < Slots; ++slot) {
        if (contains(Packed, slot))
          at.of[slot] += lines * Length * (Bytes > 0 ? Bytes : along[slot]);
      }
      return at;
    }

    // Gives the number of lines that it has done.
    template <int Slots>
    ETCH_INLINE static index_t whole_vectors(addresses<Slots> at, const index_t* along,
                                             index_t lines) {
      constexpr int lanes = simd::lanes<V>;
      float repeated[Slots][Length * lanes];
      ETCH_UNROLL
      for (int slot = 1; slot < Slots; ++slot) {
        if (contains(Packed, slot) || Modes::of[slot] == access::broadcast) continue;
        for (int next = 0; next < Length * lanes; ++next) {
          repeated[slot][next] = at.template as<const float>(slot)[next % Length];
        }
        at.of[slot] = untyped(repeated[slot]);
      }
      index_t line = 0;
      for (; line + lanes <= lines; line += lanes) {
        const cursor<Program, 1, Modes> reader(moved(at, along, line).of, along);
        V terms[Length];
        ETCH_UNROLL
        for (int part = 0; part < Length; ++part) {
          terms[part] = read<V>(reader, part * lanes, simd::whole{});
        }
        simd::store(at.template as<T>(0) + line,
                    finished(reduce_packed<F>(terms, std::make_integer_sequence<int, Length>{})));
      }
      return line;
    }
  };
};

// The slots in which lines lie end to end, or none if some other slot differs from line to line.
template <int Slots>
constexpr slot_set packed_slots(const loop_plan<Slots>& plan, index_t length) {
  const int along = plan.rank - 1;
  if (Slots > 32 || plan.mode(0, along - 1) != access::contiguous) return 0;
  slot_set packed = 0;
  for (int slot = 1; slot < Slots; ++slot) {
    const access mode = plan.mode(slot, along);
    if (mode == access::contiguous && plan.runs_on(slot, along, length)) {
      packed |= only(slot);
    } else if (plan.mode(slot, along - 1) != access::broadcast ||
               (mode != access::contiguous && mode != access::broadcast)) {
      return 0;
    }
  }
  return packed;
}

template <int Slots>
constexpr index_t common_bytes(const loop_plan<Slots>& plan, slot_set slots) {
  const index_t bytes = plan.layout_of(__builtin_ctz(slots)).element_bytes;
  for (int slot = 1; slot < Slots; ++slot) {
    if (contains(slots, slot) && plan.layout_of(slot).element_bytes != bytes) return 0;
  }
  return bytes;
}

template <class Backend, axis_set Axes, class Destination, class Source>
struct short_lines {
  using all = lines<Axes, Destination, Source>;
  using program = typename Source::program;
  using T = typename program::value_type;
  using V = simd::vector_of<Backend, T>;
  static constexpr dims extents = shape_of<Source>::extents;
  static constexpr int along = all::plan.rank - 1;
  static constexpr index_t length = all::plan.extent(extents, along);

  static constexpr bool is_short = all::plan.outer_rank == along && length >= 2 && length <= 16 &&
                                   bound_of(all::plan.extent(extents, along - 1)) >= 16 &&
                                   (program::cost < fn::costly || length == 2);
  static constexpr slot_set packed = is_short ? packed_slots(all::plan, length) : 0;
  // An odd factor n of the length needs n * n shuffles.
  static constexpr bool shuffles =
      simd::has_shuffle<V> && program::all_vectorised && (length % 2 == 0 || length <= 7);
  static constexpr bool applies =
      is_short && (length <= 4 || (packed != 0 && shuffles) ||
                   (Backend::has_caches && length <= 8 && (packed != 0 || !all::lengthwise)));

  template <class F, bool Mean, class Context>
  ETCH_INLINE static void reduce(Context& context, const Destination& destination,
                                 const Source& source) {
    if constexpr (packed != 0) {
      using kernels = short_reduction<std::conditional_t<shuffles, V, T>, F, Mean, program, length>;
      using kernel = typename kernels::template end_to_end<modes_along<all::plan, along>, packed,
                                                           common_bytes(all::plan, packed)>;
      all::run_kernel(context, kernel{}, split_granule, destination, source);
    } else {
      using kernels = short_reduction<V, F, Mean, program, length>;
      using kernel = typename kernels::template side_by_side<modes_along<all::plan, along - 1>>;
      all::run_kernel(context, kernel{}, split_granule, destination, source);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
