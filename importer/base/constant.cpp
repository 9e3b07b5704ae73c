// Size checks, conversions and strided copies of constant tensors.
#include "base/constant.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "etch/core/layout.hpp"

namespace etch::importer {

namespace {

void check_rank(std::size_t rank) {
  if (rank > max_rank) refuse("a tensor has {} axes, and the limit is {}", rank, max_rank);
}

template <class To>
std::vector<To> converted(const Constant& constant) {
  return with_type(constant.type(), [&]<class T>(T) {
    std::vector<To> values;
    values.reserve(constant.count());
    for (const T element : constant.elements<T>()) values.push_back(convert<To>(element));
    return values;
  });
}

}  // namespace

std::int64_t checked_count(const Integers& shape) {
  check_rank(shape.size());
  // Empty tensors are held to the limit as well, since their strides are still multiplied out.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("the shape {} has a negative extent", shape);
    if (extent > limits::elements / count) {
      refuse("a tensor of shape {} is past the limit of {} elements", shape, limits::elements);
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Integers sequence(std::int64_t first, std::int64_t end) {
  Integers values(std::max<std::int64_t>(end - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

dims to_dims(const Integers& values) {
  check_rank(values.size());
  dims result;
  for (const std::int64_t value : values) result.push_back(value);
  return result;
}

Constant::Constant(DType type, Integers shape)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(std::make_shared<std::vector<std::byte>>(checked_count(shape_) * size_of(type))) {}

Integers Constant::integers() const { return converted<std::int64_t>(*this); }
std::vector<double> Constant::doubles() const { return converted<double>(*this); }

bool Constant::is_all(double number) const {
  return std::ranges::count(doubles(), number) == count();
}

Constant Constant::reshaped(Integers shape) const {
  if (checked_count(shape) != count()) throw std::logic_error("a constant changed its size");
  Constant result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Constant Constant::strided(const Integers& shape, const dims& strides, index_t first) const {
  Constant result(type_, shape);
  with_type(type_, [&]<class T>(T) {
    const T* const from = elements<T>().data();
    T* to = result.writable<T>().data();
    const index_t step = last_or_zero(strides);
    for_each_row(to_dims(shape), {&strides, 1}, [&](const auto& offsets, index_t length) {
      for (index_t at = 0; at < length; ++at) *to++ = from[first + offsets[0] + at * step];
    });
  });
  return result;
}

Constant Constant::transposed(const dims& axes) const {
  return strided(to_integers(rules::permute(to_dims(shape_), axes)),
                 rules::permute(strides(), axes));
}

}  // namespace etch::importer
