// A tensor that owns its elements, in row-major order, inside the object itself.
#pragma once

#include <initializer_list>

#include "etch/core/view.hpp"

namespace etch {

namespace ETCH_BUILD::detail {

template <class T, int Depth>
struct nested_list {
  using type = std::initializer_list<typename nested_list<T, Depth - 1>::type>;
};
template <class T>
struct nested_list<T, 0> {
  using type = T;
};

// A list's length is not part of its type, so only the optimiser can know it. Where that finds it
// wrong, a call of this is left in the program and stops the build. Otherwise the constructor
// faults.
#if defined(__OPTIMIZE__) && __has_attribute(error)
__attribute__((
    error("etch: a tensor's initialiser list has the wrong length"))) void wrong_list_length();
#else
inline void wrong_list_length() {}
#endif

// Large tensors start on a cache line; small ones waste no RAM on it.
template <class T, index_t Count>
inline constexpr std::size_t tensor_alignment = ETCH_HOSTED && Count >= 64 ? 64 : alignof(T);

}  // namespace ETCH_BUILD::detail

template <class T, index_t... Extents>
class tensor : public common::dense<tensor<T, Extents...>, T, shape<Extents...>, row_major_order> {
  static constexpr int rank = sizeof...(Extents);
  static constexpr index_t capacity = shape<Extents...>::capacity;
  using rows = typename detail::nested_list<T, (rank > 0 ? rank : 1)>::type;

 public:
  // All zeros, with each bounded extent at its bound.
  ETCH_PER_BUILD constexpr tensor() = default;

  // One level of braces per axis. Bounded extents take the lengths of the lists. As for an array,
  // `{0}` is all zeros.
  ETCH_PER_BUILD ETCH_INLINE constexpr tensor(rows values) {
    if constexpr (rank > 0) {
      if (values.size() != 1) refuse_wrong_lengths<Extents...>(values);
    }
    if (shape<Extents...>::is_static && capacity > 1 && is_lone_zero(values)) return;
    fill_rows(values);
  }

  // Every element in one flat list.
  template <int Rank = rank, std::enable_if_t<(Rank > 1), int> = 0>
  ETCH_PER_BUILD ETCH_INLINE constexpr tensor(std::initializer_list<T> values) {
    if (values.size() != 1) refuse_wrong_lengths<capacity>(values);
    if (capacity > 1 && is_lone_zero(values)) return;
    fill(values, dims{1, {capacity}}, 0, elements_);
  }

  template <class Source, std::enable_if_t<is_expression<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE tensor(const Source& source) {
    detail::checked_assign<false>(*this, source);
  }

  // One expression in braces, which would otherwise be taken for a list of one number.
  template <class Source, std::enable_if_t<is_expression<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE tensor(std::initializer_list<Source> only) : tensor(*only.begin()) {
    if (only.size() != 1) fault(status::size_mismatch);
  }

  // Bounded extents take the source's sizes.
  template <class Source, std::enable_if_t<detail::is_operand<Source>, int> = 0>
  ETCH_PER_BUILD ETCH_INLINE tensor& operator=(const Source& source) {
    detail::checked_assign(*this, source);
    return *this;
  }

  [[nodiscard]] ETCH_PER_BUILD constexpr T* data() { return elements_; }
  [[nodiscard]] ETCH_PER_BUILD constexpr const T* data() const { return elements_; }

  static constexpr bool owns_elements = true;

 private:
  // Looks at the first and the last list of each level, which takes no loop. Callers leave out a
  // list of one item, which may turn out to be `{0}`.
  template <index_t Extent, index_t... Inner, class Item>
  ETCH_PER_BUILD ETCH_INLINE static constexpr void refuse_wrong_lengths(
      std::initializer_list<Item> values) {
    const auto length = static_cast<index_t>(values.size());
    if (!__builtin_constant_p(length)) return;
    if (is_bounded(Extent) ? length > bound_of(Extent) : length != Extent)
      detail::wrong_list_length();
    if constexpr (sizeof...(Inner) > 0) {
      if (length == 0) return;
      refuse_wrong_lengths<Inner...>(values.begin()[0]);
      refuse_wrong_lengths<Inner...>(values.begin()[length - 1]);
    }
  }

  ETCH_PER_BUILD constexpr void fill_rows(rows values) {
    dims actual{rank, {}};
    measure(values, actual, 0);
    const status outcome = detail::check_extents(actual, shape<Extents...>::extents);
    if (outcome != status::ok) fault(outcome);
    this->store_extents(actual);
    if (rank == 0) actual[0] = 1;
    fill(values, actual, 0, elements_);
  }

  template <class Item>
  ETCH_PER_BUILD static constexpr bool is_lone_zero(std::initializer_list<Item> values) {
    if constexpr (is_element<Item>) {
      return values.size() == 1 && !convert<bool>(*values.begin());
    } else {
      return values.size() == 1 && is_lone_zero(*values.begin());
    }
  }

  template <class Item>
  ETCH_PER_BUILD static constexpr void measure(std::initializer_list<Item> values, dims& actual,
                                               int axis) {
    actual[axis] = static_cast<index_t>(values.size());
    if constexpr (!is_element<Item>) {
      if (values.size() > 0) measure(*values.begin(), actual, axis + 1);
    }
  }

  template <class Item>
  ETCH_PER_BUILD static constexpr T* fill(std::initializer_list<Item> values, const dims& actual,
                                          int axis, T* next) {
    if (static_cast<index_t>(values.size()) != actual[axis]) fault(status::size_mismatch);
    for (const Item& item : values) {
      if constexpr (is_element<Item>) {
        *next++ = item;
      } else {
        next = fill(item, actual, axis + 1, next);
      }
    }
    return next;
  }

  alignas(detail::tensor_alignment<T, capacity>)
      T elements_[static_cast<std::size_t>(capacity > 0 ? capacity : 1)] = {};
};

namespace ETCH_BUILD::detail {

template <class T, class Shape>
struct tensor_with;
template <class T, index_t... Extents>
struct tensor_with<T, shape<Extents...>> {
  using type = tensor<T, Extents...>;
};

}  // namespace ETCH_BUILD::detail

namespace ETCH_BUILD {
// Whether T is weights in a kernel's own layout, which take a tensor's place in a product.
template <class T>
inline constexpr bool is_packed = false;
}  // namespace ETCH_BUILD

// The tensor type that can hold an expression's result.
template <class Expression>
using tensor_for = typename detail::tensor_with<dtype_of<Expression>, shape_of<Expression>>::type;

}  // namespace etch
