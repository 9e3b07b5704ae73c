// Add, Mul and lookup tables on int8 tensors. Add and Mul broadcast without expanding.
#pragma once

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/kernels/quantised/lookup.hpp"
#include "etch/ops/quantised/by_rows.hpp"
#include "etch/ops/quantised/joined_rows.hpp"

namespace etch::ETCH_BUILD {

namespace detail {

constexpr bool is_regular(access mode) {
  return mode == access::contiguous || mode == access::broadcast;
}

struct combined_rows : row_defaults {
  using value_type = std::int8_t;
  template <class Integers>
  static constexpr index_t step(index_t /*length*/) {
    return Integers::vector::lanes > 1 ? Integers::long_int32s::lanes : scalar_step;
  }

  template <class Integers, class Modes, class Operation, class EachRow>
  ETCH_INLINE static void run(const Operation& given, EachRow each_row) {
    constexpr bool vectorised =
        Modes::of[0] == access::contiguous && is_regular(Modes::of[1]) && is_regular(Modes::of[2]);
    constexpr bool stretches_a = Modes::of[1] == access::broadcast;
    constexpr bool stretches_b = Modes::of[2] == access::broadcast;
    constexpr bool adds_directly =
        Integers::add_step > 0 && std::is_base_of_v<quantised::addition, Operation> && vectorised &&
        !stretches_a && !stretches_b && bound_of(Modes::length) >= 64;
    if (given.stage.to_even || !given.stage.limits.is_full()) {
      return each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
        kernels::int8::combine_row_generally<Integers, vectorised, stretches_a, stretches_b>(
            to.data, to.stride, row(1), row(2), length, given);
      });
    }
    // A local copy, so that the compiler knows that stores cannot change it.
    const Operation operation = given;  // NOLINT(performance-unnecessary-copy-initialization)
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      if constexpr (adds_directly) {
        kernels::int8::add_row<Integers>(to.data, row(1), row(2), length, given);
      } else {
        kernels::int8::combine_row<Integers, vectorised, stretches_a, stretches_b>(
            to.data, to.stride, row(1), row(2), length, operation);
      }
    });
  }
};

template <class Integers, class Modes, class T, class From>
ETCH_INLINE void look_up_row(element_row<T> to, element_row<const From> from, index_t length,
                             const T* entries) {
  if constexpr (!is_contiguous<Modes>) {
    kernels::int8::look_up_singly(to.data, to.stride, from.data, from.stride, length, entries, 0);
  } else if constexpr (bound_of(Modes::length) > 256) {
    kernels::int8::look_up_long_row<Integers>(to.data, from.data, length, entries);
  } else {
    kernels::int8::look_up<Integers>(to.data, from.data, length, entries);
  }
}

template <class T, class From>
struct looked_up_rows : row_defaults {
  using value_type = T;
  template <class Integers>
  static constexpr index_t step(index_t /*length*/) {
    return kernels::int8::lookup_step<Integers, T>();
  }

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(table_pointer<T> table, EachRow each_row) {
    const T* const entries = opaque(table.entries + kernels::int8::table_origin<From>);
    each_row([&](auto to, auto row, index_t length) ETCH_LAMBDA {
      look_up_row<Integers, Modes>(element_row<T>(to), element_row<const From>(row(1)), length,
                                   entries);
    });
  }
};

// The second operand is the first entry of each element's own table.
template <class T, class From>
struct rows_with_own_tables : row_defaults {
  using value_type = T;
  struct no_parameters {};
  static constexpr int first_address = 2;
  // Without a gather, the work on a vector grows with the number of tables.
  template <class Integers>
  static constexpr index_t step(index_t length) {
    if (Integers::lanes::has_quick_gather) return Integers::vector::lanes;
    return length <= 16 ? kernels::int8::lookup_step<Integers, T>() : 1;
  }

  template <class Integers, class Modes, class EachRow>
  ETCH_INLINE static void run(no_parameters /*none*/, EachRow each_row) {
    each_row([&](auto results, auto row, index_t length) ETCH_LAMBDA {
      const element_row<T> to(results);
      const element_row<const From> from(row(1));
      const element_row<const T> tables(row(2));
      const T* const entries = tables.data + kernels::int8::table_origin<From>;
      if constexpr (Modes::of[2] == access::broadcast) {
        look_up_row<Integers, Modes>(to, from, length, opaque(entries));
      } else if constexpr (Modes::joined > 1 && is_contiguous<Modes>) {
        kernels::int8::look_up_by_channel<Integers, Modes::length, Modes::length * Modes::joined>(
            to.data, from.data, length, entries, tables.stride);
      } else {
        // Joined rows start again at the first table.
        const index_t period = Modes::joined > 1 ? Modes::length : length;
        for (index_t at = 0; at < length; at += period) {
          kernels::int8::look_up_singly(&to[at], to.stride, &from[at], from.stride, period, entries,
                                        tables.stride);
        }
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
    using rows = detail::rows_with_own_tables<dtype_of<Tables>, dtype_of<Operand>>;
    return detail::by_rows<rows, -1>(typename rows::no_parameters{},
                                     static_cast<Operand&&>(operand),
                                     squeeze<-1>(slice<-1, 0, 1>(tables)));
  } else {
    return detail::ill_formed{};
  }
}

}  // namespace quantised
}  // namespace etch::ETCH_BUILD
