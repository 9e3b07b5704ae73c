// Resize in C, one axis at a time. Each output is a weighted sum of a few inputs, its taps, which a
// table lists. The importer fills that table unless the lengths are known only at run time.
#include "emit/c/step_writer.hpp"
#include "graph/resample.hpp"

namespace etch::importer::c {
namespace {

void write_resample(StepWriter& out, const Node& node, int axis) {
  const Array image = out.array_of(node.inputs[0]);
  const Array positions = out.array_of(node.inputs[1]);
  const Index at = out.every_element(node.output());
  const auto tap_at = [&](const std::string& tap) {
    Index from = at;
    from[axis] = positions.load({at[axis], tap});
    return image.load(from);
  };
  if (node.inputs.size() == 2) return out.finish_with(node, at, tap_at("0"));
  if (!is_floating(image.type)) StepWriter::cannot_print(node);
  out.line("{} sum = 0.0f;", value_type(image.type));
  const int depth = out.depth();
  const std::string tap = out.loop(positions.shape[1]);
  out.line("sum += {} * {};", tap_at(tap), out.array_of(node.inputs[2]).load({at[axis], tap}));
  out.close_to(depth);
  out.finish_with(node, at, "sum");
}

// A field of the library's `rules::resize_axis`, as a double.
std::string real_field(const StepWriter& out, const Attributes& rule, std::string_view name) {
  const auto& value = std::ranges::find(rule, name, &Attribute::name)->value;
  const auto* real = std::get_if<RealSize>(&value);
  if (real == nullptr) return real_literal(std::get<double>(value), DType::float64);
  if (!real->divisor) return fmt::format("(double)({})", out.size(real->size));
  return fmt::format("(double)((float)({}) / (float)({}))", out.size(real->size),
                     out.size(*real->divisor));
}

// The position in the input of the output `at`, for each coordinate_transformation_mode. {0} is the
// rest of the arguments of `etch_unscaled`.
std::string_view source_position(const std::string& mapping) {
  static const std::map<std::string, std::string_view> forms{
      {"half_pixel", "etch_unscaled(at + 0.5, {0}) - 0.5"},
      {"half_pixel_symmetric", "etch_unscaled(at - last_output / 2.0, {0}) + last_input / 2.0"},
      {"pytorch_half_pixel", "last_output > 0.0 ? etch_unscaled(at + 0.5, {0}) - 0.5 : 0.0"},
      {"tf_half_pixel_for_nn", "etch_unscaled(at + 0.5, {0})"},
      {"align_corners", "last_output > 0.0 ? at * last_input / last_output : 0.0"},
      {"asymmetric", "etch_unscaled(at, {0})"},
      {"tf_crop_and_resize", "(crop_start * (1.0 - share) + crop_end * share) * last_input"}};
  return forms.at(mapping);
}

// The C form of `rules::tabulate_taps`. Declarations that a mode does not use are dropped later.
void write_tap_tables(StepWriter& out, const Node& node, const Call& call) {
  const auto& rule = attribute<Attributes>(call.parameters, "rule");
  const std::string filter(attribute<Enumerator>(rule, "filter").name);
  const bool is_nearest = filter != "linear" && filter != "cubic";
  const Array positions = out.array_of(node.outputs[0]);
  const Array weights = out.array_of(node.outputs[1]);
  const std::int64_t taps = positions.shape[1].constant();
  const std::string last =
      out.let("ptrdiff_t", out.size(attribute<Extent>(call.parameters, "inputs") - 1), "last");
  out.line("const double last_input = (double){};", last);
  out.line("const double last_output = (double)({});", out.size(positions.shape[0] - 1));
  for (const char* name : {"grown", "original", "crop_start", "crop_end", "cubic_coefficient"})
    out.line("const double {} = {};", name, real_field(out, rule, name));
  out.line("const double stretch = {};", attribute<bool>(rule, "antialias")
                                             ? "grown < original ? original / grown : 1.0"
                                             : "1.0");

  const std::string output = out.loop(positions.shape[0]);
  out.line("const double at = (double){};", output);
  out.line("const double share = last_output > 0.0 ? at / last_output : 0.5;");
  out.line(
      "const double position = {};",
      fmt::format(
          fmt::runtime(source_position(std::string(attribute<Enumerator>(rule, "mapping").name))),
          fmt::format("grown, original, {}", is_nearest)));
  out.line("{} = !(position >= 0.0 && position <= last_input);",
           out.array_of(node.outputs[2]).element({output}));
  out.line("const ptrdiff_t first = {};",
           filter == "round_prefer_floor"  ? "-etch_floor_index(0.5 - position)"
           : filter == "round_prefer_ceil" ? "etch_floor_index(position + 0.5)"
           : filter == "ceil"
               ? "-etch_floor_index(-position)"
               : simplified(fmt::format("etch_floor_index(position) - {}", (taps - 1) / 2)));

  out.line("double unnormalised[{}];", taps);
  out.line("double total = 0.0;");
  const int depth = out.depth();
  std::string tap = out.loop(taps, "tap");
  const std::string input = out.let_index("first + " + tap, "source");
  out.line("{} = (int32_t)etch_max(etch_min({}, {}), 0);", positions.element({output, tap}), input,
           last);
  out.line("const double offset = ((double){} - position) / stretch;", input);
  std::string weight = is_nearest           ? "1.0"
                       : filter == "linear" ? "etch_linear_weight(offset)"
                                            : "etch_cubic_weight(offset, cubic_coefficient)";
  if (!is_nearest && attribute<bool>(rule, "exclude_outside"))
    weight = fmt::format("{0} < 0 || {0} > {1} ? 0.0 : {2}", input, last, weight);
  out.line("unnormalised[{}] = {};", tap, weight);
  out.line("total += unnormalised[{}];", tap);
  out.close_to(depth);
  tap = out.loop(taps, "tap");
  out.line("{} = ({})(total == 0.0 ? 0.0 : unnormalised[{}] / total);",
           weights.element({output, tap}), c_type(weights.type), tap);
}

}  // namespace

bool write_resizing(StepWriter& out, const Node& node) {
  const auto* call = node.as<Call>();
  if (const auto* pass = node.as<Resample>()) {
    write_resample(out, node, pass->axis);
  } else if (call != nullptr && call->routine == "resize_taps") {
    write_tap_tables(out, node, *call);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
