// ONNX Runtime's operators for weight-only and dynamic quantisation, whose results are floats.
#include "ops/dynamic_quantisation.hpp"
#include "ops/storage_types.hpp"

namespace etch::importer {
namespace {

void set_with_bias(OnnxNode& node, Value* product, int bias_index, DType type) {
  Builder& b = node.builder;
  if (Value* bias = node.optional_input(bias_index))
    product = b.add(product, b.expand(b.widened(bias), product->shape));
  node.set_output(b.cast(product, type));
}

void integer_product(OnnxNode& node) {
  Value* product =
      scaled_product(node.builder, node.input(0), {node.input(2), node.optional_input(4)},
                     node.input(1), {node.input(3), node.optional_input(5)});
  set_with_bias(node, product, 6, node.input(2)->type);
}

void dynamic_product(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  const StatedQuantisation by = quantisation_of_range(b, x);
  Value* product = scaled_product(b, quantise(b, x, by, DType::uint8), by, node.input(1),
                                  {node.input(2), node.optional_input(3)});
  set_with_bias(node, product, 4, node.input(0)->type);
}

// Unpacks `columns` runs of bytes into fields of `bits`, low bits first. Returns the first `count`
// of each run, as (count, columns).
Value* unpacked(Builder& b, Value* bytes, std::int64_t bits, std::int64_t count,
                std::int64_t columns, std::string_view name) {
  const std::int64_t per_byte = 8 / bits;
  const std::int64_t run = ceil_div(count, per_byte);
  if (bytes->type != DType::uint8 || bytes->count() != run * columns)
    refuse("{} is {}, but needs {} runs of {} bytes", name, bytes->text(), columns, run);
  Value* fields = b.transpose(b.reshape(bytes, {columns, run}), {1, 0});
  if (bits == 8) return fields;
  Value* shifts = b.multiply(b.iota(DType::uint8, per_byte), static_cast<int>(bits));
  fields = b.map(Fn::shift_right, {b.unsqueeze(fields, {1}), b.unsqueeze(shifts, {1})});
  fields = b.map(Fn::bitwise_and, {fields, (1 << bits) - 1});
  return b.slice(b.reshape(fields, {run * per_byte, columns}), 0, 0, count);
}

void narrow_product(OnnxNode& node) {
  Builder& b = node.builder;
  node.ignore("accuracy_level");  // the least precision that the sums may have
  if (node.flag("weight_prepacked")) refuse("weight_prepacked is not supported");
  if (node.optional_input(4) != nullptr) refuse("input 4 (g_idx) is not supported");
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("bits is {}, but must be 2, 4 or 8", bits);
  const std::int64_t depth = checked_count({node.integer("K")});
  const std::int64_t columns = checked_count({node.integer("N")});
  const std::int64_t block = checked_count({node.integer("block_size")});
  if (block == 0 || block % 8 != 0) refuse("block_size is {}, but must be a multiple of 8", block);
  const std::int64_t blocks = ceil_div(depth, block);

  const auto per_block = [&](Value* terms) {
    return b.transpose(b.reshape(b.cast(terms, DType::float32), {columns, blocks}), {1, 0});
  };
  const auto set_product = [&](Value* weights) {
    set_with_bias(node, b.matmul(b.widened(node.input(0)), weights), 5, node.input(0)->type);
  };
  Value* scales = per_block(node.input(2));
  Value* zero = b.scalar(DType::uint8, 1 << (bits - 1));
  if (Value* given = node.optional_input(3)) {
    zero = is_floating(given->type) ? per_block(given)
                                    : unpacked(b, given, bits, blocks, columns, "zero_points");
  }
  Value* steps = unpacked(b, node.input(1), bits, blocks * block, columns, "B");
  if (zero->type == DType::uint8) {
    if (Value* weights = dequantise_weights(b, b.slice(steps, 0, 0, depth),
                                            {scales, zero, 0, block}, static_cast<int>(bits)))
      return set_product(weights);
  }
  zero = b.cast(zero->rank() > 0 ? b.unsqueeze(zero, {1}) : zero, DType::float32);
  steps = b.subtract(b.cast(b.reshape(steps, {blocks, block, columns}), DType::float32), zero);
  Value* weights = b.multiply(steps, b.unsqueeze(scales, {1}));
  set_product(b.slice(b.reshape(weights, {blocks * block, columns}), 0, 0, depth));
}

// bitsandbytes' weights: codes of 4 bits, high bits first, each of which picks one of 16 values
// from -1 to 1. A block of the flattened matrix shares a scale.
void codebook_product(OnnxNode& node) {
  static const std::vector<float> codebooks[] = {
      {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F,  // FP4
       -0.0F, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
      {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
       -0.091050036F,  // NF4
       0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};
  Builder& b = node.builder;
  node.ignore("training_mode");
  const std::int64_t kind = node.integer("quant_type");
  if (kind != 0 && kind != 1) refuse("quant_type is {}, but must be 0 or 1", kind);
  const Integers shape{node.integer("N"), node.integer("K")};
  const std::int64_t count = checked_count(shape);
  const std::int64_t block = checked_count({node.integer("block_size")});
  const Constant& bytes = node.constant_input(1);
  const std::vector<double> scales = node.constant_input(2).doubles();
  if (bytes.type() != DType::uint8 || bytes.count() != ceil_div(count, 2) || block == 0 ||
      std::ssize(scales) != ceil_div(count, block))
    refuse("B and absmax do not hold {} weights in blocks of {}", shape, block);
  Constant reals(DType::float32, shape);
  for (std::int64_t at = 0; at < count; ++at) {
    const unsigned code = bytes.elements<std::uint8_t>()[at / 2] >> (at % 2 == 0 ? 4 : 0) & 15;
    reals.writable<float>()[at] = codebooks[kind][code] * static_cast<float>(scales[at / block]);
  }
  Value* weights = b.constant(std::move(reals));
  if (node.flag("transB", true)) weights = b.transpose(weights, {1, 0});
  node.set_output(b.cast(b.matmul(b.widened(node.input(0)), weights), node.input(0)->type));
}

// Bytes that hold several values along the last axis, as `count` values of a type of their own.
Value* unpacked_rows(Builder& b, Value* bytes, std::int64_t bits, const Extent& count) {
  if (bytes->rank() == 0) refuse("packed values need an axis");
  const Shape rows = part_of(bytes->shape, 0, bytes->rank() - 1);
  Value* fields = unpacked(b, bytes, bits, count.constant(),
                           product_of(bytes->shape, 0, bytes->rank() - 1).constant(), "an input");
  return b.cast(b.reshape(b.transpose(fields, {1, 0}), joined({rows, {count}})),
                bits == 4 ? DType::uint4 : DType::uint2);
}

// The table stays quantised, and only the rows that are looked up are dequantised.
void narrow_gather(OnnxNode& node) {
  Builder& b = node.builder;
  Value* table = node.input(0);
  StatedQuantisation by{node.input(2), node.optional_input(3),
                        checked_axis(node.integer("quantize_axis", 1), table->rank()),
                        node.integer("block_size", 128)};
  const std::int64_t bits = node.integer("bits", 4);
  if (table->type == DType::uint8) {
    if (bits != 2 && bits != 4 && bits != 8) refuse("bits is {}, but must be 2, 4 or 8", bits);
    if (bits < 8) table = unpacked_rows(b, table, bits, table->shape.back() * (8 / bits));
    if (by.zero == nullptr) {
      by.zero = b.scalar(table->type, 1 << (bits - 1));
    } else if (bits < 8 && by.scale->rank() > 0) {
      by.zero = unpacked_rows(b, by.zero, bits, by.scale->shape.back());
    }
  }
  if (by.block == 0) by.block = table->shape[by.axis].constant();
  if (by.block < 1) refuse("block_size is {}", by.block);
  Shape blocks = table->shape;
  blocks[by.axis] = ceil_div(blocks[by.axis], by.block);
  by.scale = b.expand(by.scale, blocks);
  Value* rows = b.gather(dequantise(b, table, by), node.input(1), node.integer("gather_axis", 0));
  node.set_output(b.cast(rows, node.input(2)->type));
}

const Family family(
    "Quantised layers",
    {
        {"com.microsoft.DynamicQuantizeMatMul", dynamic_product},
        {"com.microsoft.GatherBlockQuantized", narrow_gather, "an index out of range is an error"},
        {"com.microsoft.MatMulBnb4", codebook_product, "the weights become floats"},
        {"com.microsoft.MatMulIntegerToFloat", integer_product},
        {"com.microsoft.MatMulNBits", narrow_product, "2, 4 or 8 bits, without g_idx"},
    });

}  // namespace
}  // namespace etch::importer
