// The interface that every expression node has, and the leaves of an expression: tensors, views and
// literals. Nodes only describe a computation; evaluate.hpp runs it.
//
// A node flattens into a *program*, a tree of functions with no shapes in it, over numbered
// *slots*. A slot is one operand in memory: a pointer and a layout. So `a + transpose(b)` is the
// program add(load, load) over two slots, the second with swapped strides. A node has:
//   value_type, shape_type, program
//   layouts            one per slot, in the node's own axes
//   dynamic            whether any extent below it is bounded
//   writable           whether it is a view of mutable memory
//   producer           the slot of an operator that can run the rest as its epilogue, or -1
//   scratch(workers)   the bytes that `bind` takes
//   extents()          the actual extents
//   check()            whether the run-time extents keep the rules
//   reads(range)       whether any memory below it lies in `range`
//   bind<Skip>(context, slots)   fills the slots, computing nested operators but for slot Skip
#pragma once

#include <array>

#include "etch/core/tensor.hpp"
#include "etch/expr/context.hpp"
#include "etch/expr/program.hpp"

namespace etch::ETCH_BUILD::detail {

inline constexpr int no_slot = -1;

// The compile-time side of a slot.
struct slot_layout : layout {
  index_t element_bytes = 0;
};
template <int Slots>
using slot_layouts = std::array<slot_layout, static_cast<std::size_t>(Slots)>;

template <class T>
constexpr slot_layouts<1> single_slot(const layout& where) {
  slot_layouts<1> slots{};
  static_cast<layout&>(slots[0]) = where;
  slots[0].element_bytes = sizeof(T);
  return slots;
}

// The run-time side. Strides are carried only where some extent is bounded.
template <bool Dynamic>
struct slot {
  static constexpr bool dynamic = false;
  char* address = nullptr;
};
template <>
struct slot<true> {
  static constexpr bool dynamic = true;
  char* address = nullptr;
  dims strides;
};

ETCH_NOINLINE inline void set_dense_strides(slot<true>& bound, const dims& extents,
                                            const dims& order) {
  bound.strides = rules::dense_layout(extents, order).strides;
}

ETCH_NOINLINE inline void prepend_zero_strides(slot<true>* slots, int count, int added) {
  for (int index = 0; index < count; ++index) {
    slots[index].strides = rules::with_inserted(slots[index].strides, all_axes(added), 0);
  }
}

// Broadcasts Count slots over Added more leading axes, and returns the slot after them. An axis of
// extent 1 already has a stride of 0, so nothing else has to change.
template <int Count, int Added, class Slot>
ETCH_INLINE Slot* pad_strides(Slot* slots) {
  if constexpr (Slot::dynamic && Added > 0) prepend_zero_strides(slots, Count, Added);
  return slots + Count;
}

ETCH_INLINE char* untyped(const void* pointer) {
  return static_cast<char*>(const_cast<void*>(pointer));  // NOLINT(*-const-cast)
}

// The loops treat volatile memory as any other. A compiler barrier at the start and the end of a
// statement makes sure that each statement still reads it afresh, and writes it before what
// follows.
ETCH_INLINE char* untyped(const volatile void* pointer) {
  __asm__ volatile("" : "+r"(pointer) : : "memory");
  return static_cast<char*>(const_cast<void*>(pointer));  // NOLINT(*-const-cast)
}
template <class T>
struct end_of_use {};
template <class T>
struct end_of_use<volatile T*> {  // NOLINT(*-special-member-functions): it holds nothing.
  end_of_use() = default;
  end_of_use(const end_of_use&) = default;
  ETCH_INLINE ~end_of_use() { __asm__ volatile("" ::: "memory"); }
};

struct address_range {
  std::uintptr_t begin;
  std::uintptr_t end;

  [[nodiscard]] constexpr bool overlaps(const address_range& other) const {
    return begin < other.end && other.begin < end;
  }
};

template <class T>
ETCH_INLINE address_range range_of(const T* elements, index_t count) {
  const auto begin = bit_cast<std::uintptr_t>(elements);
  return {begin, begin + static_cast<std::uintptr_t>(count) * sizeof(T)};
}

// Stops at the first fault, since the extents above a faulty node mean nothing.
struct first_fault_of {
  template <class... Nodes>
  ETCH_INLINE status operator()(const Nodes&... nodes) const {
    status outcome = status::ok;
    static_cast<void>((((outcome = nodes.check()) == status::ok) && ...));
    return outcome;
  }
};

constexpr status require(bool holds, status otherwise = status::size_mismatch) {
  return holds ? status::ok : otherwise;
}

template <class Node>
ETCH_INLINE void check_or_fault([[maybe_unused]] const Node& node) {
  // A static slice can still have a run-time start, so every node is checked.
  const status outcome = node.check();
  if (outcome != status::ok) fault(outcome);
}

// A node's actual extents, as a constant wherever they are one.
template <class Node>
ETCH_INLINE constexpr decltype(auto) extents_of([[maybe_unused]] const Node& node) {
  if constexpr (shape_of<Node>::is_static) {
    return (shape_of<Node>::extents);
  } else {
    return node.extents();
  }
}

// One element of an expression; expr/planned_assign.hpp defines it.
template <class Node>
decltype(auto) element_at(const Node& node, const dims& indices);

struct node_tag : expression {};

template <class Derived>
struct node : node_tag {
  static constexpr bool writable = false;
  static constexpr int producer = no_slot;

  [[nodiscard]] index_t extent(int axis) const {
    return extents_of(self())[rules::from_front(axis, rank_of<Derived>)];
  }
  [[nodiscard]] index_t size() const { return element_count(extents_of(self())); }

  template <class... Indices>
  decltype(auto) operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == rank_of<Derived>, "etch: give one index for each axis");
    return element_at(self(), dims{sizeof...(Indices), {static_cast<index_t>(indices)...}});
  }

  // These conversions exist only to give a helpful compile error.
  explicit operator bool() const {
    static_assert(sizeof(Derived) == 0,
                  "etch: a condition needs one bool, as in item(all(a == b)) or item(any(a < b))");
    return false;
  }
  template <class Number, class Self = Derived,
            std::enable_if_t<std::is_arithmetic_v<Number> && !std::is_same_v<Number, bool> &&
                                 shape_of<Self>::capacity == 1,
                             int> = 0>
  operator Number() const {  // NOLINT(*-explicit-*)
    static_assert(sizeof(Self) == 0,
                  "etch: item(e) gives the number in an expression of one element");
    return {};
  }

 private:
  [[nodiscard]] const Derived& self() const { return static_cast<const Derived&>(*this); }
};

// A view, or a temporary tensor that the expression has taken over.
template <class Storage>
struct stored : node<stored<Storage>>, end_of_use<decltype(std::declval<const Storage&>().data())> {
  using value_type = dtype_of<Storage>;
  using shape_type = shape_of<Storage>;
  using program = load<value_type>;
  static constexpr dims order = Storage::order_type::of(shape_type::rank);
  static constexpr slot_layouts<1> layouts =
      single_slot<value_type>(rules::dense_layout(shape_type::extents, order));
  static constexpr bool dynamic = !shape_type::is_static;
  static constexpr bool writable =
      std::is_convertible_v<decltype(std::declval<const Storage&>().data()), volatile value_type*>;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  Storage storage;

  ETCH_INLINE explicit stored(const Storage& source) : storage(source) {}

  [[nodiscard]] ETCH_INLINE decltype(auto) extents() const { return storage.extents(); }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] ETCH_INLINE bool reads(const address_range& range) const {
    return range.overlaps(range_of(storage.data(), storage.size()));
  }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(storage.data());
    if constexpr (dynamic) {
      set_dense_strides(*slots, storage.extents(), order);
    } else if constexpr (Slot::dynamic) {
      slots->strides = layouts[0].strides;
    }
  }
};

// A literal, which has taken the type of the tensors beside it.
template <class T>
struct scalar : node<scalar<T>> {
  using value_type = T;
  using shape_type = shape<>;
  using program = load<T>;
  static constexpr slot_layouts<1> layouts = single_slot<T>({{}, 0, true});
  static constexpr bool dynamic = false;
  static constexpr index_t scratch(int /*workers*/) { return 0; }

  T value;

  ETCH_INLINE explicit scalar(T literal) : value(literal) {}

  [[nodiscard]] static constexpr dims extents() { return {}; }
  [[nodiscard]] static constexpr status check() { return status::ok; }
  [[nodiscard]] static constexpr bool reads(const address_range& /*range*/) { return false; }

  template <int Skip, class Context, class Slot>
  ETCH_INLINE void bind(Context& /*context*/, Slot* slots) const {
    slots->address = untyped(&value);
  }
};

// The result of an expression that has already caused a compile error. Whatever is built on it is
// ill_formed too, so the user sees just one message.
struct ill_formed : scalar<float> {
  ill_formed() : scalar(0) {}
  template <class Source>
  ill_formed& operator=(const Source& /*source*/) {
    return *this;
  }
};

template <class... T>
inline constexpr bool any_ill_formed = (std::is_same_v<std::decay_t<T>, ill_formed> || ...);

// Named tensors are referred to; views, nodes and temporary tensors are held by value.
template <class Operand>
ETCH_INLINE auto as_node(Operand&& operand) {
  using plain = std::decay_t<Operand>;
  if constexpr (std::is_base_of_v<node_tag, plain>) {
    return plain(static_cast<Operand&&>(operand));
  } else if constexpr (plain::owns_elements && std::is_lvalue_reference_v<Operand>) {
    using element = std::remove_pointer_t<decltype(operand.data())>;
    using reference = basic_view<element, shape_of<plain>, row_major_order>;
    if constexpr (plain::shape_type::is_static) {
      return stored<reference>(reference(operand.data()));
    } else {
      return stored<reference>(reference(operand));
    }
  } else {
    return stored<plain>(operand);
  }
}

template <class Operand>
using node_of = decltype(as_node(std::declval<Operand>()));

// The dense view of Shape over `elements`, at the given actual extents.
template <class Shape, class Order = row_major_order, class T>
ETCH_INLINE auto view_over(T* elements, [[maybe_unused]] const dims& extents) {
  basic_view<T, Shape, Order> result(elements);
  if constexpr (!Shape::is_static) result.set_extents(extents);
  return result;
}

template <class... Operands>
using if_operands =
    std::enable_if_t<(is_expression<Operands> || ...) && (is_operand<Operands> && ...), int>;

}  // namespace etch::ETCH_BUILD::detail

namespace etch::ETCH_BUILD {

// cast.hpp defines it.
template <class To, class Operand, detail::if_operands<Operand> = 0>
ETCH_INLINE auto cast(Operand&& operand);

// A literal as a rank-0 expression of its own type.
template <class T, std::enable_if_t<is_element<T>, int> = 0>
ETCH_INLINE auto scalar(T value) {
  return detail::scalar<T>(value);
}

}  // namespace etch::ETCH_BUILD
