// Reads and dequantises weight-only quantised matrices, in C.
#include "emit/c/narrow.hpp"

#include "graph/packing.hpp"

namespace etch::importer::c {

using narrow::option;

std::optional<NarrowMatrix> NarrowMatrix::of(StepWriter& out, const Value* weights) {
  const auto* rows = packed_as<kernels::narrow::matrix_layout>(weights);
  if (rows == nullptr) return {};
  return NarrowMatrix(out, *weights->constant, *rows);
}

NarrowMatrix::NarrowMatrix(StepWriter& out, const Constant& stored,
                           const kernels::narrow::matrix_layout& rows)
    : out_(out), layout_(rows) {
  if (rows.bits == 0) {
    values_ = out.table_of(stored.reshaped({rows.rows, rows.depth}), "weights");
    return;
  }
  // Each part becomes an array of its own type, so the core's byte order does not matter.
  const auto part = [&](std::string_view role, DType type, std::int64_t start,
                        const Integers& shape) {
    Constant own(type, shape);
    std::ranges::copy(stored.bytes().subspan(start, own.bytes().size()),
                      own.writable<std::byte>().begin());
    return out.table_of(own, role);
  };
  values_ = part("weights", rows.bits == 8 ? DType::int8 : DType::uint8, 0,
                 {rows.rows * rows.blocks(), rows.block_bytes()});
  scales_ = part("scales", rows.has(option::half_scales) ? DType::float16 : DType::float32,
                 rows.scales_at(), {rows.term_count()});
  if (rows.has(option::zero_points))
    zeros_ = part("zero_points", DType::int8, rows.zeros_at(), {rows.term_count()});
}

std::string NarrowMatrix::field(const std::string& block, const std::string& place) const {
  if (layout_.bits == 8) return values_.load({block, place});
  const int in_byte = 8 / layout_.bits;
  return fmt::format("etch_bit_field({}, {}, {})",
                     values_.load({block, fmt::format("{} / {}", place, in_byte)}),
                     simplified(fmt::format("{} % {}", place, in_byte)), layout_.bits);
}

std::string NarrowMatrix::scale(const std::string& block) const { return scales_.load({block}); }

std::string NarrowMatrix::zero(const std::string& block) const {
  return layout_.has(option::zero_points) ? zeros_.load({block}) : std::to_string(layout_.raised());
}

void NarrowMatrix::for_each_weight(Accumulators& sums, const std::string& first,
                                   const Use& use) const {
  const int depth = out_.depth();
  const auto row = [&] { return first + " + " + sums.column(); };
  if (layout_.bits == 0) {
    const std::string k = out_.loop(layout_.depth, "k");
    use(k, [&] { return element(row(), k); });
    return out_.close_to(depth);
  }
  const std::string block = out_.loop(layout_.blocks(), "block");
  const auto number = [&] { return fmt::format("({}) * {} + {}", row(), layout_.blocks(), block); };
  Index scales;
  Index zeros;
  sums.for_each_column([&] {
    scales.push_back(out_.let("float", scale(number()), "scale"));
    zeros.push_back(layout_.has(option::zero_points) ? out_.let("int32_t", zero(number()), "zero")
                                                     : zero(number()));
  });
  const std::string place = out_.loop(std::min(layout_.block, layout_.depth));
  const std::string k =
      out_.let_index(fmt::format("{} * {} + {}", block, layout_.block, place), "k");
  if (layout_.blocks() > 1 && layout_.depth % layout_.block != 0)
    out_.line("if ({} == {}) break;", k, layout_.depth);
  use(k, [&] {
    return fmt::format("etch_dequantise({}, {}, {})", field(number(), place), zeros[sums.lane()],
                       scales[sums.lane()]);
  });
  out_.close_to(depth);
}

std::string NarrowMatrix::element(const std::string& row, const std::string& k) const {
  if (layout_.bits == 0) return values_.load({row, k});
  const std::string block = out_.let_index(
      fmt::format("({}) * {} + ({}) / {}", row, layout_.blocks(), k, layout_.block), "block");
  const std::string place = out_.let_index(fmt::format("({}) % {}", k, layout_.block), "place");
  return fmt::format("etch_dequantise({}, {}, {})", field(block, place), zero(block), scale(block));
}

}  // namespace etch::importer::c
