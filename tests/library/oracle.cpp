#include "oracle.hpp"

#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/misc/xpad.hpp>
#include <xtensor/misc/xsort.hpp>
#include <xtensor/views/xbroadcast.hpp>
#include <xtensor/views/xstrided_view.hpp>

namespace oracle {
namespace {

using xarray = xt::xarray<double>;
using sizes = std::vector<std::size_t>;

sizes sizes_of(const etch::dims& values) { return {values.begin(), values.end()}; }

xarray in(const array& a) {
  xarray result = xarray::from_shape(a.shape);
  std::copy(a.values.begin(), a.values.end(), result.data());
  return result;
}

array out(const xarray& a) {
  return {{a.shape().begin(), a.shape().end()}, {a.data(), a.data() + a.size()}};
}

xarray reduced(reduction kind, const xarray& a, etch::axis_set axes) {
  sizes listed;
  sizes kept(a.shape().begin(), a.shape().end());
  for (std::size_t axis = 0; axis < a.dimension(); ++axis) {
    if (!etch::contains(axes, static_cast<etch::index_t>(axis))) continue;
    listed.push_back(axis);
    kept[axis] = 1;
  }
  xarray result;
  if (kind == reduction::sum) result = xt::sum(a, listed);
  if (kind == reduction::max) result = xt::amax(a, listed);
  if (kind == reduction::min) result = xt::amin(a, listed);
  result.reshape(kept);
  return result;
}

xarray averaged(const xarray& a, etch::axis_set axes) {
  xarray sums = reduced(reduction::sum, a, axes);
  const std::size_t length = a.size() / sums.size();
  for (double& sum : sums.storage()) sum /= static_cast<double>(length);
  return sums;
}

xarray minus(const xarray& a, const xarray& b) { return a - b; }
xarray over(const xarray& a, const xarray& b) { return a / b; }

template <class Function>
xarray each(xarray a, Function function) {
  for (double& value : a.storage()) value = function(value);
  return a;
}

}  // namespace

array multiply_add(const array& a, const array& b, const array& c) {
  return out(in(a)*in(b) + in(c));
}

array larger_or(const array& a, const array& b, const array& otherwise) {
  return out(xt::where(in(a) > in(b), in(a), in(otherwise)));
}

array transpose(const array& a, const etch::dims& axes) {
  return out(xt::transpose(in(a), sizes_of(axes)));
}

array reshape(const array& a, const etch::dims& extents) {
  xarray result = in(a);
  result.reshape(sizes_of(extents));
  return out(result);
}

array broadcast(const array& a, const etch::dims& extents) {
  return out(xt::broadcast(in(a), sizes_of(extents)));
}

array slice(const array& a, int axis, etch::index_t start, etch::index_t stop, etch::index_t step) {
  xt::xstrided_slice_vector slices(a.shape.size(), xt::all());
  slices[static_cast<std::size_t>(axis)] = xt::range(start, stop, step);
  return out(xt::strided_view(in(a), slices));
}

array reduce(reduction kind, const array& a, etch::axis_set axes) {
  return out(reduced(kind, in(a), axes));
}

array argmax(const array& a, int axis) {
  const auto positions = xt::argmax(in(a), axis);
  array result{a.shape, {positions.begin(), positions.end()}};
  result.shape[static_cast<std::size_t>(axis)] = 1;
  return result;
}

array concat(const array& a, const array& b, int axis) {
  return out(xt::concatenate(xt::xtuple(in(a), in(b)), static_cast<std::size_t>(axis)));
}

array pad(padding kind, const array& a, const etch::dims& before, const etch::dims& after,
          double value) {
  constexpr xt::pad_mode modes[] = {xt::pad_mode::constant, xt::pad_mode::reflect,
                                    xt::pad_mode::edge, xt::pad_mode::wrap};
  std::vector<sizes> widths;
  for (int axis = 0; axis < before.rank; ++axis) {
    widths.push_back(sizes_of({2, {before[axis], after[axis]}}));
  }
  return out(xt::pad(in(a), widths, modes[static_cast<int>(kind)], value));
}

array softmax(const array& a, etch::axis_set axes) {
  const xarray powers = each(in(a), [](double value) { return std::exp(value); });
  return out(over(powers, reduced(reduction::sum, powers, axes)));
}

array standardise(const array& a, etch::axis_set axes, double epsilon) {
  const xarray centred = minus(in(a), averaged(in(a), axes));
  const xarray variance = averaged(each(centred, [](double value) { return value * value; }), axes);
  return out(
      over(centred, each(variance, [&](double value) { return std::sqrt(value + epsilon); })));
}

bool are_close(const array& got, const array& wanted, double tolerance) {
  return got.shape == wanted.shape &&
         std::equal(
             got.values.begin(), got.values.end(), wanted.values.begin(),
             [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); });
}

array from_memory(const std::vector<double>& values, const etch::dims& extents,
                  const etch::dims& order) {
  if (values.size() <= 1) return {sizes_of(extents), values};
  return transpose({sizes_of(etch::rules::permute(extents, order)), values},
                   etch::rules::inverse_permutation(order));
}

}  // namespace oracle
