// Takes a convolution's filters and requantisation parameters out of the library's packing.
#include "emit/c/filters.hpp"

#include "emit/c/rescaling.hpp"
#include "etch/kernels/quantised/int16_packing.hpp"
#include "graph/packing.hpp"

namespace etch::importer::c {
namespace {

Array with_filters_last(StepWriter& out, const Constant& weights) {
  const auto rank = static_cast<int>(weights.shape().size());
  dims order;
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  for (const int axis : {1, 0}) order.push_back(axis);
  return out.table_of(weights, "weights", order);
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

// Two neighbouring filters share a byte, the even one in its low half. Each 4-bit weight is stored
// plus 8, so that it is unsigned.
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

Array list_of(StepWriter& out, std::string_view role, DType type, const Integers& values) {
  return out.table_of(Constant::from(type, {std::ssize(values)}, values), role);
}

std::string padding_of(StepWriter& out, const Node& node, std::int32_t zero) {
  return zero == 0 && !out.model.has_weights_file() ? "" : out.parameter(node, "input_zero", zero);
}

Filters for_int8(StepWriter& out, const Node& node, const kernels::int8::filter_bank& bank) {
  namespace header = kernels::int8::header;
  const auto parameters = node.inputs[2]->constant->elements<std::int32_t>();
  const auto list = [&](std::string_view role, DType type, std::int64_t which) {
    const auto own =
        parameters.subspan(header::size + which * bank.parameter_stride(), bank.filters);
    return list_of(out, role, type, {own.begin(), own.end()});
  };
  const Constant weights = unpacked(node, bank, DType::int8);
  const bool is_paired = bank.stored == quantised::encoding::nibbles;
  Filters filters{"int32_t", with_filters_last(out, is_paired ? in_pairs(weights) : weights),
                  padding_of(out, node, parameters[header::input_zero]), is_paired};
  if (parameters[header::asymmetric] != 0)
    filters.offsets = list("weight_offsets", DType::int16, 2);
  const Array biases = list("biases", DType::int32, 0);
  filters.result = [=](const std::string& sum, const std::string& filter) {
    return sum + " + " + biases.load({filter});
  };
  if (node.output()->type != DType::int8) return filters;
  const OutputStage stage{out.parameter(node, "output_zero", parameters[header::output_zero]),
                          out.parameter(node, "output_low", parameters[header::low]),
                          out.parameter(node, "output_high", parameters[header::high]),
                          out.parameter(node, "output_bits", parameters[header::bits]),
                          fmt::to_string(parameters[header::to_even] != 0)};
  filters.result = [stage, biased = filters.result,
                    multipliers = list("multipliers", DType::int32, 1)](const std::string& sum,
                                                                        const std::string& filter) {
    return requantised(biased(sum, filter), multipliers.load({filter}), stage);
  };
  return filters;
}

Filters for_int16(StepWriter& out, const Node& node, const Packing::ForInt16& packing) {
  namespace header = kernels::int16::header;
  namespace array = kernels::int16::array;
  const auto bank = kernels::int16::bank_of(packing.groups, to_dims(Conv::filter_shape(node)),
                                            packing.weight_bytes);
  const auto parameters = node.inputs[2]->constant->elements<std::int32_t>();
  const bool to_even = parameters[header::to_even] != 0;
  Integers offsets;
  Integers multipliers;
  Integers bits;
  for (std::int64_t filter = 0; filter < bank.filters; ++filter) {
    const auto own = [&](int which) {
      return parameters[header::size + which * bank.filters + filter];
    };
    offsets.push_back(std::int64_t{own(array::offset_high)} << 32 |
                      static_cast<std::uint32_t>(own(array::offset_low)));
    multipliers.push_back(own(array::multiplier));
    bits.push_back(own(array::bits) + (to_even ? 0 : 32));
  }
  const bool is_wide = bank.weight_bytes == 2;
  Filters filters{
      is_wide || bank.depth() > kernels::int16::safe_depth ? "int64_t" : "int32_t",
      with_filters_last(out, unpacked(node, bank, is_wide ? DType::int16 : DType::int8)),
      padding_of(out, node, parameters[header::input_zero])};
  const Array offset = list_of(out, "offsets", DType::int64, offsets);
  const Array multiplier = list_of(out, "multipliers", DType::int32, multipliers);
  const Array shift = list_of(out, "shifts", DType::int8, bits);
  const std::string zero =
      to_even ? " + " + out.parameter(node, "output_zero", parameters[header::output_zero]) : "";
  const std::string low = out.parameter(node, "output_low", parameters[header::low]);
  const std::string high = out.parameter(node, "output_high", parameters[header::high]);
  filters.result = [=](const std::string& sum, const std::string& filter) {
    return fmt::format("(int16_t)etch_clamp({}((int64_t){} * {} + {}, {}){}, {}, {})",
                       to_even ? "etch_shift_to_even" : "etch_shift_right", sum,
                       multiplier.load({filter}), offset.load({filter}), shift.load({filter}), zero,
                       low, high);
  };
  return filters;
}

}  // namespace

Filters filters_of(StepWriter& out, const Node& node) {
  const Value* weights = node.inputs[1];
  if (const auto* bank = packed_as<kernels::int8::filter_bank>(weights))
    return for_int8(out, node, *bank);
  if (const auto* wide = packed_as<Packing::ForInt16>(weights)) return for_int16(out, node, *wide);
  if (weights->packing != nullptr || !is_floating(weights->type)) StepWriter::cannot_print(node);
  return {value_type(weights->type),
          weights->constant ? with_filters_last(out, *weights->constant) : out.array_of(weights)};
}

}  // namespace etch::importer::c
