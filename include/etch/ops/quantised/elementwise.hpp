// Add, Mul, lookup tables and Softmax on int8 tensors. Add and Mul broadcast without expanding.
#pragma once

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/ops/quantised/operands.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

constexpr bool is_regular(access mode) {
  return mode == access::contiguous || mode == access::broadcast;
}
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
    Rows::template run<integers_of<Context>, modes_along<plan<Destination>, inner>>(
        parameters, [&](auto body) ETCH_LAMBDA {
          nest.template for_each<0, inner>(bound.start(), [&](const auto& at) ETCH_LAMBDA {
            const auto row = [&](int slot) ETCH_LAMBDA {
              return kernels::int8::byte_row{at.template as<const std::int8_t>(slot),
                                             nest.byte_stride[inner][slot], ends[slot]};
            };
            body(element_row<std::int8_t>(at.template as<std::int8_t>(0),
                                          nest.byte_stride[inner][0]),
                 row, nest.extent[inner]);
          });
        });
  }
};

struct combined_rows {
  using value_type = std::int8_t;

  template <class Integers, class Modes, class Operation, class EachRow>
  ETCH_INLINE static void run(const Operation& operation, EachRow each_row) {
    constexpr bool vectorised =
        Modes::of[0] == access::contiguous && is_regular(Modes::of[1]) && is_regular(Modes::of[2]);
    using W = std::conditional_t<vectorised, typename Integers::long_int32s,
                                 simd::portable_integers::int32s>;
    constexpr bool adds_directly =
        Integers::add_step > 0 && std::is_base_of_v<quantised::addition, Operation> && vectorised &&
        Modes::of[1] == access::contiguous && Modes::of[2] == access::contiguous;
    const auto all_rows = [&](auto plain) ETCH_LAMBDA {
      constexpr bool is_plain = decltype(plain)::value;
      each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
        if constexpr (adds_directly && is_plain) {
          kernels::int8::add_row<Integers, W>(to.data, row(1), row(2), length, operation);
        } else {
          kernels::int8::combine_row<W, is_plain, Modes::of[1] == access::broadcast,
                                     Modes::of[2] == access::broadcast>(to.data, to.stride, row(1),
                                                                        row(2), length, operation);
        }
      });
    };
    if (operation.stage.to_even || !operation.stage.limits.is_full()) {
      all_rows(std::false_type{});
    } else {
      all_rows(std::true_type{});
    }
  }
};

template <class T>
struct table_pointer {
  const T* entries;
};

// A table starts at the lowest value of From.
template <class T, class From>
struct looked_up_rows {
  using value_type = T;
  static constexpr index_t origin = std::is_signed_v<From> ? -simd::lowest_byte : 0;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<T> table, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const From> from(row(1));
      const element_row<T> results(to);
      [[maybe_unused]] const T* const entries = opaque(table.entries + origin);
      using lanes = typename Integers::lanes;
      if constexpr (lanes::looks_up_bytes && sizeof(T) == 1 && is_contiguous<Modes>) {
        using V = simd::int_vector<std::uint8_t, lanes>;
        simd::for_each_vector<V>(length, [&](index_t at, auto count) ETCH_LAMBDA {
          const V index = V::load(&from[at], count) ^ V(std::uint8_t{origin});
          V(lanes::look_up(table.entries, index.raw)).store(&results[at], count);
        });
      } else if constexpr (Integers::vector::lanes > 1 && is_contiguous<Modes>) {
        kernels::fixed::along_row<Integers>(
            length, [&](auto each, index_t at, auto count) ETCH_LAMBDA {
              using W = decltype(each);
              W::gather(entries, W::load(&from[at], count)).store(&results[at], count);
            });
      } else {
        ETCH_UNROLL_BY_FOUR
        for (index_t at = 0; at < length; ++at) results[at] = entries[from[at]];
      }
    });
  }

  // The second operand is the first entry of each element's own table.
  struct own_tables {};
  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(own_tables /*tag*/, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      const element_row<const From> from(row(1));
      const element_row<const T> tables(row(2));
      const element_row<T> results(to);
      ETCH_UNROLL_BY_FOUR
      for (index_t at = 0; at < length; ++at) results[at] = (&tables[at])[origin + from[at]];
    });
  }
};

struct softmax_rows {
  using value_type = std::int8_t;

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<std::int32_t> table, EachRow each_row) {
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      if constexpr (is_contiguous<Modes>) {
        constexpr std::integral_constant<index_t, 1> one;
        kernels::int8::softmax_row<Integers>(to.data, one, row(1).data, one, length, table.entries);
      } else {
        kernels::int8::softmax_row<Integers>(to.data, to.stride, row(1).data, row(1).stride, length,
                                             table.entries);
      }
    });
  }
};

// uint8 may be looked up as it is.
template <class Operand>
constexpr bool indexes_tables() {
  if constexpr (!any_ill_formed<Operand>) {
    if constexpr (std::is_same_v<dtype_of<Operand>, std::uint8_t>) {
      return true;
    } else {
      return are_bytes<Operand>();
    }
  } else {
    return false;
  }
}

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

}  // namespace detail

namespace quantised {

template <class A, class B>
ETCH_INLINE auto add(A&& a, B&& b, const addition& parameters) {
  return detail::by_rows_of_bytes<detail::combined_rows, -1>(parameters, static_cast<A&&>(a),
                                                             static_cast<B&&>(b));
}

template <class A, class B>
ETCH_INLINE auto multiply(A&& a, B&& b, const multiplication& parameters) {
  return detail::by_rows_of_bytes<detail::combined_rows, -1>(parameters, static_cast<A&&>(a),
                                                             static_cast<B&&>(b));
}

// The same real values under another scale and zero point.
template <class Operand>
ETCH_INLINE auto requantise(Operand&& operand, scaling from, scaling to) {
  return add(static_cast<Operand&&>(operand), scalar(std::int8_t{0}),
             addition_for(from, {0, 0}, to));
}

// `table` is the data of what `table_for` gives, or any 256 entries of int8 or int16.
template <class Operand, class T>
ETCH_INLINE auto lookup(Operand&& operand, const T* table) {
  static_assert(detail::is_stored<T>, "etch: a table holds int8 or int16");
  if constexpr (detail::indexes_tables<Operand>()) {
    return detail::by_rows<detail::looked_up_rows<T, dtype_of<Operand>>, -1>(
        detail::table_pointer<T>{table}, static_cast<Operand&&>(operand));
  } else {
    return detail::ill_formed{};
  }
}

// `tables` is a row-major tensor or view of (..., 256), whose other axes broadcast.
template <class Operand, class Tables>
ETCH_INLINE auto lookup_each(Operand&& operand, const Tables& tables) {
  using node = detail::node_of<const Tables&>;
  static_assert(shape_of<Tables>::extents[rank_of<Tables> - 1] == table_size &&
                    detail::is_in_memory<node> &&
                    node::layouts[0].strides[rank_of<Tables> - 1] == 1,
                "etch: each table is 256 entries that lie together");
  if constexpr (detail::indexes_tables<Operand>()) {
    using rows = detail::looked_up_rows<dtype_of<Tables>, dtype_of<Operand>>;
    return detail::by_rows<rows, -1>(typename rows::own_tables{}, static_cast<Operand&&>(operand),
                                     squeeze<-1>(slice<-1, 0, 1>(tables)));
  } else {
    return detail::ill_formed{};
  }
}

// `parameters` is the data of what `softmax_for` gives.
template <index_t Axis = -1, class Operand>
ETCH_INLINE auto softmax(Operand&& operand, const std::int32_t* parameters) {
  static_assert(rules::is_axis(Axis, rank_of<Operand>), "etch: the tensor has no such axis");
  return detail::by_rows_of_bytes<detail::softmax_rows, rules::from_front(Axis, rank_of<Operand>)>(
      detail::table_pointer<std::int32_t>{parameters}, static_cast<Operand&&>(operand));
}

}  // namespace quantised
}  // namespace etch::ETCH_BUILD
