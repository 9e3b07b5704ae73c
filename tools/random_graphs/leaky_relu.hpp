// The same as leaky_relu.h, for a model in C++.
#pragma once

#include <etch/core/view.hpp>

constexpr std::size_t custom_leakyrelu_scratch = 64;

template <class Y, class X, class Attributes>
etch::status custom_leakyrelu(Y y, X x, const Attributes& given, void* scratch) {
  volatile float* const kept = static_cast<float*>(scratch);
  if (x.size() != y.size()) return etch::status::size_mismatch;
  for (etch::index_t at = 0; at < x.size(); ++at) {
    const float value = x.data()[at];
    kept[at % 16] = value > 0.0F ? value : value * given.alpha;
    y.data()[at] = kept[at % 16];
  }
  return etch::status::ok;
}
