// The operator behind the integer layers that work one row at a time: Add, Mul, lookup tables and
// Softmax. It broadcasts the operands and loops over their rows, and each layer supplies the work
// on a row.
#pragma once

#include "etch/kernels/quantised/bytes.hpp"
#include "etch/ops/quantised/operands.hpp"

namespace etch::ETCH_BUILD::detail {

template <class Modes>
inline constexpr bool is_contiguous =
    Modes::of[0] == access::contiguous && Modes::of[1] == access::contiguous;

// A row of bytes, seen as the elements that they are.
template <class T>
struct element_row {
  T* data;
  index_t stride;

  ETCH_INLINE element_row(T* first, index_t step) : data(first), stride(step) {}
  template <class Bytes>
  ETCH_INLINE explicit element_row(const Bytes& row)
      : data(reinterpret_cast<T*>(row.data)), stride(row.stride / index_t{sizeof(T)}) {}

  ETCH_INLINE T& operator[](index_t at) const { return data[at * stride]; }
  template <class W, access Mode, class Count>
  [[nodiscard]] ETCH_INLINE W load(index_t at, Count count) const {
    return Mode == access::broadcast ? W::splat(*data) : W::load(data + at * stride, count);
  }
};

// What a layer knows of its rows when it is compiled: how each operand is reached, and their
// Length, which may be a bound. If Joined is more than 1, it is given up to so many rows as one.
template <index_t Length, index_t Joined, access... Modes>
struct row_modes : accesses<Modes...> {
  static constexpr index_t length = Length;
  static constexpr index_t joined = Joined;
};

// joined_rows.hpp defines these two, which only element-wise layers need.
template <int Slots>
struct joined_rows;
template <class Integers, const auto& Joined>
struct joined_blocks;

struct separate_rows {
  static constexpr index_t block = 1;

  template <class... Sizes>
  constexpr explicit separate_rows(const Sizes&... /*ignored*/) {}
  static constexpr bool stages(int /*slot*/) { return false; }
};

// An operator that works row by row. Rows run along `Axis`, or, if that is -1, as far as the
// layouts allow. `Rows::run<Integers, Modes>(parameters, each_row)` supplies the work.
template <class Rows, int Axis, class Parameters, class... Sources>
struct byte_rows : operator_defaults {
  static constexpr dims declared = broadcast_extents<shape_of<Sources>...>;
  using value_type = typename Rows::value_type;
  using shape_type = shape_from<declared>;

  template <class Destination>
  using bound_type = binding<shape_of<Destination>, Destination, Sources...>;
  template <class Destination>
  static constexpr auto plan = plan_loops<bound_type<Destination>::slots>(
      stretched_slots<bound_type<Destination>::slots>(
          {form_of<Destination>, form_of<Sources>...}, shape_of<Destination>::extents,
          contested_axes({form_of<Sources>...}, declared.rank)),
      shape_of<Destination>::extents, rules::memory_order(Destination::layouts[0]),
      Axis < 0 ? ~0U : only(Axis));

  static constexpr index_t scratch(int workers) { return (Sources::scratch(workers) + ...); }
  static dims extents(const Parameters& /*parameters*/, const Sources&... sources) {
    return broadcast_all({extents_of(sources)...}).extents;
  }
  static status check(const Parameters& /*parameters*/, const Sources&... sources) {
    return require(broadcast_all({extents_of(sources)...}).ok);
  }

  template <class Context, class Destination>
  ETCH_NOINLINE static void compute(Context& context, const Destination& destination,
                                    const Parameters& parameters, const Sources&... sources) {
    constexpr int inner = plan<Destination>.rank - 1;
    const dims& actual = extents_of(destination);
    if (element_count(actual) == 0) return;
    bound_type<Destination> bound;
    bound.bind(context, destination, sources...);
    const auto& nest = bound.template nest<plan<Destination>>(actual);
    const std::int8_t* ends[sizeof...(Sources) + 1] = {};
    ETCH_UNROLL
    for (int slot = 1; slot <= static_cast<int>(sizeof...(Sources)); ++slot) {
      ends[slot] = bound.start().template as<const std::int8_t>(slot) + 1;
      ETCH_UNROLL
      for (int loop = 0; loop <= inner; ++loop) {
        ends[slot] += max_of(nest.byte_stride[loop][slot], 0) * (nest.extent[loop] - 1);
      }
    }
    using integers = integers_of<Context>;
    using each_slot = std::make_integer_sequence<int, slots>;
    using modes = decltype(modes_of<Destination, integers>(each_slot{}));
    Rows::template run<integers, modes>(parameters, [&](auto body) ETCH_LAMBDA {
      const auto one_row = [&](const addresses<slots>& at, const index_t* strides,
                               const std::int8_t* const* limits, index_t length) ETCH_LAMBDA {
        const auto row = [&](int slot) ETCH_LAMBDA {
          return kernels::int8::byte_row{at.template as<const std::int8_t>(slot), strides[slot],
                                         limits[slot]};
        };
        body(element_row<std::int8_t>(at.template as<std::int8_t>(0), strides[0]), row, length);
      };
      if constexpr (modes::joined > 1) {
        nest.template for_each<0, inner - 1>(bound.start(), [&](const auto& at) ETCH_LAMBDA {
          joined_blocks<integers, joining<Destination, integers>>::for_each(at, ends, one_row,
                                                                            each_slot{});
        });
      } else {
        nest.template for_each<0, inner>(bound.start(), [&](const auto& at) ETCH_LAMBDA {
          one_row(at, nest.byte_stride[inner], ends, nest.extent[inner]);
        });
      }
    });
  }

 private:
  static constexpr int slots = 1 + sizeof...(Sources);

  template <class Destination>
  static constexpr index_t row_length =
      plan<Destination>.extent(shape_of<Destination>::extents, plan<Destination>.rank - 1);
  template <class Destination, class Integers>
  static constexpr std::conditional_t<(Axis >= 0 || bound_type<Destination>::dynamic),
                                      separate_rows, joined_rows<slots>>
      joining{plan<Destination>, shape_of<Destination>::extents, Rows{}, Integers{}};

  template <class Destination, class Integers, int... Slot>
  static row_modes<row_length<Destination>, joining<Destination, Integers>.block,
                   (joining<Destination, Integers>.stages(Slot)
                        ? access::contiguous
                        : plan<Destination>.mode(Slot, plan<Destination>.rank - 1))...>
      modes_of(std::integer_sequence<int, Slot...>);
};

template <class T>
struct table_pointer {
  const T* entries;
};

template <class Rows, int Axis, class Parameters, class... Operands>
ETCH_INLINE auto by_rows(const Parameters& parameters, Operands&&... operands) {
  if constexpr (any_ill_formed<Operands...>) {
    return ill_formed{};
  } else if constexpr (!broadcast_of<shape_of<Operands>...>.ok) {
    cannot_broadcast<shape_of<Operands>...>();
    return ill_formed{};
  } else {
    return [&](const auto&... sources) ETCH_LAMBDA {
      using held = packed_operand<Parameters>;
      using rows = byte_rows<Rows, Axis, held, std::decay_t<decltype(sources)>...>;
      return computed<rows, held, std::decay_t<decltype(sources)>...>({parameters, {}}, sources...);
    }(in_memory(static_cast<Operands&&>(operands))...);
  }
}

template <class Rows, int Axis, class Parameters, class... Operands>
ETCH_INLINE auto by_rows_of_bytes(const Parameters& parameters, Operands&&... operands) {
  if constexpr (are_bytes<Operands...>()) {
    return by_rows<Rows, Axis>(parameters, static_cast<Operands&&>(operands)...);
  } else {
    return ill_formed{};
  }
}

}  // namespace etch::ETCH_BUILD::detail
