// Seeded data, comparisons and a fault handler that throws, for the library's tests.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <new>
#include <random>
#include <vector>

#include "etch/etch.hpp"

namespace support {

// Uniform in [-2, 2).
template <class Tensor>
void randomise(Tensor& values, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-2.0F, 2.0F);
  for (auto& value : values) value = etch::convert<etch::dtype_of<Tensor>>(uniform(generator));
}

// Whole numbers so small that every element type computes exactly with them.
template <class T>
void fill_small(T* elements, etch::index_t count, unsigned seed) {
  std::minstd_rand generator(seed + 1);
  const int lowest = std::is_unsigned_v<T> ? 0 : -9;
  for (etch::index_t at = 0; at < count; ++at) {
    const int value = lowest + static_cast<int>(generator() / 64 % (10 - lowest));
    elements[at] = static_cast<T>(value);
  }
}

// A view with a heap block of exactly its size, so that the sanitiser sees any step outside it.
template <class T, class Shape, class Order = etch::row_major_order>
struct sample {
  std::vector<T> elements;
  etch::basic_view<T, Shape, Order> view;

  explicit sample(unsigned seed, const etch::dims& extents = etch::bounds_of(Shape::extents))
      : elements(static_cast<std::size_t>(etch::element_count(extents))), view(elements.data()) {
    view.set_extents(extents);
    fill_small(elements.data(), view.size(), seed);
  }
};

template <class Expression>
std::vector<etch::dtype_of<Expression>> values_of(const Expression& expression) {
  const auto result = etch::eval(expression);
  return std::vector<etch::dtype_of<Expression>>(result.begin(), result.end());
}

inline bool is_close(double got, double wanted, double tolerance = 1e-4) {
  return std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted));
}

// What `action` hands to the fault handler.
template <class Action>
etch::status fault_of(Action action) {
  try {
    action();
  } catch (const etch::status code) {
    return code;
  }
  return etch::status::ok;
}

// Runs the workers' shares backward, to show that their order does not matter.
struct backward_executor final : etch::executor {
  int splits = 0;

  void run(int count, void (*task)(void*, int), void* closure) override {
    ++splits;
    while (count-- > 0) task(closure, count);
  }
};

// Gives the expression exactly the scratch that it asks for, and says how often it was split.
template <class Backend, class Destination, class Source>
int assign_tightly(Destination& destination, const Source& source) {
  constexpr etch::index_t bytes = etch::scratch_bytes<Destination, Source, Backend>;
  void* const memory = ::operator new(bytes, std::align_val_t{etch::scratch_alignment});
  backward_executor workers;
  etch::assign<Backend>(destination, source, etch::scratch<bytes>{memory, &workers});
  ::operator delete(memory, std::align_val_t{etch::scratch_alignment});
  return workers.splits;
}

}  // namespace support
