// Pack and Unpack, which convert between small codes and words that hold them low bits first. Both
// go through a tensor with one element per bit, which folds if the input is constant.
#include <bit>

#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// Each group of codes is the digits of one number, which takes `width` bits.
struct Grouping {
  std::int64_t radix;
  std::int64_t size = 1;
  std::int64_t width = 0;
  Integers powers;  // of the radix, one for each digit

  explicit Grouping(OnnxNode& node) {
    if (node.has("bits")) {
      const std::int64_t bits = node.integer("bits");
      if (bits < 1 || bits > 8) refuse("bits is {}, but must be from 1 to 8", bits);
      radix = std::int64_t{1} << bits;
    } else {
      radix = node.integer("radix");
      size = node.integer("group_size");
    }
    if (radix < 2 || radix > 256 || size < 1) refuse("radix is {} and group_size {}", radix, size);
    std::int64_t values = 1;
    for (; std::ssize(powers) < size; values *= radix) {
      if (values > INT64_MAX / radix) refuse("{} digits in base {} pass 63 bits", size, radix);
      powers.push_back(values);
    }
    width = std::bit_width(static_cast<std::uint64_t>(values - 1));
  }
};

DType checked_word(DType type) {
  if (type != DType::uint8 && type != DType::uint32)
    refuse("the words are {}, but have to be uint8 or uint32", type);
  return type;
}

Value* with_last_axes(Builder& b, Value* x, int replaced, const Shape& extents) {
  return b.reshape(x, joined({part_of(x->shape, 0, x->rank() - replaced), extents}));
}

// Splits the last axis into runs as long as `factors`, and takes the dot product of each with
// those. The last run is padded with zeros.
Value* dot_each_run(Builder& b, Value* x, Value* factors) {
  const std::int64_t length = factors->count().constant();
  const Extent runs = ceil_div(x->shape.back(), length);
  x = with_last_axes(b, b.pad(x, -1, 0, runs * length - x->shape.back(), 0), 1, {runs, length});
  return b.squeeze(b.reduce(Reduction::sum, b.multiply(b.cast(x, DType::int64), factors), {-1}),
                   {-1});
}

Value* powers_of_two(Builder& b, std::int64_t count) {
  return b.map(Fn::shift_left, {1, b.iota(DType::int64, count)});
}

// The inverse: expands each element of the last axis into its digits, and keeps the first `count`.
Value* digits(Builder& b, Value* x, Value* powers, std::int64_t radix, const Extent& count) {
  x = b.map(Fn::mod, {b.divide(b.unsqueeze(b.cast(x, DType::int64), {-1}), powers),
                      static_cast<double>(radix)});
  x = with_last_axes(b, b.cast(x, DType::uint8), 2, {x->shape[x->rank() - 2] * x->shape.back()});
  return b.slice(x, -1, 0, count);
}

void pack(OnnxNode& node) {
  Builder& b = node.builder;
  const Grouping by(node);
  const DType word = checked_word(type_from_onnx(node.integer("output_type", 2)));
  const std::int64_t axis = node.integer("axis", -1);
  if (node.input(0)->type != DType::uint8) refuse("the codes have to be uint8");
  Value* groups = dot_each_run(b, b.move_axis(node.input(0), axis, -1), b.integers(by.powers));
  Value* bits = digits(b, groups, powers_of_two(b, by.width), 2, groups->shape.back() * by.width);
  Value* words = dot_each_run(b, bits, powers_of_two(b, bits_of(word)));
  node.set_output(b.move_axis(b.cast(words, word), -1, axis));
}

void unpack(OnnxNode& node) {
  Builder& b = node.builder;
  const Grouping by(node);
  const std::int64_t axis = node.integer("axis", -1);
  Value* words = b.move_axis(node.input(0), axis, -1);
  const int word_bits = bits_of(checked_word(words->type));
  const Shape counts = node.sizes_input(1, 0, words->shape.back().bound() * word_bits);
  if (counts.size() != 1) refuse("count has to be one number");
  b.require_at_most(0, counts[0], "count must not be negative");
  const Extent length = ceil_div(counts[0], by.size) * by.width;
  b.require_equal(ceil_div(length, word_bits), words->shape.back(),
                  fmt::format("{} codes do not take {} words", counts[0], words->shape.back()));
  Value* bits = digits(b, words, powers_of_two(b, word_bits), 2, length);
  Value* groups = dot_each_run(b, bits, powers_of_two(b, by.width));
  node.set_output(
      b.move_axis(digits(b, groups, b.integers(by.powers), by.radix, counts[0]), -1, axis));
}

const Family family("Quantisation", {{"Pack", pack}, {"Unpack", unpack}});

}  // namespace
}  // namespace etch::importer
