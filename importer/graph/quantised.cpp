#include "graph/quantised.hpp"

#include "base/error.hpp"
#include "graph/layers.hpp"

namespace etch::importer {

namespace {

namespace int8 = kernels::int8;

std::string spelt(scaling by) { return fmt::format("{{{}, {}}}", literal(by.scale), by.zero); }

std::string spelt(const quantised::output_stage& stage) {
  return fmt::format("{{{}, {{{}, {}}}, {}, {}}}", stage.zero, stage.limits.low, stage.limits.high,
                     stage.bits, stage.careful);
}

std::string spelt(const int8::filter_bank& bank, const Integers& extents) {
  constexpr std::string_view packings[] = {"portable",        "desktop", "arm_dsp",
                                           "arm_dsp_one_row", "helium",  "hvx"};
  constexpr std::string_view forms[] = {"plain", "general", "sums"};
  return fmt::format(
      "etch::quantised::filters<etch::quantised::packing::{}, etch::quantised::form::{}, {}, {}>",
      packings[static_cast<int>(bank.order)], forms[static_cast<int>(bank.kind)], bank.groups,
      fmt::join(extents, ", "));
}

}  // namespace

std::string Quantise::code(const Node& /*node*/, const Spelling& spelling) const {
  return library_call("quantised::quantise", {}, {spelling.inputs[0], spelt(to)});
}

std::string Dequantise::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> arguments{spelling.inputs[0]};
  for (const scaling each : from) arguments.push_back(spelt(each));
  if (from.size() > 1) arguments.push_back(std::to_string(axis));
  return library_call("quantised::dequantise", {}, arguments);
}

std::string FlipSign::code(const Node& node, const Spelling& spelling) const {
  const bool to_signed = node.output()->type == DType::int8;
  return library_call(to_signed ? "quantised::to_signed" : "quantised::to_unsigned", {},
                      spelling.inputs);
}

int8::filter_bank IntegerLayer::bank(quantised::packing order, bool plain) const {
  using quantised::form;
  const form kind = gives_sums ? form::sums : plain ? form::plain : form::general;
  return int8::bank_of(order, kind, groups, to_dims(weights.shape()));
}

IntegerLayer::Packed IntegerLayer::pack(const int8::filter_bank& into) const {
  Packed packed{{}, {DType::int8, {into.value_count()}}, {DType::int32, {into.term_count()}}};
  packed.outcome = int8::pack(
      into, weights.elements<std::int8_t>().data(),
      [this](index_t filter) { return terms[filter]; }, input_zero, stage,
      packed.values.writable<std::int8_t>().data(), packed.terms.writable<std::int32_t>().data());
  return packed;
}

std::string IntegerConv::name() const {
  return layer.window.rank == 0 ? "int8 dense" : bank.depthwise() ? "int8 depthwise" : "int8 conv";
}

std::string IntegerConv::code(const Node& /*node*/, const Spelling& spelling) const {
  const std::string filters =
      fmt::format("{}{{{}.data(), {}.data()}}", spelt(bank, layer.weights.shape()),
                  spelling.inputs.at(1), spelling.inputs.at(2));
  return library_call(layer.window.rank == 0 ? "quantised::dense" : "quantised::conv",
                      window_options(layer.window), {spelling.inputs[0], filters});
}

std::int64_t IntegerConv::multiply_accumulates(const Node& node) const {
  return node.output()->count().bound() * bank.depth();
}

std::optional<dims> IntegerConv::output_order(const Node& node, int /*index*/) const {
  return channels_last_order::of(node.output()->rank());
}

int8::convolution_plan IntegerConv::plan(const Node& node, const dims& strides) const {
  const dims output = node.output()->declared();
  return {int8::sweep_of(node.inputs[0]->declared(), strides, output, output, layer.window), bank};
}

std::int64_t IntegerConv::scratch_bytes(const Node& node, std::span<const layout> inputs,
                                        const Settings& /*settings*/) const {
  return plan(node, inputs[0].strides).scratch();
}

bool IntegerConv::may_outrun_input(const Node& node) const {
  return plan(node, node.inputs[0]->declared()).works_in_place();
}

std::string IntegerPool::name() const { return mean ? "int8 average_pool" : "int8 max_pool"; }

std::string IntegerPool::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> options = pool_options(window, counts_padding);
  if (!mean) return library_call("quantised::max_pool", options, spelling.inputs);
  const std::string terms =
      fmt::format("{{{}, {}, {}}}", mean->input_zero, mean->multiplier, spelt(mean->stage));
  return library_call("quantised::average_pool", options, {spelling.inputs[0], terms});
}

std::optional<dims> IntegerPool::output_order(const Node& node, int /*index*/) const {
  return channels_last_order::of(node.output()->rank());
}

IntegerRows::IntegerRows(const quantised::addition& sum)
    : IntegerRows("add", fmt::format("{{{}, {}, {}, {}, {}}}", sum.left, sum.right, sum.offset,
                                     sum.multiplier, spelt(sum.stage))) {}

IntegerRows::IntegerRows(const quantised::multiplication& product)
    : IntegerRows("multiply", fmt::format("{{{}, {}, {}, {}}}", product.left, product.right,
                                          product.multiplier, spelt(product.stage))) {}

std::string IntegerRows::name() const { return "int8 " + function.substr(0, function.find('<')); }

std::string IntegerRows::code(const Node& /*node*/, const Spelling& spelling) const {
  std::vector<std::string> arguments = spelling.inputs;
  if (terms.empty()) {
    arguments.back() += ".data()";
  } else {
    arguments.push_back(terms);
  }
  return library_call("quantised::" + function, {}, arguments);
}

}  // namespace etch::importer
