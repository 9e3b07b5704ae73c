// Constant tensors: those whose elements are known at import time, such as weights.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/element_type.hpp"
#include "etch/core/layout.hpp"

namespace etch::importer {

using Integers = std::vector<std::int64_t>;

// The number of elements in `shape`. Refuses a negative extent, and a rank or count past the
// limits.
std::int64_t checked_count(const Integers& shape);

// first, first + 1 ... end - 1
Integers sequence(std::int64_t first, std::int64_t end);
dims to_dims(const Integers& values);
inline Integers to_integers(const dims& values) { return {values.begin(), values.end()}; }

// The elements are in row-major order. Copying a Constant shares them, so write only to one that
// you have just created.
class Constant {
 public:
  Constant(DType type, Integers shape);  // all zeros

  template <class T>
  static Constant from(DType type, Integers shape, const std::vector<T>& values) {
    Constant result(type, std::move(shape));
    with_type(type, [&]<class To>(To) {
      auto next = values.begin();
      for (To& element : result.writable<To>()) element = convert<To, T>(*next++);
    });
    return result;
  }

  [[nodiscard]] DType type() const { return type_; }
  [[nodiscard]] const Integers& shape() const { return shape_; }
  [[nodiscard]] std::int64_t count() const { return std::ssize(*bytes_) / size_of(type_); }
  [[nodiscard]] std::span<const std::byte> bytes() const { return *bytes_; }

  [[nodiscard]] bool shares_elements() const { return bytes_.use_count() > 1; }

  template <class T>
  [[nodiscard]] std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(bytes_->data()), bytes_->size() / sizeof(T)};
  }
  template <class T>
  [[nodiscard]] std::span<T> writable() {
    return {reinterpret_cast<T*>(bytes_->data()), bytes_->size() / sizeof(T)};
  }

  // The elements, converted as by Cast.
  [[nodiscard]] Integers integers() const;
  [[nodiscard]] std::vector<double> doubles() const;
  [[nodiscard]] bool is_all(double number) const;

  [[nodiscard]] Constant reshaped(Integers shape) const;
  // A dense copy of a strided view: result[index] = elements[first + dot(index, strides)].
  [[nodiscard]] Constant strided(const Integers& shape, const dims& strides,
                                 index_t first = 0) const;
  [[nodiscard]] Constant transposed(const dims& axes) const;
  [[nodiscard]] dims strides() const { return rules::dense_layout(to_dims(shape_)).strides; }

 private:
  DType type_;
  Integers shape_;
  std::shared_ptr<std::vector<std::byte>> bytes_;
};

// Loops over several strided tensors of the same extents together. Calls `row(offsets, length)` for
// each run along the last axis, where offsets[i] is the start of that run under strides[i].
template <class Row>
void for_each_row(const dims& extents, std::span<const dims> strides, Row row) {
  if (element_count(extents) == 0) return;
  std::vector<index_t> offsets(strides.size());
  dims position;
  for (int axis = 0; axis >= 0;) {
    row(offsets, extents.rank == 0 ? 1 : extents[extents.rank - 1]);
    for (axis = extents.rank - 2; axis >= 0; --axis) {
      const bool wraps = ++position[axis] == extents[axis];
      for (std::size_t each = 0; each < strides.size(); ++each) {
        offsets[each] += strides[each][axis] * (wraps ? 1 - extents[axis] : 1);
      }
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

inline index_t last_or_zero(const dims& strides) {
  return strides.rank == 0 ? 0 : strides[strides.rank - 1];
}

}  // namespace etch::importer
