// Float weights that are stored without their zeros. `conv` and `matmul` take them in place of
// floats, and give the same results, infinities and NaNs included.
#pragma once

#include "etch/core/tensor.hpp"
#include "etch/kernels/sparse/convolution.hpp"
#include "etch/ops/products/im2col.hpp"

namespace etch::ETCH_BUILD {

// Filters of (count, channels, window...); those of a dense layer are (outputs, inputs).
// kernels/sparse/layout.hpp has the layout.
template <index_t... Extents>
struct sparse_weights {
  using value_type = float;
  using shape_type = shape<Extents...>;
  static_assert(sizeof...(Extents) >= 2 && kernels::matrices_of(shape_type::extents, 1).depth() <=
                                               kernels::sparse::greatest_depth,
                "etch: sparse weights are (filters, channels, window...), with at most 65536 in a "
                "filter");

  const std::uint32_t* data;
};

// Owns the packed weights. A `constexpr` one is packed by the compiler and stays in flash.
template <index_t Nonzeros, index_t... Extents>
class packed_sparse_weights {
 public:
  // Faults if more than Nonzeros of the weights are not zero.
  constexpr explicit packed_sparse_weights(const tensor<float, Extents...>& filters) {
    if (count_nonzeros(filters) > Nonzeros) fault(status::size_past_bound);
    kernels::sparse::pack(words_, filters.data(), extents);
  }

  [[nodiscard]] constexpr sparse_weights<Extents...> view() const& { return {words_}; }
  void view() const&& = delete;

 private:
  static constexpr dims extents = shape<Extents...>::extents;

  static constexpr index_t count_nonzeros(const tensor<float, Extents...>& filters) {
    index_t count = 0;
    for (index_t at = 0; at < shape<Extents...>::capacity; ++at)
      count += bit_cast<std::uint32_t>(filters.data()[at]) << 1 != 0 ? 1 : 0;
    return count;
  }

  std::uint32_t words_[kernels::sparse::most_words(extents[0], Nonzeros)] = {};
};

// Nonzeros is the most weights that are not zero. Each takes 6 bytes, and each filter up to 6 more.
template <index_t Nonzeros, index_t... Extents>
constexpr auto pack_sparse(const tensor<float, Extents...>& filters) {
  return packed_sparse_weights<Nonzeros, Extents...>(filters);
}

template <index_t... Extents>
inline constexpr bool is_packed<sparse_weights<Extents...>> = true;

namespace detail {

// As with narrow weights, `matmul` takes the filters of a dense layer and passes them to `conv`.
template <index_t... Extents>
inline constexpr bool is_narrow<sparse_weights<Extents...>> = true;

template <index_t... Extents>
struct sparse_layer {
  using value_type = float;

  static constexpr kernels::sparse::layer_plan plan(const kernels::window_geometry& geometry,
                                                    bool is_bounded, bool /*has_epilogue*/) {
    return {geometry, shape<Extents...>::extents, is_bounded};
  }

  template <class Backend, const auto& Form, class... Part>
  ETCH_INLINE static void run(kernels::block_epilogue<float> output, const float* image,
                              sparse_weights<Extents...> weights, unsigned char* scratch,
                              Part... part) {
    kernels::sparse::convolve<Backend, Form>(output, image, weights.data, scratch, part...);
  }
};

template <class Sizes, class Input, index_t... Extents>
struct conv_product<Sizes, Input, packed_operand<sparse_weights<Extents...>>> : product_defaults {
  static_assert(Sizes::options.groups == 1, "etch: sparse weights have one group");
  using value_type = float;
  using by_patches = im2col_product<Sizes, Input, sparse_layer<Extents...>>;

  static constexpr index_t scratch(int workers, bool /*has_epilogue*/) {
    return by_patches::plan(true).scratch(workers);
  }

  template <class Context, class Weights, class Epilogue>
  ETCH_INLINE static void run(Context& context, const float* image,
                              const kernels::window_geometry& geometry, const Weights& weights,
                              const Epilogue& epilogue) {
    by_patches::run(context, image, geometry, weights, epilogue);
  }
};

}  // namespace detail
}  // namespace etch::ETCH_BUILD
