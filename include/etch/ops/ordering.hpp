// The ordering and the binary heap behind sort, top-k, unique and non-maximum suppression. Heapsort
// needs neither memory nor recursion, and has no slow case.
#pragma once

#include "etch/ops/row_major.hpp"

namespace etch::ETCH_BUILD::detail {

// A total order: NaNs are equal to each other, and come after every number.
template <class T>
ETCH_INLINE constexpr bool sorts_before(T a, T b) {
  const computed_as<T> left = a;
  const computed_as<T> right = b;
  if constexpr (is_float<T>) {
    if (simd::is_nan(right)) return !simd::is_nan(left);
  }
  return left < right;
}

// A heap of positions, or of values, in the caller's array. Its top is the one that `before` puts
// last.
template <class Position, class Before>
class position_heap {
 public:
  position_heap(Position* items, index_t count, Before before)
      : items_(items), count_(count), before_(before) {
    for (index_t parent = count / 2 - 1; parent >= 0; --parent) sift_down(parent, items[parent]);
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] Position top() const { return items_[0]; }
  void replace_top(Position item) { sift_down(0, item); }

  // The top moves to just past the heap's new end.
  Position pop() {
    const Position last = top();
    sift_down(0, items_[--count_]);
    return items_[count_] = last;
  }

  // Leaves the array in order, and the heap empty.
  void sort() {
    while (!empty()) pop();
  }

 private:
  void sift_down(index_t hole, Position item) {
    for (index_t child = 2 * hole + 1; child < count_; child = 2 * hole + 1) {
      if (child + 1 < count_ && before_(items_[child], items_[child + 1])) ++child;
      if (!before_(item, items_[child])) break;
      items_[hole] = items_[child];
      hole = child;
    }
    items_[hole] = item;
  }

  Position* items_;
  index_t count_;
  Before before_;
};

}  // namespace etch::ETCH_BUILD::detail
