// Computes requantisation parameters with the library's own functions, and lists them as
// attributes.
#include "graph/requantisation.hpp"

#include "etch/kernels/quantised/elementwise.hpp"
#include "etch/kernels/quantised/pooling.hpp"
#include "etch/kernels/quantised/wide_elementwise.hpp"

namespace etch::importer {
namespace {

Attribute stage_term(const quantised::output_stage& stage) {
  const Attributes limits{term("low", stage.limits.low), term("high", stage.limits.high)};
  return {"stage", Attributes{term("zero", stage.zero),
                              {"limits", limits},
                              term("bits", stage.bits),
                              {"to_even", stage.to_even}}};
}

Attributes wide_terms(Fn function, const Node& node) {
  const quantised::wide::operand a{scaling_of(node.inputs[0]), size_of(node.inputs[0]->type)};
  quantised::wide::operand b{scaling_of(node.inputs[1]), size_of(node.inputs[1]->type)};
  const scaling to = scaling_of(node.output());
  if (function == Fn::leaky_relu) {
    const auto terms = rectification_for(a, to);
    return {term("a", terms.a), term("multiplier", terms.multiplier), term(terms.result)};
  }
  if (function == Fn::multiply) {
    const auto terms = multiplication_for(a, b, to);
    return {term("a", terms.a), term("b", terms.b), term("multiplier", terms.multiplier),
            term(terms.result)};
  }
  if (function == Fn::subtract) b.by.scale = -b.by.scale;
  const auto terms = addition_for(a, b, to);
  return {term("a", terms.a), term("b", terms.b), term("left", terms.left),
          term("right", terms.right), term(terms.result)};
}

}  // namespace

Attribute term(std::string_view name, const quantised::centring& by) {
  return {name, Attributes{term("unit", by.unit), term("offset", by.offset)}};
}

Attribute term(const quantised::rounding& result) {
  return {"result", Attributes{term("bits", result.bits), term("zero", result.zero)}};
}

Attributes scaling_terms(scaling by) { return {{"scale", by.scale}, term("zero", by.zero)}; }

Attributes averaging_terms(const Node& pool) {
  const quantised::averaging mean = quantised::averaging_for(
      scaling_of(pool.inputs[0]), scaling_of(pool.output()), pool.as<Pool>()->limits);
  return {term("input_zero", mean.input_zero), term("multiplier", mean.multiplier),
          stage_term(mean.stage)};
}

bool is_wide(const Node& arithmetic) {
  return arithmetic.inputs[0]->type != DType::int8 || arithmetic.inputs[1]->type != DType::int8 ||
         arithmetic.output()->type != DType::int8;
}

Attributes arithmetic_terms(const Node& arithmetic) {
  const QuantisedArithmetic& layer = *arithmetic.as<QuantisedArithmetic>();
  if (is_wide(arithmetic)) return wide_terms(layer.function, arithmetic);
  const scaling left = scaling_of(arithmetic.inputs[0]);
  scaling right = scaling_of(arithmetic.inputs[1]);
  const scaling to = scaling_of(arithmetic.output());
  if (layer.function == Fn::multiply) {
    const auto product = quantised::multiplication_for(left, right, to, layer.limits);
    return {term("left", product.left), term("right", product.right),
            term("multiplier", product.multiplier), stage_term(product.stage)};
  }
  if (layer.function == Fn::subtract) right.scale = -right.scale;
  const auto sum = quantised::addition_for(left, right, to, layer.limits);
  return {term("left", sum.left), term("right", sum.right), term("offset", sum.offset),
          term("multiplier", sum.multiplier), stage_term(sum.stage)};
}

}  // namespace etch::importer
