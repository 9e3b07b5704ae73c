// Traces a Resize's scales back to constants or quotients of sizes, and computes the output
// lengths.
#include "ops/resize_scales.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "graph/elementwise.hpp"

namespace etch::importer {

namespace {

Scale quotient_of(const Extent& grown, const Extent& original) {
  if (grown.is_constant() && original.is_constant())
    return {static_cast<float>(grown.constant()) / static_cast<float>(original.constant())};
  return grown == original ? Scale{1} : Scale{0, {{grown, original}}};
}

// Appends the elements of `value`, and says whether they could all be traced.
bool trace(const Value* value, std::vector<Scale>& scales, int depth = 0) {
  if (value->constant) {
    for (const double each : value->constant->doubles()) scales.push_back({each});
    return true;
  }
  const Node* producer = value->producer;
  if (producer == nullptr || depth > limits::nesting || value->count().bound() > max_rank)
    return false;
  const bool divides = mapped_by(value, Fn::divide) != nullptr && value->type == DType::float32;
  const auto grown = Builder::known_sizes(divides ? producer->inputs[0] : value);
  const auto original = divides ? Builder::known_sizes(producer->inputs[1]) : Shape{1};
  if (grown && original && value->rank() < 2) {
    for (std::int64_t at = 0; at < value->count().constant(); ++at)
      scales.push_back(
          quotient_of((*grown)[at % grown->size()], (*original)[at % original->size()]));
    return true;
  }
  const bool is_lone_view = producer->operation->role() == Role::view && value->count() == 1 &&
                            producer->inputs[0]->count() == 1;
  if (!is_lone_view && (made_by<Concat>(value) == nullptr || value->rank() != 1)) return false;
  return std::ranges::all_of(producer->inputs,
                             [&](const Value* part) { return trace(part, scales, depth + 1); });
}

Extent times_fixed(OnnxNode& node, const Extent& length, double scale) {
  const std::int64_t longest = length.is_endless() ? 1 : length.bound();
  if (!(scale > 0) || static_cast<double>(longest + 1) * scale > limits::elements)
    refuse("a scale is {}, but must be positive and leave a size that fits in 32 bits", scale);
  constexpr std::int64_t exact_steps = 256;
  if (const double steps = scale * exact_steps; steps == std::floor(steps))
    return floor_div(length * static_cast<std::int64_t>(steps), exact_steps);
  Builder& b = node.builder;
  const auto scaled = [&](const Extent& extent) {
    return b.cast(b.multiply(b.cast(b.sizes({extent}, {}), DType::float32), scale), DType::int64);
  };
  return b.read_size(scaled(length), node.source().label() + " length",
                     {0, scaled(length.bound())->constant->integers().front()});
}

// Float rounding can make the result one less than the exact quotient gives, so it is computed at
// run time.
Extent times_quotient(OnnxNode& node, const Extent& length, const Extent& grown,
                      const Extent& original) {
  Builder& b = node.builder;
  b.require_at_most(1, min_of(grown, original),
                    fmt::format("the scale {} / {} must be positive", grown, original));
  const auto real = [&](const Extent& size) { return b.cast(b.sizes({size}, {}), DType::float32); };
  const std::int64_t least = std::max<std::int64_t>(original.range().lowest, 1);
  const Extent most = provably_equal(length, original) ? grown : ceil_div(length * grown, least);
  Value* scale = b.divide(real(grown), real(original));
  return b.read_size(b.cast(b.multiply(scale, real(length)), DType::int64),
                     node.source().label() + " length", {0, checked_count({most.bound()})});
}

}  // namespace

std::vector<Scale> read_scales(const OnnxNode& node, int index) {
  std::vector<Scale> scales;
  if (!trace(node.input(index), scales)) {
    refuse(
        "the scales have to be constant, or quotients of sizes, but are known only at run time: "
        "pin "
        "them with {}",
        node.how_to_pin(index));
  }
  return scales;
}

Extent scaled_length(OnnxNode& node, const Extent& length, const Scale& scale) {
  return scale.quotient
             ? times_quotient(node, length, scale.quotient->first, scale.quotient->second)
             : times_fixed(node, length, scale.fixed);
}

}  // namespace etch::importer
