// Add, Mul and lookup tables on int8 tensors. Add and Mul broadcast without expanding.
#pragma once

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/ops/quantised/by_rows.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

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

}  // namespace quantised
}  // namespace etch::ETCH_BUILD
