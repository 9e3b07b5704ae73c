// The loops that evaluate element-wise statements. They are not inlined, and take extents and
// strides as data, so that a model's many statements share a few of them. That saves both flash and
// build time.
#pragma once

#include "etch/expr/loops.hpp"
#include "etch/simd/copy_rows.hpp"
#include "etch/simd/portable.hpp"

namespace etch::ETCH_BUILD::detail {

template <int Slots, int Rank>
using loop_kernel = void(const loop_nest<Slots, Rank>&, const addresses<Slots>&);

// A set of slots, one bit each.
using slot_set = std::uint32_t;

// How the two innermost loops are walked.
enum class traversal : unsigned char {
  rows,        // as they are, with nothing staged
  tiles,       // tile by tile, for transposed operands
  flat_tiles,  // the same, where a tile's short rows lie end to end and run as one
  strips,      // short rows with operands that only repeat
};

inline constexpr int most_staged = 4;
inline constexpr index_t short_row = 16;

// staging.hpp defines these. Only back ends with caches call them.
template <class V, int Slots, int Rank>
ETCH_NOINLINE auto run_strips(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                              slot_set staged, loop_kernel<Slots, 2>* kernel);
template <class V, class T, int Slots, int Rank>
ETCH_NOINLINE auto run_tiles(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start,
                             slot_set staged, bool flat, loop_kernel<Slots, 2>* kernel);

// Values of the template argument Length for a row whose length is known only at run time. The
// second also unrolls the loop, as any constant beyond `short_row` does. The third is for scalars
// on a core with no vectors, where counting would be a fifth of the work.
inline constexpr index_t any_length = -1;
inline constexpr index_t any_length_unrolled = -2;
inline constexpr index_t any_length_by_fours = -3;

constexpr bool is_unrolled(index_t length) {
  return length == any_length_unrolled || length > short_row;
}

template <class V, class Program, class Modes, index_t Length>
ETCH_INLINE void write_row(const row_writer<Program, Modes>& row, index_t length) {
  const auto write = [&](auto lanes, index_t column, auto count) ETCH_LAMBDA {
    row.template write<decltype(lanes)>(column, count, no_accumulator{});
  };
  if constexpr (!simd::is_vector<V> && Length > 0 && Length <= 4 && Program::cost <= 4 &&
                !spares_code) {
    ETCH_UNROLL
    for (index_t column = 0; column < Length; ++column) write(V{}, column, simd::whole{});
    return;
  }
  index_t done = 0;
  if constexpr (Length == any_length_by_fours) {
    for (index_t trips = length / 4; trips > 0; --trips, done += 4) {
      // With the stores last, the four can be interleaved. The fence keeps GCC from packing them.
      typename Program::value_type results[4];
      ETCH_UNROLL
      for (index_t at = 0; at < 4; ++at) results[at] = row.source.at(done + at, no_accumulator{});
      ETCH_UNROLL
      for (index_t at = 0; at < 4; ++at)
        fenced([&]() ETCH_LAMBDA { row.data[done + at] = results[at]; });
    }
  } else if constexpr (is_unrolled(Length) && Program::cost < fn::costly && !Modes::any_strided) {
    // At -O2, GCC vectorises only a loop of known length, and unrolls none.
    constexpr bool stores_late = simd::stores_late<V> && Program::all_vectorised &&
                                 std::is_same_v<typename Program::value_type, float>;
    if constexpr (simd::is_vector<V> || stores_late) {
      constexpr index_t lanes = simd::lanes<V>;
      // A vector of complex numbers is two already.
      constexpr index_t block =
          lanes == 1 ? 8 : (Program::width > 4 ? 1 : simd::unrolling<V>)*lanes;
      ETCH_NO_UNROLL
      for (; done <= length - block; done += block) {
        if constexpr (stores_late) {
          // A compiler cannot move a load ahead of a store that might overlap it.
          constexpr index_t count = block / lanes;
          constexpr index_t lag = lanes == 1 ? count : 1;
          V results[count];
          ETCH_UNROLL
          for (index_t at = 0; at < count + lag; ++at) {
            if (at < count) results[at] = read<V>(row.source, done + at * lanes, simd::whole{});
            if (at >= lag) simd::store(row.data + done + (at - lag) * lanes, results[at - lag]);
          }
        } else {
          ETCH_UNROLL
          for (index_t column = 0; column < block; column += lanes)
            write(V{}, done + column, simd::whole{});
        }
      }
    } else {
      for (constexpr index_t block = 32; done + block <= length; done += block) {
        ETCH_INDEPENDENT_ITERATIONS
        for (index_t column = 0; column < block; ++column) write(V{}, done + column, simd::whole{});
      }
    }
  }
  simd::along_row<V, float>(length - done, [&](auto lanes, index_t column, auto count)
                                               ETCH_LAMBDA { write(lanes, done + column, count); });
}

template <class V, class Program, class Modes, index_t Length, int Slots, int Rank>
ETCH_INLINE void run_rows(const loop_nest<Slots, Rank>& nest, const addresses<Slots>& start) {
  const index_t length = Length < 0 ? nest.extent[Rank - 1] : Length;
  nest.template for_each<0, Rank - 1>(start, [&](const addresses<Slots>& at) ETCH_LAMBDA {
    write_row<V, Program, Modes, Length>({at.of, nest.byte_stride[Rank - 1]}, length);
  });
}

// One long row with no gaps, whose addresses travel in registers.
template <class V, class Program, class Modes, index_t Length, class... Addresses>
ETCH_NOINLINE void run_one_row(Addresses... slots) {
  char* const at[] = {slots...};
  write_row<V, Program, Modes, Length>({at, nullptr}, Length);
}

template <class V, class Program, class Modes, index_t Length, int Slots, int Rank>
ETCH_NOINLINE void run_shared_rows(const loop_nest<Slots, Rank>& nest,
                                   const addresses<Slots>& start) {
  // Local copies, so that the compiler knows that stores cannot change them.
  const loop_nest<Slots, Rank> local = nest;
  if (local.size() > 0) run_rows<V, Program, Modes, Length>(local, addresses<Slots>(start));
}

template <int Slots>
struct elementwise_plan : loop_plan<Slots> {
  traversal walk = traversal::rows;
  slot_set staged = 0;
  index_t length = any_length;  // of a short row, which is worth a kernel of its own

  constexpr elementwise_plan(const slot_layouts<Slots>& slots, const dims& extents, bool may_tile)
      : loop_plan<Slots>(plan_loops<Slots>(slots, extents, rules::memory_order(slots[0]), ~0U)) {
    const int inner = this->rank - 1;
    const index_t columns = this->extent(extents, inner);
    if (may_tile && Slots <= 32 && inner > 0 && element_count(extents) >= 64 &&
        this->mode(0, inner) == access::contiguous) {
      choose_tiles(extents, columns);
    }
    if (staged == 0 && !is_bounded(columns) && columns <= short_row) length = columns;
  }

  // How the kernel reads a slot. A staged one has been copied into contiguous rows by then.
  [[nodiscard]] constexpr access staged_mode(int slot) const {
    return staged != 0 && contains(staged, slot) ? access::contiguous
                                                 : this->mode(slot, this->rank - 1);
  }

 private:
  constexpr void choose_tiles(const dims& extents, index_t columns) {
    const int inner = this->rank - 1;
    slot_set transposed = 0;
    for (int loop = inner - 1; loop >= 0 && transposed == 0; --loop) {
      for (int slot = 1; slot < Slots; ++slot) {
        const access along = this->mode(slot, loop);
        if (this->mode(slot, inner) == access::strided && along != access::strided &&
            along != access::broadcast) {
          transposed |= only(slot);
        }
      }
      if (transposed != 0) this->swap_loops(loop, inner - 1);
    }
    slot_set broken = 0;
    slot_set by_row = 0;
    for (int slot = 0; slot < Slots; ++slot) {
      if (this->runs_on(slot, inner, columns)) continue;
      broken |= only(slot);
      if (this->mode(slot, inner - 1) != access::broadcast) by_row |= only(slot);
    }
    // Staging an operand anew for each tile pays only where rows are much shorter than a vector.
    const bool flat = !is_bounded(columns) && columns < short_row && !contains(broken, 0) &&
                      (columns <= 4 || by_row == transposed) &&
                      bound_of(this->extent(extents, inner - 1)) >= 32 &&
                      __builtin_popcount(broken) <= most_staged;
    if (flat) {
      walk = by_row == 0 ? traversal::strips : traversal::flat_tiles;
      staged = broken;
    } else if (transposed != 0 && __builtin_popcount(transposed) <= most_staged) {
      walk = traversal::tiles;
      staged = transposed;
    }
  }
};

template <const auto& Plan, int... Slot>
accesses<Plan.staged_mode(Slot)...> staged_modes(std::integer_sequence<int, Slot...>);

// Whether a program is one elementary function, such as a sigmoid, and little else.
template <class Program>
inline constexpr bool is_one_function =
    Program::cost >= fn::costly && Program::cost <= fn::costly + 4 && !Program::converts_floats;

// The vector type in which a statement is computed. `float` stands for scalars of any type.
template <class Backend, class Program, class Modes, index_t Length, traversal Walk, int Rank = 1>
struct statement_vector {
  using integers = integer_vector_for<Backend, Program>;
  static constexpr bool is_regular = Walk == traversal::rows && !Modes::any_strided;

  static constexpr bool takes_integers = [] {
    if constexpr (is_regular && !std::is_void_v<integers>) {
      return Length < 0 || Length >= (integers::has_quick_parts ? 4 : integers::lanes);
    } else {
      return false;
    }
  }();
  // Small integers are loaded one by one in any case, so for them a stride costs nothing.
  static constexpr bool converts = Walk == traversal::rows && Program::converts_floats &&
                                   Program::width <= 4 && Modes::of[0] == access::contiguous;
  // Grouped floats take more code. That pays for little work or one function, on long rows or on
  // several that are whole groups.
  static constexpr bool fills_groups =
      Rank > 1 && Length > 0 && Length % 4 == 0 && !spares_code && !converts;
  static constexpr bool groups = (is_regular || converts) &&
                                 (is_unrolled(Length) || fills_groups) && Program::all_vectorised &&
                                 (Program::cost <= 4 || is_one_function<Program>);
  using floats = typename simd::floats_for<Backend, groups>::type;
  using type = std::conditional_t<
      takes_integers, integers,
      std::conditional_t<Program::gains_from_vectors, simd::fitted<floats, Length>, float>>;
};

// A statement's loops, with everything that tells one shape from another left as data.
template <class Backend, class Program, class Modes, index_t Length, int Rank, slot_set Staged,
          traversal Walk>
struct elementwise_kernel {
  static constexpr int slots = Program::slots + 1;
  static constexpr bool flat = Walk == traversal::flat_tiles || Walk == traversal::strips;
  using V = typename statement_vector<Backend, Program, Modes, Length, Walk, Rank>::type;

  ETCH_INLINE void operator()(const loop_nest<slots, Rank>& nest,
                              const addresses<slots>& start) const {
    using T = typename Program::value_type;
    if constexpr (Rank == 1 && Length > short_row) {
      start.apply([](auto... each)
                      ETCH_LAMBDA { run_one_row<V, Program, Modes, Length>(each...); });
    } else if constexpr (Walk == traversal::rows) {
      run_shared_rows<V, Program, Modes, Length>(nest, start);
    } else if constexpr (std::is_same_v<Program, load<T>>) {
      run_tiles<simd::vector_of<Backend, T>, T, slots>(nest, start, Staged, flat, nullptr);
    } else if constexpr (Walk == traversal::strips) {
      run_strips<V, slots>(nest, start, Staged,
                           run_shared_rows<V, Program, Modes, Length, slots, 2>);
    } else {
      run_tiles<V, float, slots>(nest, start, Staged, flat,
                                 run_shared_rows<V, Program, Modes, Length, slots, 2>);
    }
  }

  ETCH_INLINE static void run(const context<Backend>& state, const loop_nest<slots, Rank>& nest,
                              const addresses<slots>& start) {
    if constexpr (Backend::workers > 1) {
      run_split<(flat ? Rank - 1 : Rank)>(state, nest, start, Program::cost, split_granule,
                                          elementwise_kernel{});
    } else {
      elementwise_kernel{}(nest, start);
    }
  }
};

// Staging uses stack to make better use of a cache. A microcontroller has little stack and usually
// no cache.
template <class Backend, class Program>
inline constexpr bool may_tile = Backend::has_caches && simd::is_vector<typename Backend::floats> &&
                                 ((Program::all_vectorised && !Program::converts_floats) ||
                                  std::is_same_v<Program, load<typename Program::value_type>>);

template <class Backend, class Destination, class Source>
struct elementwise {
  using shape_type = typename Destination::shape_type;
  using program = typename Source::program;
  using bound_type = binding<shape_type, Destination, Source>;
  static constexpr elementwise_plan<bound_type::slots> plan{
      bound_type::layouts, shape_type::extents, may_tile<Backend, program>};
  using modes = decltype(staged_modes<plan>(std::make_integer_sequence<int, bound_type::slots>{}));
  // On a core without caches, flash is scarce and the set-up of each row is costly. There only long
  // rows of vectors are unrolled, in a kernel for that exact length.
  static constexpr index_t columns = plan.extent(shape_type::extents, plan.rank - 1);
  using long_row_vector =
      typename statement_vector<Backend, program, modes, any_length_unrolled, plan.walk>::type;
  static constexpr bool is_long_row =
      !spares_code && bound_of(columns) >= 48 &&
      (shape_type::capacity >= 128 || is_one_function<program>) &&
      (program::cost <= 4 ||
       (is_one_function<program> && !simd::has_quick_parts<long_row_vector>)) &&
      (simd::is_vector<long_row_vector> ||
       (simd::stores_late<long_row_vector> && program::all_vectorised)) &&
      (!modes::any_strided || program::converts_floats);
  static constexpr bool has_own_length =
      !bound_type::dynamic && Backend::workers == 1 && program::cost <= 4;
  static constexpr bool goes_by_fours =
      !spares_code && !is_thumb1 && Backend::integers::vector::lanes == 1 && columns >= 64 &&
      program::cost <
          (std::is_void_v<typename narrowing_step<program>::type> ? 1 : 2) * fn::costly &&
      !modes::any_strided && !simd::is_vector<long_row_vector>;
  static constexpr index_t length = plan.length != any_length ? plan.length
                                    : Backend::has_caches     ? any_length_unrolled
                                    : !is_long_row
                                        ? (goes_by_fours ? any_length_by_fours : any_length)
                                    : has_own_length ? columns
                                                     : any_length_unrolled;
  using kernel =
      elementwise_kernel<Backend, program, modes, length, plan.rank, plan.staged, plan.walk>;

  // Here a call would cost more than the work.
  static constexpr bool tiny =
      !bound_type::dynamic && shape_type::capacity <= short_row && program::cost < fn::costly;

  // A plain copy of many short rows gets a loop of its own, on
  // a core that moves more than a byte at a time.
  using integers = typename Backend::integers;
  static constexpr bool copies_rows = [] {
    if constexpr (!std::is_same_v<program, load<typename program::value_type>> ||
                  bound_type::dynamic || Backend::has_caches || Backend::workers > 1 ||
                  integers::chunk == 1 || shape_type::capacity < 64 || plan.rank < 2) {
      return false;
    } else {
      constexpr auto nest = bound_type::template static_nest<plan>;
      const index_t* const pitches = nest.byte_stride[plan.rank - 2];
      const index_t* const strides = nest.byte_stride[plan.rank - 1];
      return modes::of[0] == access::contiguous && columns * strides[0] <= min_of(pitches[0], 64) &&
             pitches[1] >= 0 &&
             (strides[1] == strides[0] || (integers::lanes::permutes && strides[1] >= 0));
    }
  }();
  ETCH_NOINLINE static void copy_rows(char* to, char* from) {
    constexpr auto nest = bound_type::template static_nest<plan>;
    constexpr int down = plan.rank - 2;
    nest.template for_each<0, down>(
        addresses<2>{{to, from}}, [](const addresses<2>& at) ETCH_LAMBDA {
          constexpr auto sizes = bound_type::template static_nest<plan>;
          simd::copy_rows<integers, sizes.byte_stride[down + 1][0], columns,
                          sizes.byte_stride[down][0], sizes.byte_stride[down][1],
                          sizes.byte_stride[down + 1][1]>(at.of[0], at.of[1], sizes.extent[down]);
        });
  }

  // On any other core, the C library copies long rows of small elements by words.
  static constexpr bool moves_rows =
      std::is_same_v<program, load<typename program::value_type>> && !bound_type::dynamic &&
      integers::chunk == 1 && Backend::workers == 1 && sizeof(typename program::value_type) < 4 &&
      columns >= 32 && modes::of[0] == access::contiguous && modes::of[1] == access::contiguous;

  ETCH_INLINE static void run(const context<Backend>& state, const bound_type& bound,
                              const dims& extents) {
    if constexpr (copies_rows) {
      copy_rows(bound.start().of[0], bound.start().of[1]);
    } else if constexpr (moves_rows) {
      bound.template nest<plan>(extents).template for_each<0, plan.rank - 1>(
          bound.start(), [](const addresses<2>& at) ETCH_LAMBDA {
            __builtin_memmove(at.of[0], at.of[1], columns * sizeof(typename program::value_type));
          });
    } else if constexpr (!tiny) {
      kernel::run(state, bound.template nest<plan>(extents), bound.start());
    } else if constexpr (shape_type::capacity > 0) {
      run_rows<typename kernel::V, program, modes, plan.length>(bound.template nest<plan>(extents),
                                                                bound.start());
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
