// int8 convolutions: the portable kernels against ONNX's definition, and the others against them.
#pragma once

#include "checks.hpp"

namespace checks {

using etch::quantised::form;

// A case names only what differs from this.
struct plain_layer {
  static constexpr index_t batch = 1, height = 5, width = 7, channels = 16, filters = 16,
                           groups = 1;
  static constexpr index_t rows = 3, columns = 3, stride = 1, dilation = 1, before = 1, after = 1;
  static constexpr form kind = form::plain;
  static constexpr float factor = 0.0007F;
  static constexpr bool asymmetric = false, saturated = false, in_place = false, by_rows = false;
  static constexpr bool pads_height = true;
  // Whether to run it again with negative strides, and with extents that are below their bounds.
  static constexpr bool mirrored = false, bounded = false;
  static constexpr etch::quantised::range limits = {};
  using packing = tested::integers::packing;
  template <class Packing>
  using stored = Packing;
  using backend = tested;
  using order = etch::channels_last_order;
};

struct pointwise_layer : plain_layer {
  static constexpr index_t rows = 1, columns = 1, before = 0, after = 0;
  static constexpr float factor = 0.003F;
};

template <class L>
class convolution_check {
  static constexpr index_t group_channels = L::channels / L::groups;
  static constexpr index_t above = L::pads_height ? L::before : 0;
  static constexpr index_t below = L::pads_height ? L::after : 0;
  static constexpr etch::quantised::scaling input{1, -37};
  static constexpr etch::quantised::scaling output{1, 11};

  template <class Input, class Filters>
  static auto convolve(const Input& x, const Filters& packed) {
    return etch::quantised::conv<etch::strides<L::stride, L::stride>,
                                 etch::dilations<L::dilation, L::dilation>,
                                 etch::pads<above, L::before, below, L::after>>(x, packed);
  }

  etch::tensor<int8_t, L::batch, L::channels, L::height, L::width> x_;
  etch::tensor<int8_t, L::filters, group_channels, L::rows, L::columns> weights_;
  etch::quantised::scaling scales_[L::filters];
  int32_t bias_[L::filters] = {};

  void make_data() {
    randomise(x_);
    randomise(weights_);
    if constexpr (L::saturated) {
      for (int8_t& value : x_) value = -128;
      for (int8_t& value : weights_) value = -128;
    }
    if constexpr (L::packing::tile.pairs_filters) {
      for (int8_t& value : weights_) value = value == -128 ? int8_t{-127} : value;
    }
    for (index_t filter = 0; filter < L::filters; ++filter) {
      scales_[filter] = {L::factor * static_cast<float>(8 + filter % 9) / 12,
                         L::asymmetric ? random_byte() : 0};
      bias_[filter] = static_cast<int32_t>(random_bits() % 4001) - 2000;
    }
    if constexpr (L::filters > 2 && L::kind != form::sums) {
      scales_[2].scale = 2e-8F;  // a dead filter
      bias_[2] = INT32_MAX;
    }
  }

  [[nodiscard]] std::int64_t sum_at(index_t item, index_t filter, index_t y, index_t x) const {
    std::int64_t sum = bias_[filter];
    const index_t first = filter / (L::filters / L::groups) * group_channels;
    for (index_t tap = 0; tap < L::rows * L::columns; ++tap) {
      const index_t row = y * L::stride - above + tap / L::columns * L::dilation;
      const index_t column = x * L::stride - L::before + tap % L::columns * L::dilation;
      if (row < 0 || row >= L::height || column < 0 || column >= L::width) continue;
      for (index_t channel = 0; channel < group_channels; ++channel) {
        sum +=
            (x_(item, first + channel, row, column) - input.zero) *
            (weights_(filter, channel, tap / L::columns, tap % L::columns) - scales_[filter].zero);
      }
    }
    return sum;
  }

  template <class Result>
  [[nodiscard]] bool follows_definition(const Result& result) const {
    const index_t height = result.extent(2);
    const index_t width = result.extent(3);
    for (index_t at = 0; at < result.size(); ++at) {
      const index_t filter = at / width / height % L::filters;
      const std::int64_t sum =
          sum_at(at / width / height / L::filters, filter, at / width % height, at % width);
      const double exact = static_cast<double>(sum) * scales_[filter].scale + output.zero;
      const int32_t got = result.data()[at];
      if (L::kind == form::sums ? got != sum : !is_rounded(got, exact, L::limits)) return false;
    }
    return true;
  }

  // A row of output at a time, from a ring that holds just the rows under the window.
  template <class Filters, class Wanted>
  [[nodiscard]] bool gives_by_rows(const Filters& packed, const Wanted& wanted) const {
    static_assert(L::dilation == 1 && L::batch == 1);
    constexpr index_t width = etch::shape_of<Wanted>::extents[3];
    constexpr index_t origin = 2;
    const etch::channels_last<int8_t, 1, L::channels, L::rows, L::width> ring(
        fenced::buffer<int8_t, L::channels * L::rows * L::width>(3, fenced::side::end));
    const etch::channels_last<int8_t, 1, L::filters, 1, width> line(
        fenced::buffer<int8_t, L::filters * width>(0, fenced::side::end));
    index_t taken = 0;
    for (index_t y = 0; y < wanted.extent(2); ++y) {
      for (; taken < etch::min_of(y * L::stride - above + L::rows, L::height); ++taken) {
        for (index_t at = 0; at < L::channels * L::width; ++at) {
          ring(0, at / L::width, (taken + origin) % L::rows, at % L::width) =
              x_(0, at / L::width, taken, at % L::width);
        }
      }
      assign_tightly<typename L::backend>(
          line, convolve(etch::rows<1>(ring, y, L::height, origin), packed), fenced::side::end);
      for (index_t at = 0; at < line.size(); ++at) {
        if (line(0, at / width, 0, at % width) != wanted(0, at / width, y, at % width))
          return false;
      }
    }
    return true;
  }

  // The input and the result both lie backward in memory along the height and the width.
  template <class Filters, class Wanted>
  [[nodiscard]] bool gives_mirrored(const Filters& packed, const Wanted& wanted) const {
    const auto mirror = [](const auto& image) {
      return etch::slice<2, -1, etch::to_front, -1>(etch::slice<3, -1, etch::to_front, -1>(image));
    };
    bool holds = true;
    for (const fenced::side against : both_sides) {
      const auto x = fenced_copy<typename L::order>(3, against, mirror(x_));
      const auto y = fenced_copy<typename L::order>(1, against, mirror(~wanted));
      assign_tightly<typename L::backend>(mirror(y), convolve(mirror(x), packed), against);
      holds = holds && gives<oracle, etch::row_major_order>(mirror(y), wanted, against);
    }
    return holds;
  }

  // The buffers have room for only the actual sizes. A signal's height keeps its bound of 1.
  template <class Filters, class Wanted>
  [[nodiscard]] bool gives_within_bounds(const Filters& packed, const Wanted& wanted) const {
    using room =
        etch::shape<L::batch, L::channels, etch::upto(L::height + (L::pads_height ? 3 : 0)),
                    etch::upto(L::width + 5)>;
    const auto dense = fenced_copy<typename L::order>(3, fenced::side::end, x_);
    const etch::basic_view<int8_t, room, typename L::order> x(dense.data(), L::height, L::width);
    const auto source = convolve(x, packed);
    const auto got = fenced_copy<typename L::order>(1, fenced::side::end, ~wanted);
    etch::basic_view<int8_t, etch::shape_of<decltype(source)>, typename L::order> y(
        got.data(), wanted.extent(2), wanted.extent(3));
    assign_tightly<typename L::backend>(y, source, fenced::side::end);
    return gives<oracle, etch::row_major_order>(got, wanted, fenced::side::end);
  }

 public:
  void run(const char* name) {
    make_data();
    const etch::quantised::layer layer{input, output, scales_, true, bias_, L::limits};
    const auto plainly =
        etch::quantised::pack<L::groups, L::kind, etch::simd::portable_packing>(weights_, layer);
    static etch::tensor_for<decltype(convolve(x_, plainly.view()))> wanted;
    assign_tightly<oracle>(wanted, convolve(x_, plainly.view()), fenced::side::end);
    report(name, "portable follows the definition", follows_definition(wanted));

    const auto packed =
        etch::quantised::pack<L::groups, L::kind, typename L::template stored<typename L::packing>>(
            weights_, layer);
    using filters = decltype(packed.view());
    if constexpr (L::by_rows) report(name, "by rows", gives_by_rows(packed.view(), wanted));
    if constexpr (L::mirrored) report(name, "mirrored", gives_mirrored(packed.view(), wanted));
    if constexpr (L::bounded) report(name, "bounded", gives_within_bounds(packed.view(), wanted));
    for (const fenced::side against : both_sides) {
      const etch::view<const int8_t, filters::bank.value_count()> values(packed.view().values);
      const etch::view<const int32_t, filters::bank.parameter_count()> terms(
          packed.view().parameters);
      const filters moved{fenced_copy<etch::row_major_order>(1, against, values).data(),
                          fenced_copy<etch::row_major_order>(2, against, terms).data()};
      const bool shares = L::in_place && against == fenced::side::start;
      auto x = fenced_copy<typename L::order>(3, against, x_);
      const auto source = convolve(x, moved);
      if constexpr (L::in_place) {
        static_assert(decltype(source)::operator_type::product::plan(false).works_in_place());
        etch::basic_view<int8_t, etch::shape_of<decltype(wanted)>, typename L::order> y(x.data());
        if (shares) {
          assign_tightly<typename L::backend>(y, source, against);
          report(name, "in place", gives<oracle, typename L::order>(y, wanted, against));
          continue;
        }
      }
      report(name, "equals portable",
             gives<typename L::backend, typename L::order>(source, wanted, against));
    }
  }
};

template <class Layer>
void check_once(const char* name) {
  static convolution_check<Layer> check;
  check.run(name);
}

template <class Layer, class Packing>
struct packed_by : Layer {
  using packing = Packing;
};

// With each of the back end's microkernels that is meant for such a layer.
template <class Layer>
void check_layer(const char* name) {
  tested::integers::microkernels::for_each([&](auto packing) {
    using Packing = decltype(packing);
    constexpr bool is_depthwise = Layer::groups > 1 && Layer::groups == Layer::channels;
    constexpr bool suits = !is_depthwise &&
                           (Packing::tile.rows > 1 || Layer::height * Layer::width < 16) &&
                           (!Packing::tile.pairs_filters || Layer::kind <= form::limited);
    if constexpr (suits || std::is_same_v<Packing, typename Layer::packing>)
      check_once<packed_by<Layer, Packing>>(name);
  });
}

struct same_size : plain_layer {
  static constexpr bool in_place = true, by_rows = true;
};
struct deep : plain_layer {
  static constexpr index_t channels = 68, filters = 7, height = 2, width = 3;
  static constexpr float factor = 0.0003F;
};
struct first_layer : plain_layer {
  static constexpr index_t channels = 3, filters = 9, height = 9, stride = 2, before = 0, batch = 2;
};
struct tall_window : plain_layer {
  static constexpr index_t channels = 1, filters = 67, rows = 6, columns = 4, before = 4, width = 3;
  static constexpr index_t stride = 2;
};
struct dilated_groups : plain_layer {
  static constexpr index_t channels = 10, filters = 6, groups = 2, dilation = 2, before = 2;
  using order = etch::row_major_order;
};
struct growing : pointwise_layer {
  static constexpr index_t channels = 8, filters = 134;
  static constexpr bool in_place = true;
};
struct shrinking : pointwise_layer {
  static constexpr index_t channels = 173, filters = 5, height = 1, width = 13;
  static constexpr bool in_place = true;
  static constexpr float factor = 0.0005F;
};
struct skipping : pointwise_layer {
  static constexpr index_t stride = 2, filters = 1, channels = 32;
};
struct one_row : pointwise_layer {
  static constexpr index_t height = 1, width = 1, channels = 304, filters = 7;
  static constexpr float factor = 0.0004F;
};
struct one_short_row : one_row {
  static constexpr index_t channels = 11, filters = 6;
};
struct one_long_row : one_row {
  static constexpr index_t channels = 134, filters = 13;
  static constexpr form kind = form::general;
  static constexpr bool asymmetric = true;
};
struct extreme_sums : pointwise_layer {
  static constexpr index_t height = 3, width = 1, channels = 600, filters = 3;
  static constexpr form kind = form::sums;
  static constexpr bool saturated = true;
};
struct asymmetric_clamped : plain_layer {
  static constexpr index_t channels = 5, filters = 11, height = 2;
  static constexpr form kind = form::general;
  static constexpr bool asymmetric = true;
  static constexpr etch::quantised::range limits = {11, 90};
};
struct clamped : pointwise_layer {
  static constexpr index_t channels = 6, filters = 7, height = 2;
  static constexpr form kind = form::limited;
  static constexpr bool mirrored = true;
  static constexpr etch::quantised::range limits = {-3, 40};
};
struct clamped_row : one_row {
  static constexpr index_t channels = 24, filters = 9;
  static constexpr form kind = form::limited;
  static constexpr etch::quantised::range limits = {-3, 40};
};
struct row_of_sums : one_row {
  static constexpr index_t channels = 136, filters = 10;
  static constexpr form kind = form::sums;
};
struct large_factors : pointwise_layer {
  static constexpr index_t channels = 1, filters = 10;
  static constexpr form kind = form::general;
  static constexpr float factor = 0.6F;
};
struct depthwise : plain_layer {
  static constexpr index_t channels = 70, filters = 70, groups = 70;
  static constexpr float factor = 0.004F;
  static constexpr bool in_place = true;
};
struct depthwise_strided : depthwise {
  static constexpr index_t channels = 8, filters = 8, groups = 8, stride = 2, before = 0, batch = 2;
};
struct depthwise_wide : depthwise {
  static constexpr index_t channels = 101, filters = 101, groups = 101, height = 2, width = 20;
  static constexpr bool in_place = false;
  static constexpr form kind = form::limited;
  static constexpr etch::quantised::range limits = {-3, 40};
  using order = etch::row_major_order;
};
struct depthwise_wide_strided : depthwise {
  static constexpr index_t channels = 5, filters = 5, groups = 5, height = 8, width = 15,
                           stride = 2;
  static constexpr bool by_rows = true, mirrored = true;
};
struct depthwise_asymmetric : depthwise {
  static constexpr index_t channels = 3, filters = 3, groups = 3, rows = 4, columns = 7, before = 3;
  static constexpr form kind = form::general;
  static constexpr bool asymmetric = true, in_place = false;
  using order = etch::row_major_order;
};
struct depthwise_line : depthwise {
  static constexpr index_t channels = 13, filters = 13, groups = 13, height = 1, width = 30;
  static constexpr index_t rows = 1, columns = 5, dilation = 3, before = 0, after = 0;
};

struct depthwise_few : depthwise {
  static constexpr index_t channels = 2, filters = 2, groups = 2, height = 3, width = 37;
};
struct depthwise_few_asymmetric : depthwise_asymmetric {
  static constexpr index_t height = 2, width = 23;
  using order = etch::channels_last_order;
};
struct depthwise_clamped : depthwise {
  static constexpr index_t channels = 131, filters = 131, groups = 131, height = 3, width = 6;
  static constexpr form kind = form::limited;
  static constexpr etch::quantised::range limits = {-3, 40};
};
struct planar_result : plain_layer {
  static constexpr index_t channels = 12, filters = 6, height = 3;
  using order = etch::row_major_order;
};
struct planar_row : one_row {
  static constexpr index_t channels = 20, filters = 6, height = 2;
  using order = etch::row_major_order;
};
struct long_line : plain_layer {
  static constexpr index_t channels = 12, filters = 10, height = 1, width = 75;
  static constexpr index_t rows = 1, columns = 5, before = 0, after = 0;
  static constexpr bool in_place = true;
};
struct long_strided_line : long_line {
  static constexpr index_t channels = 7, filters = 3, width = 131, columns = 3, stride = 2,
                           dilation = 4;
  static constexpr bool in_place = false;
  using order = etch::row_major_order;
};
struct padded_line : long_line {
  static constexpr index_t before = 6, after = 2;
  static constexpr bool pads_height = false, in_place = false, bounded = true;
};
// In these two, offsets are too large for an instruction's field: those of the multipliers, and
// those of the result's planes.
struct many_filters : pointwise_layer {
  static constexpr index_t channels = 4, filters = 1030, height = 1, width = 17;
};
struct large_planes : pointwise_layer {
  static constexpr index_t channels = 2, filters = 5, height = 21, width = 67;
  using order = etch::row_major_order;
};
struct depthwise_few_strided : depthwise_few {
  static constexpr index_t stride = 2;
};
struct whole_blocks : plain_layer {
  static constexpr index_t channels = 3, filters = 5, height = 3, width = 24;
};
template <class Layer>
struct winograd : Layer {
  template <class Packing>
  using stored = etch::quantised::encoded<Packing, etch::quantised::encoding::winograd>;
};
struct whole_squares : plain_layer {
  static constexpr index_t channels = 43, filters = 6, height = 4, width = 8;
  static constexpr bool bounded = true;
  static constexpr form kind = form::limited;
  static constexpr etch::quantised::range limits = {-3, 40};
};
struct extreme_squares : planar_result {
  static constexpr bool saturated = true;
  static constexpr float factor = 0.00006F;
};

inline void check_convolutions() {
  check_layer<same_size>("3x3");
  check_layer<deep>("3x3, many channels");
  check_layer<first_layer>("three channels, strided, two images");
  check_layer<tall_window>("window past the image");
  check_layer<dilated_groups>("dilated groups, planar");
  check_layer<growing>("pointwise, growing");
  check_layer<shrinking>("pointwise, shrinking");
  check_layer<skipping>("pointwise, strided");
  check_layer<one_row>("one row");
  check_layer<one_short_row>("one row of three steps");
  check_layer<one_long_row>("one row with zero points");
  check_layer<extreme_sums>("int32 sums of extremes");
  check_layer<asymmetric_clamped>("weight zero points and limits");
  check_layer<clamped>("limits alone");
  check_layer<clamped_row>("one row with limits");
  check_layer<row_of_sums>("one row of int32 sums");
  check_layer<large_factors>("factors above a half");
  check_layer<depthwise>("depthwise");
  check_layer<depthwise_strided>("depthwise, strided");
  check_layer<depthwise_wide>("depthwise, long rows, planar, with limits");
  check_layer<depthwise_wide_strided>("depthwise, long rows, strided");
  check_layer<depthwise_asymmetric>("depthwise, large window with zero points");
  check_layer<depthwise_line>("depthwise, dilated line");
  check_layer<depthwise_few>("depthwise, few channels");
  check_layer<depthwise_few_asymmetric>("depthwise, few channels with zero points");
  check_layer<depthwise_clamped>("depthwise, many channels, with limits");
  check_layer<planar_result>("planar");
  check_layer<planar_row>("two rows, planar");
  check_layer<long_line>("a line of several segments");
  check_layer<long_strided_line>("the same, strided and dilated, planar");
  check_layer<padded_line>("a line with more padding than its window");
  check_layer<many_filters>("over a thousand filters");
  check_layer<large_planes>("large planes");
  check_layer<depthwise_few_strided>("depthwise, few channels, strided");
  check_layer<whole_blocks>("lines of whole blocks");
  check_once<winograd<same_size>>("Winograd, odd sizes");
  check_once<winograd<whole_squares>>("Winograd, whole squares, with limits");
  check_once<winograd<extreme_squares>>("Winograd, extremes, planar");
}

// Code for any target runs on any other, through the portable kernels.
template <class Layer, class Packing>
struct foreign : Layer {
  using packing = Packing;
  using backend = oracle;
};

template <class... Packings>
void check_foreign_packings() {
  (check_once<foreign<tall_window, Packings>>("foreign packing"), ...);
  (check_once<foreign<depthwise, Packings>>("foreign depthwise packing"), ...);
}

}  // namespace checks
