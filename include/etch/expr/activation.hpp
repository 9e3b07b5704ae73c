// Activation functions, as ONNX defines them.
#pragma once

#include "etch/expr/arithmetic.hpp"

namespace etch::ETCH_BUILD::fn {

template <class V>
ETCH_INLINE constexpr V constant(double value) {
  return V(static_cast<std::conditional_t<simd::is_vector<V>, float, V>>(value));
}

struct relu : additive<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return simd::at_least(a, V(simd::element_of<V>{}));
  }
};

// With a tensor of slopes this is PRelu.
struct leaky_relu : general<on_reals> {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a, V slope) {
    return simd::select(a > V(simd::element_of<V>{}), a, multiply::apply(a, slope));
  }
};

struct hard_sigmoid : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a, V slope, V offset) {
    return simd::clamp(simd::fma(a, slope, offset), 0.0F, 1.0F);
  }
};

struct hard_swish : on_floats {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return a * hard_sigmoid::apply(a, V(1.0F) / V(6.0F), V(0.5F));
  }
};

struct softsign : on_floats {
  template <class V>
  ETCH_INLINE static constexpr V apply(V a) {
    return a / (V(1.0F) + simd::abs(a));
  }
};

struct sigmoid : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::sigmoid(a);
  }
};

struct silu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return simd::quotient_from_one(a, V(1.0F) + simd::exp_of_normal_range(-a));
  }
};

struct softplus : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return relu::apply(a) + simd::log1p(simd::exp(-simd::abs(a)));
  }
};

struct mish : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    return a * simd::tanh(softplus::apply(a));
  }
};

struct elu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a, V alpha) {
    return simd::select(a < V(0.0F), alpha * simd::expm1(a), a);
  }
};

struct gelu : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    const V half = a * V(0.5F);
    return simd::fma(half, simd::erf(a * constant<V>(0.70710678118654752)), half);
  }
};

struct gelu_tanh : elementary {
  template <class V>
  ETCH_INLINE static V apply(V a) {
    // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
    const V slope =
        simd::fma(a * a, constant<V>(-0.0713548162726002), constant<V>(-1.5957691216057308));
    return simd::quotient_from_one(a, V(1.0F) + simd::exp_of_normal_range(a * slope));
  }
};

}  // namespace etch::ETCH_BUILD::fn
