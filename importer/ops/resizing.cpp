// Lowers Resize and Upsample, as one pass for each axis, with tables of tap positions and weights.
#include <algorithm>
#include <cmath>

#include "etch/core/resize_rules.hpp"
#include "graph/resample.hpp"
#include "ops/resize_scales.hpp"

namespace etch::importer {
namespace {

// In the order of the library's enumerations.
const std::vector<std::string> mappings{
    "half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
    "align_corners", "asymmetric",           "tf_crop_and_resize"};
const std::vector<std::string> samplings{
    "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "linear", "cubic"};

// Larger tables are computed at run time, which keeps them out of flash.
constexpr std::int64_t most_tabulated = 1 << 16;

struct Pass {
  int axis;
  Extent inputs;
  Extent outputs;
  rules::resize_axis rule;
  // The scale as a quotient, if it is known only at run time.
  std::optional<std::pair<Extent, Extent>> ratio = {};
  bool ratio_in_float = false;
  bool shrinks_by_ceil = false;  // whether sampling rounds up where the ratio is below 1

  void set_scale(const Extent& grown, const Extent& original) {
    const std::int64_t factor = grown.bound() / std::max<std::int64_t>(original.bound(), 1);
    if (provably_equal(grown, original * factor)) {
      rule.grown = static_cast<double>(factor);
    } else if (grown.is_constant() && original.is_constant()) {
      rule.grown = static_cast<double>(grown.constant());
      rule.original = static_cast<double>(original.constant());
    } else {
      ratio = {grown, original};
    }
  }
  [[nodiscard]] bool crops() const {
    return rule.mapping == rules::coordinates::tf_crop_and_resize;
  }
  [[nodiscard]] bool changes_nothing() const {
    return !ratio && rule.grown == rule.original && provably_equal(inputs, outputs) &&
           rule.crop_start == 0 && rule.crop_end == 1;
  }

  // Whether each input is simply repeated `rule.grown` times.
  [[nodiscard]] bool repeats() const {
    if (ratio || !rule.is_nearest() || crops() || rule.original != 1 ||
        rule.mapping == rules::coordinates::align_corners || rule.grown > most_tabulated)
      return false;
    const auto factor = static_cast<std::int64_t>(rule.grown);
    if (static_cast<double>(factor) != rule.grown || !provably_equal(outputs, inputs * factor))
      return false;
    // These mappings shift by one input for every `factor` outputs, so one period decides.
    return std::ranges::all_of(sequence(0, factor), [&](std::int64_t output) {
      return rule.first_tap(rule.source(output, 2, 2 * factor)) == 0;
    });
  }
};

// Positions, weights, and whether each output lies outside the input.
Values tap_tables(Builder& b, const Pass& pass, DType weight_type) {
  const rules::resize_axis& rule = pass.rule;
  if (pass.ratio && rule.antialias)
    refuse("antialias needs a fixed scale, but {} becomes {}", pass.inputs, pass.outputs);
  const std::int64_t taps = rule.taps();
  const std::vector<TensorType> types{{DType::int32, {pass.outputs, taps}},
                                      {weight_type, {pass.outputs, taps}},
                                      {DType::boolean, {pass.outputs}}};
  if (!pass.ratio && pass.inputs.is_constant() && pass.outputs.is_constant() &&
      types[0].count().constant() <= most_tabulated) {
    Constant positions(DType::int32, types[0].static_shape());
    Constant weights(DType::float64, types[1].static_shape());
    Constant outside(DType::boolean, types[2].static_shape());
    rules::tabulate_taps(rule, pass.inputs.constant(), pass.outputs.constant(),
                         positions.writable<std::int32_t>().data(),
                         weights.writable<double>().data(), outside.writable<bool>().data());
    return {b.constant(std::move(positions)), b.cast(b.constant(std::move(weights)), weight_type),
            b.constant(std::move(outside))};
  }
  Attributes fields{
      {"filter", Enumerator{"sampling", samplings[static_cast<int>(rule.filter)]}},
      {"mapping", Enumerator{"coordinates", mappings[static_cast<int>(rule.mapping)]}},
      {"grown", rule.grown},
      {"original", rule.original},
      {"antialias", rule.antialias},
      {"exclude_outside", rule.exclude_outside},
      {"cubic_coefficient", rule.cubic_coefficient},
      {"crop_start", rule.crop_start},
      {"crop_end", rule.crop_end}};
  if (pass.ratio_in_float) {
    fields[2].value = RealSize{pass.ratio->first, pass.ratio->second};
    fields[3].value = 1.0;
  } else if (pass.ratio) {
    fields[2].value = RealSize{pass.ratio->first};
    fields[3].value = RealSize{pass.ratio->second};
  }
  const Call fill("resize_taps", {}, {{"inputs", pass.inputs}, {"rule", fields}});
  return b.call(fill, {}, types);
}

Value* ceil_where_shrinking(Builder& b, Pass pass, Value* positions, DType weight_type) {
  const Extent shrinks = is_less(pass.ratio->first, pass.ratio->second);
  if (shrinks == 0) return positions;
  pass.rule.filter = rules::sampling::ceil;
  Value* rounded_up = tap_tables(b, pass, weight_type).front();
  return b.where(b.cast(b.sizes({shrinks}, {}), DType::boolean), rounded_up, positions);
}

// Shapes a table to broadcast along `axis` of a tensor of `rank` axes.
Value* along_axis(Builder& b, Value* table, int axis, int rank) {
  return b.unsqueeze(table, sequence(table->rank(), table->rank() + rank - axis - 1));
}

// The distance from each position to the next, if that is known and always the same; otherwise 0.
std::int64_t even_spacing(const Value* positions) {
  if (!positions->constant || positions->constant->count() < 2) return 0;
  const Integers list = positions->constant->integers();
  const std::int64_t step = list[1] - list[0];
  const auto differs = [&](std::int64_t one, std::int64_t next) { return next - one != step; };
  return std::ranges::adjacent_find(list, differs) == list.end() ? step : 0;
}

Value* resample(Builder& b, Value* x, int axis, Value* positions, Value* weights) {
  const bool copies = positions->shape[1] == 1;
  if (x->constant && positions->constant) {
    Value* taps = b.gather(x, positions, axis);
    if (!copies)
      taps = b.reduce(Reduction::sum, b.multiply(taps, along_axis(b, weights, axis, x->rank())),
                      {axis + 1});
    return b.squeeze(taps, {axis + 1});
  }
  if (const std::int64_t step = copies ? even_spacing(positions) : 0; step > 0)
    return b.slice(x, axis, positions->constant->integers().front(), positions->shape[0], step);
  TensorType result = *x;
  result.shape[axis] = positions->shape[0];
  const Values inputs = copies ? Values{x, positions} : Values{x, positions, weights};
  return b.add_node(Resample(axis, copies), inputs, result);
}

// Nearest sampling by whole factors is a broadcast.
Value* repeated(Builder& b, Value* x, const std::vector<Pass>& passes) {
  Shape stretched = x->shape;
  Shape merged = x->shape;
  Integers added;
  for (const Pass& pass : passes) {
    added.push_back(pass.axis + 1 + std::ssize(added));
    stretched.insert(stretched.begin() + added.back(), static_cast<std::int64_t>(pass.rule.grown));
    merged[pass.axis] = pass.outputs;
  }
  return b.reshape(b.expand(b.unsqueeze(x, added), stretched), merged);
}

Value* apply_passes(Builder& b, Value* x, std::vector<Pass> passes, float extrapolation) {
  std::erase_if(passes, std::mem_fn(&Pass::changes_nothing));
  if (passes.empty()) return x;
  std::ranges::sort(passes, {}, &Pass::axis);
  if (x->rank() + std::ssize(passes) <= max_rank && std::ranges::all_of(passes, &Pass::repeats))
    return repeated(b, x, passes);

  // The pass along the innermost axis is the slowest, so run it when the tensor is smallest.
  std::ranges::sort(passes, {}, [](const Pass& pass) {
    return pass.outputs.bound() < pass.inputs.bound() ? pass.axis - 2 * max_rank : -pass.axis;
  });
  const DType type = x->type;
  const bool blends = !passes.front().rule.is_nearest();
  if (blends && type == DType::boolean) refuse("bool can only be resized with mode = nearest");
  const bool wide = blends && size_of(type) >= 4 && type != DType::float32;
  const DType real = wide ? DType::float64 : DType::float32;
  if (blends) x = b.cast(x, real);
  Value* outside = nullptr;
  for (const Pass& pass : passes) {
    b.require_at_most(min_of(pass.outputs, 1), pass.inputs,
                      fmt::format("axis {} is empty, and cannot be resized", pass.axis));
    Values tables = tap_tables(b, pass, real);
    if (pass.shrinks_by_ceil) tables[0] = ceil_where_shrinking(b, pass, tables[0], real);
    x = resample(b, x, pass.axis, tables[0], tables[1]);
    if (!pass.crops()) continue;
    Value* own = along_axis(b, tables[2], pass.axis, x->rank());
    outside = outside == nullptr ? own : b.map(Fn::logical_or, {outside, own});
  }
  if (outside != nullptr) x = b.where(outside, extrapolation, x);
  return b.cast(blends && is_integral(type) ? b.map(Fn::round, {x}) : x, type);
}

void apply_scales(OnnxNode& node, std::vector<Pass>& passes, const std::vector<Scale>& scales) {
  if (scales.size() != passes.size())
    refuse("there are {} scales for {} axes", scales.size(), passes.size());
  for (std::size_t index = 0; index < passes.size(); ++index) {
    Pass& pass = passes[index];
    if (pass.rule.crop_end - pass.rule.crop_start != 1) {
      refuse(
          "with scales and a roi, ONNX's text and its shape inference give different sizes: "
          "the model has to give sizes");
    }
    const Scale& scale = scales[index];
    pass.outputs = scaled_length(node, pass.inputs, scale);
    // Opset 10 does not say how to round. Its exporters relied on rounding up when shrinking.
    const bool shrinks_by_ceil = node.opset() < 11 && pass.rule.is_nearest();
    if (scale.quotient) {
      pass.ratio = scale.quotient;
      pass.ratio_in_float = true;
      pass.shrinks_by_ceil = shrinks_by_ceil;
    } else {
      pass.rule.grown = scale.fixed;
      if (shrinks_by_ceil && scale.fixed < 1) pass.rule.filter = rules::sampling::ceil;
    }
  }
}

void apply_sizes(OnnxNode& node, std::vector<Pass>& passes, const std::string& policy) {
  const Shape sizes = node.sizes_input(3);
  if (sizes.size() != passes.size())
    refuse("there are {} sizes for {} axes", sizes.size(), passes.size());
  std::size_t leader = 0;
  for (std::size_t index = 0; index < passes.size(); ++index) {
    node.builder.require_at_most(0, sizes[index],
                                 fmt::format("the sizes {} must not be negative", sizes));
    if (policy == "stretch") continue;
    const std::int64_t excess =
        (sizes[index] * passes[leader].inputs - sizes[leader] * passes[index].inputs).constant();
    if (policy == "not_larger" ? excess < 0 : excess > 0) leader = index;
  }
  for (std::size_t index = 0; index < passes.size(); ++index) {
    Pass& pass = passes[index];
    if (policy == "stretch") leader = index;
    const Extent& original = passes[leader].inputs;
    pass.set_scale(sizes[leader], original);
    pass.outputs = leader == index
                       ? sizes[index]
                       : floor_div(pass.inputs * sizes[leader] * 2 + original, original * 2);
  }
}

std::vector<Pass> passes_over(const Value* x, const Integers& axes,
                              const rules::resize_axis& rule) {
  checked_axes(axes, x->rank());
  std::vector<Pass> passes;
  for (const std::int64_t each : axes) {
    const int axis = checked_axis(each, x->rank());
    passes.push_back({axis, x->shape[axis], 0, rule});
  }
  return passes;
}

void upsample(OnnxNode& node) {
  Value* x = node.input(0);
  const bool nearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  auto passes = passes_over(
      x, sequence(0, x->rank()),
      {nearest ? rules::sampling::floor : rules::sampling::linear, rules::coordinates::asymmetric});
  std::vector<Scale> listed;
  for (const float scale : node.reals("scales", std::vector<float>{})) listed.push_back({scale});
  apply_scales(node, passes, node.has("scales") ? listed : read_scales(node, 1));
  node.set_output(apply_passes(node.builder, x, passes, 0));
}

rules::resize_axis read_rule(OnnxNode& node) {
  const auto position = [](const auto& names, const std::string& name) {
    return std::ranges::find(names, name) - names.begin();
  };
  const std::string mode = node.choice("mode", {"nearest", "linear", "cubic"});
  const std::string rounding =
      node.choice("nearest_mode", {samplings.begin(), samplings.begin() + 4});
  rules::resize_axis rule;
  rule.filter =
      static_cast<rules::sampling>(position(samplings, mode == "nearest" ? rounding : mode));
  rule.mapping = static_cast<rules::coordinates>(
      position(mappings, node.choice("coordinate_transformation_mode", mappings)));
  rule.antialias = node.flag("antialias") && !rule.is_nearest();
  rule.exclude_outside = node.flag("exclude_outside");
  rule.cubic_coefficient = node.real("cubic_coeff_a");
  if (!std::isfinite(rule.cubic_coefficient)) refuse("cubic_coeff_a is not finite");
  return rule;
}

void resize(OnnxNode& node) {
  if (node.opset() < 11) return upsample(node);
  Value* x = node.input(0);
  const auto given = [&](int index) {
    return node.optional_input(index) != nullptr && node.input(index)->count() != 0;
  };
  auto passes = passes_over(x, node.integers("axes", sequence(0, x->rank())), read_rule(node));
  if (given(1) && !passes.empty() && passes.front().crops()) {
    const std::vector<double> roi = node.constant_input(1).doubles();
    if (roi.size() != 2 * passes.size() ||
        !std::ranges::all_of(roi, [](double edge) { return std::isfinite(edge); }))
      refuse("roi is {}, but needs a finite start and end for {} axes", roi, passes.size());
    for (std::size_t index = 0; index < passes.size(); ++index) {
      passes[index].rule.crop_start = roi[index];
      passes[index].rule.crop_end = roi[index + passes.size()];
    }
  }
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (given(2) == given(3)) refuse("exactly one of scales and sizes has to be given");
  if (given(2)) {
    apply_scales(node, passes, read_scales(node, 2));
  } else {
    apply_sizes(node, passes, policy);
  }
  node.set_output(apply_passes(node.builder, x, passes, node.real("extrapolation_value")));
}

const Family family("Resizing",
                    {
                        {"Resize", resize,
                         "roi is constant; scales are too, or are quotients of sizes"},
                        {"Upsample", upsample, "scales are constant, or quotients of sizes"},
                    });

}  // namespace
}  // namespace etch::importer
