// Some of everything, optimised, for each compiler to build. It needs nothing but the library, and
// its exit status is the number of the first check that failed.
#include <etch/etch.hpp>

namespace {

using etch::tensor;
using etch::upto;

template <class Tensor>
void fill(Tensor& values) {
  unsigned state = 1;
  for (auto& value : values) {
    state = state * 1664525U + 1013904223U;
    value = static_cast<etch::dtype_of<Tensor>>(static_cast<int>(state >> 28U) - 8);
  }
}

template <class A, class B>
bool agree(const A& a, const B& b) {
  return etch::item(etch::reduce_max(etch::abs(a - b))) < 1e-4F;
}

tensor<float, 1, 3, 9, 10> image;
tensor<float, 19, 19> square;
tensor<float, 19, 19> other;
tensor<float, upto(30)> signal;

bool layouts() {
  static float memory[270];
  etch::channels_last<float, 1, 3, 9, 10> turned(memory);
  turned = image * 2;
  other = square;
  other = etch::transpose(other) + 1;
  return memory[3 * 13 + 2] == 2 * image(0, 2, 1, 3) && other(17, 2) == square(2, 17) + 1;
}

bool layers() {
  static const tensor<float, 1, 3, 1, 1> ones{1, 1, 1};
  const tensor<float, 1, 1, 9, 10> summed = etch::conv(image, ones);
  const tensor<float, 1, 1, 1, 1> peak = etch::max_pool<etch::window<9, 10>>(summed);
  other = etch::matmul(square, square);
  const float corner = etch::item(
      etch::sum(etch::slice<0, 0, 1>(square) * etch::transpose(etch::slice<1, 18>(square))));
  return peak(0, 0, 0, 0) == etch::item(etch::reduce_max(etch::sum<1>(image))) &&
         other(0, 18) == corner;
}

bool sweeps() {
  other = etch::softmax<0>(square);
  const tensor<float, 1, 3, 9, 10> standard = etch::group_norm<3>(image);
  return agree(etch::sum<0>(other), 1) && agree(etch::global_average_pool(standard), 0);
}

bool bounded() {
  signal = etch::pad<etch::pads<2, 1>, etch::pad_mode::reflect>(
      etch::concat<0>(tensor<float, upto(9)>{1, 2}, tensor<float, 1>{3}));
  signal -= etch::slice<0, -1, etch::to_front, -1>(signal);
  return signal.size() == 6 && signal(0) == 1 && signal(1) == -1;
}

bool functions() {
  const tensor<float, 4> x{0.25F, 1.5F, 30, 1e6F};
  const tensor<float, 4> sines{0.2474040F, 0.9974950F, -0.9880316F, -0.3499935F};
  return agree(etch::sin(x), sines) && agree(etch::exp(etch::log1p(x)) / (x + 1), 1) &&
         agree(etch::pow(x, 0.5) / etch::sqrt(x) + etch::fmod(x, 0.25) + etch::round(x),
               tensor<float, 4>{1, 3, 31, 1000001});
}

bool other_types() {
  tensor<std::int8_t, 70> bytes;
  fill(bytes);
  const std::int8_t last = bytes(69);
  bytes = etch::where(bytes > 0, bytes * 32, bytes / 0);
  const tensor<etch::float16, 2> halves{1.5, 2};
  return bytes(69) == static_cast<std::int8_t>(last > 0 ? last * 32 : 0) &&
         etch::item(etch::argmax(halves * halves)) == 1;
}

}  // namespace

int main() {
  fill(image);
  fill(square);
  int number = 0;
  for (const auto check : {layouts, layers, sweeps, bounded, functions, other_types}) {
    ++number;
    if (!check()) return number;
  }
  return 0;
}
