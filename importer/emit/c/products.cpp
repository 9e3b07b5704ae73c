// Convolutions and matrix products in C.
#include "emit/c/narrow.hpp"
#include "emit/c/rescaling.hpp"
#include "etch/kernels/quantised/int16_packing.hpp"
#include "graph/packing.hpp"

namespace etch::importer::c {
namespace {

// What differs between convolutions, once their constants are out of the library's packing.
struct Filters {
  Array weights;
  std::string sum_type;
  std::int64_t padding = 0;
  bool is_paired = false;                    // as `in_pairs` stores them
  std::optional<Array> weight_offsets = {};  // for each filter
  std::function<std::string(const std::string& sum, const std::string& filter)> result =
      [](const std::string& sum, const std::string& /*filter*/) { return sum; };
};

Array with_filters_last(StepWriter& out, const Constant& weights) {
  const auto rank = static_cast<int>(weights.shape().size());
  dims order;
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  for (const int axis : {1, 0}) order.push_back(axis);
  return out.table_of(weights, order);
}

template <class Bank>
Constant unpacked(const Node& node, const Bank& bank, DType type) {
  const auto packed = node.inputs[1]->constant->elements<std::int8_t>();
  Integers weights(bank.filters * bank.depth());
  for (std::int64_t at = 0; std::int64_t& weight : weights) {
    const std::int64_t own = at % bank.depth();
    weight = bank.load(packed.data(), at++ / bank.depth(),
                       own % bank.taps * bank.channels + own / bank.taps);
  }
  return Constant::from(type, Conv::filter_shape(node), weights);
}

// Two neighbouring filters share a byte, the even one in its low half. Each is stored 8 higher.
Constant in_pairs(const Constant& weights) {
  Integers shape = weights.shape();
  const std::int64_t depth = weights.count() / shape.front();
  shape.front() = ceil_div(shape.front(), 2);
  Integers pairs(shape.front() * depth);
  for (std::int64_t at = 0; const std::int8_t weight : weights.elements<std::int8_t>()) {
    const std::int64_t filter = at / depth;
    pairs[filter / 2 * depth + at++ % depth] += (weight + 8) << (filter % 2 * 4);
  }
  return Constant::from(DType::uint8, shape, pairs);
}

Array list_of(StepWriter& out, DType type, const Integers& values) {
  return out.table_of(Constant::from(type, {std::ssize(values)}, values));
}

Filters for_int8(StepWriter& out, const Node& node, const kernels::int8::filter_bank& bank) {
  namespace header = kernels::int8::header;
  const auto terms = node.inputs[2]->constant->elements<std::int32_t>();
  const auto list = [&](DType type, std::int64_t which) {
    const auto own = terms.subspan(header::size + which * bank.parameter_stride(), bank.filters);
    return list_of(out, type, {own.begin(), own.end()});
  };
  const Constant weights = unpacked(node, bank, DType::int8);
  const bool is_paired = bank.stored == quantised::encoding::nibbles;
  Filters filters{with_filters_last(out, is_paired ? in_pairs(weights) : weights), "int32_t",
                  terms[header::input_zero], is_paired};
  if (terms[header::asymmetric] != 0) filters.weight_offsets = list(DType::int16, 2);
  const quantised::output_stage stage{terms[header::output_zero],
                                      {terms[header::low], terms[header::high]},
                                      terms[header::bits],
                                      terms[header::to_even] != 0};
  const Array biases = list(DType::int32, 0);
  std::optional<Array> multipliers;
  if (node.output()->type == DType::int8) multipliers = list(DType::int32, 1);
  filters.result = [=](const std::string& sum, const std::string& filter) {
    const std::string whole = sum + " + " + biases.load({filter});
    return multipliers ? requantised(whole, multipliers->load({filter}), stage) : whole;
  };
  return filters;
}

Filters for_int16(StepWriter& out, const Node& node, const Packing::ForInt16& packing) {
  namespace header = kernels::int16::header;
  namespace record = kernels::int16::record;
  const auto bank = kernels::int16::bank_of(packing.groups, to_dims(Conv::filter_shape(node)),
                                            packing.weight_bytes);
  const auto terms = node.inputs[2]->constant->elements<std::int32_t>();
  const bool to_even = terms[header::to_even] != 0;
  Integers offsets;
  Integers multipliers;
  Integers bits;
  for (std::int64_t filter = 0; filter < bank.filters; ++filter) {
    const auto own = terms.subspan(header::size + filter * record::size);
    offsets.push_back(std::int64_t{own[record::offset_high]} << 32 |
                      static_cast<std::uint32_t>(own[record::offset_low]));
    multipliers.push_back(own[record::multiplier]);
    bits.push_back(own[record::bits] + (to_even ? 0 : 32));
  }
  const bool is_wide = bank.weight_bytes == 2;
  Filters filters{
      with_filters_last(out, unpacked(node, bank, is_wide ? DType::int16 : DType::int8)),
      is_wide || bank.depth() > kernels::int16::safe_depth ? "int64_t" : "int32_t",
      terms[header::input_zero]};
  filters.result = [=, offset = list_of(out, DType::int64, offsets),
                    multiplier = list_of(out, DType::int32, multipliers),
                    shift = list_of(out, DType::int8, bits)](const std::string& sum,
                                                             const std::string& filter) {
    return fmt::format("(int16_t)etch_clamp({}((int64_t){} * {} + {}, {}) + {}, {}, {})",
                       to_even ? "etch_to_even" : "etch_shift", sum, multiplier.load({filter}),
                       offset.load({filter}), shift.load({filter}),
                       to_even ? terms[header::output_zero] : 0, terms[header::low],
                       terms[header::high]);
  };
  return filters;
}

Filters filters_of(StepWriter& out, const Node& node) {
  const Value* weights = node.inputs[1];
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(weights))
    return for_int8(out, node, *bank);
  if (const auto* wide = packed_as<Packing::ForInt16>(weights)) return for_int16(out, node, *wide);
  if (weights->packing != nullptr || !is_floating(weights->type)) StepWriter::cannot_print(node);
  return {weights->constant ? with_filters_last(out, *weights->constant) : out.array_of(weights),
          value_type(weights->type)};
}

void write_conv(StepWriter& out, const Node& node, const Conv& conv) {
  const Integers shape = Conv::filter_shape(node);
  const auto narrow = NarrowMatrix::of(out, node.inputs[1]);
  const Filters filters = narrow ? Filters{{}, "float"} : filters_of(out, node);
  const Array image = out.array_of(node.inputs[0]);
  const bool is_depthwise = conv.is_depthwise(node);
  const std::int64_t in_group = shape[0] / conv.groups;

  Index at = out.outer_loops(node, only(1));
  const Sums sums(out, shape[0], is_depthwise ? shape[0] : in_group, filters.sum_type);
  const auto accumulate = [&](const Taps& taps, const std::string& channel,
                              const std::string& weight) {
    const auto input = [&](const std::string& own) {
      const std::string value = image.load(taps.in_image(at[0], own));
      return out.let(filters.sum_type,
                     taps.inside.empty()
                         ? value
                         : fmt::format("{} ? {} : {}", taps.inside, value, filters.padding));
    };
    const std::string group =
        conv.groups == 1 ? "0" : fmt::format("{} / {} * {}", sums.first(), in_group, shape[1]);
    const std::string shared = is_depthwise ? "" : input(plus(group, channel));
    sums.each([&] {
      out.line("{} += {} * {};", sums.sum(), is_depthwise ? input(sums.column()) : shared, weight);
    });
  };
  if (narrow) {
    narrow->along(sums, "0", [&](const std::string& k, const std::string& weight) {
      const Taps taps(out, node, conv, at, fmt::format("{} / {}", k, shape[1]));
      const bool has_one_tap = narrow->layout().depth == shape[1];
      accumulate(taps, has_one_tap ? k : fmt::format("{} % {}", k, shape[1]), weight);
    });
  } else {
    const int depth = out.depth();
    const Taps taps(out, node, conv, at);
    const std::string channel = out.loop(shape[1]);
    const std::string stored_column =
        filters.is_paired ? fmt::format("(({}) / 2)", sums.column()) : sums.column();
    std::string weight = filters.weights.load(taps.in_filters(stored_column, channel));
    if (filters.is_paired)
      weight = fmt::format("((({} >> (({}) % 2 * 4)) & 15) - 8)", weight, sums.column());
    if (filters.weight_offsets)
      weight = fmt::format("({} + {})", weight, filters.weight_offsets->load({sums.column()}));
    accumulate(taps, channel, weight);
    out.close_to(depth);
  }
  at[1] = sums.column();
  sums.each([&] {
    out.give(node, at, out.let(value_type(node.output()->type), filters.result(sums.sum(), at[1])));
  });
}

void write_matmul(StepWriter& out, const Node& node) {
  const Value& result = *node.output();
  if (node.inputs[1]->packing != nullptr) StepWriter::cannot_print(node);
  const std::string type = value_type(result.type);
  const DType sum_type = is_half_precision(result.type) ? DType::float32 : result.type;
  multiply_matrices(
      out, node, type,
      [&](const std::string& sum, const std::string& left, const std::string& right) {
        const std::string term =
            out.let(type, applied(Fn::multiply, sum_type, {left, right}).value());
        return applied(Fn::add, sum_type, {sum, term}).value();
      },
      std::identity{});
}

}  // namespace

void multiply_matrices(StepWriter& out, const Node& node, const std::string& type,
                       const Accumulate& accumulate,
                       const std::function<std::string(const std::string&)>& result) {
  const Value& product = *node.output();
  const Array left = out.array_of(node.inputs[0]);
  const Array right = out.array_of(node.inputs[1]);
  const Extent& columns = product.shape.back();
  if (!columns.is_constant()) StepWriter::cannot_print(node);
  Index at = out.outer_loops(node, only(product.rank() - 1));
  const Sums sums(out, columns.constant(), columns.constant(), type);
  const int depth = out.depth();
  Index index = at;
  index.back() = out.loop(left.shape.back());
  const std::string factor = out.let(type, left.load(index));
  index[index.size() - 2] = index.back();
  index.back() = at.back() = sums.column();
  sums.each([&] {
    const std::string next = accumulate(sums.sum(), factor, out.let(type, right.load(index)));
    out.line("{} = {};", sums.sum(), next);
  });
  out.close_to(depth);
  sums.each([&] { out.give(node, at, result(sums.sum())); });
}

bool write_product(StepWriter& out) {
  const Node& node = out.step.leader();
  if (const auto* conv = node.as<Conv>()) {
    write_conv(out, node, *conv);
  } else if (node.as<MatMul>() != nullptr) {
    write_matmul(out, node);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
