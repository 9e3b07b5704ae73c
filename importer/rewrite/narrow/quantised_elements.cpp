// Traces float weights back to the integers in the file, through any views and concatenations.
#include <algorithm>
#include <numeric>

#include "graph/narrow.hpp"
#include "graph/views.hpp"
#include "rewrite/narrow/narrow.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// Replays the views on tensors of entries, in a scratch graph where they are constant-folded.
class Tracer {
 public:
  explicit Tracer(const Graph& model) : b_(scratch_) {
    scratch_.stored_elements = model.stored_elements;
  }

  std::optional<QuantisedElements> elements_of(const Value* real) {
    const Value* entries = entries_of(real, 0);
    if (entries == nullptr || bits_ == 0) return std::nullopt;
    return QuantisedElements{*entries->constant, terms_, bits_, name_};
  }

 private:
  Value* entries_of(const Value* real, int depth) {
    if (!is_floating(real->type) || depth == longest_search || !b_.may_fold(*real)) return nullptr;
    if (const auto known = done_.find(real); known != done_.end()) return known->second;
    Value* entries = find(real, depth);
    return done_[real] = entries != nullptr && is_constant(entries) ? entries : nullptr;
  }

  Value* find(const Value* real, int depth) {
    if (is_constant(real)) {
      const bool pads = std::ranges::all_of(real->constant->bytes(),
                                            [](std::byte each) { return each == std::byte{}; });
      return pads ? b_.constant(Constant(DType::int64, real->static_shape())) : nullptr;
    }
    const Node* node = real->producer;
    if (node->as<Dequantise>() != nullptr || node->as<DequantiseWeights>() != nullptr)
      return stored(*node->inputs[0]);
    // With float16 scales, the products are left unrounded.
    if (node->as<Cast>() != nullptr) {
      const Value* source = node->inputs[0];
      const bool rounds = size_of(real->type) < size_of(source->type);
      Value* entries = is_storage_type(real->type) ? nullptr : entries_of(source, depth + 1);
      return entries != nullptr && (!rounds || holds_scales(real->type)) ? entries : nullptr;
    }
    if (node->as<View>() == nullptr && node->as<Concat>() == nullptr) return nullptr;
    if (const Slice* slice = node->as<Slice>(); slice != nullptr && !slice->start.is_constant())
      return nullptr;
    Values inputs;
    for (const Value* input : node->inputs) {
      if (inputs.emplace_back(entries_of(input, depth + 1)) == nullptr) return nullptr;
    }
    return replay(b_, *node, inputs);
  }

  [[nodiscard]] bool holds_scales(DType type) const {
    std::vector<double> scales;
    for (const narrow::terms each : terms_) scales.push_back(each.scale);
    return Constant::from(type, {std::ssize(scales)}, scales).doubles() == scales;
  }

  Value* stored(const Value& bytes) {
    if (!is_constant(&bytes) || bytes.type != DType::int8) return nullptr;
    const Quantisation& by = *bytes.quantisation;
    Integers entries = scale_indices(bytes);
    for (std::size_t at = 0; at < entries.size(); ++at) {
      entries[at] =
          (entries[at] + std::ssize(terms_)) * 256 + bytes.constant->elements<std::uint8_t>()[at];
    }
    for (std::size_t at = 0; at < by.scales.size(); ++at) {
      terms_.push_back(
          {static_cast<float>(by.scales[at]), static_cast<std::int32_t>(by.zero_points[at])});
    }
    bits_ = std::max(bits_, by.bits == 0 ? 8 : by.bits);
    name_ = bytes.name;
    return b_.constant(Constant::from(DType::int64, bytes.static_shape(), entries));
  }

  Graph scratch_;
  Builder b_;
  std::map<const Value*, Value*> done_;
  std::vector<narrow::terms> terms_{{0, 0}};
  int bits_ = 0;
  std::string name_;
};

}  // namespace

std::optional<QuantisedElements> QuantisedElements::of(const Value* real, const Graph& graph) {
  if (is_constant(real) || real->count().bound() == 0) return std::nullopt;
  return Tracer(graph).elements_of(real);
}

narrow::terms QuantisedElements::terms_from(std::int64_t at, std::int64_t count) const {
  for (; count > 1 && is_padding(at); --count) ++at;
  return terms[entry(at) >> 8];
}

std::int64_t QuantisedElements::block_in_rows(std::int64_t depth) const {
  std::int64_t block = 0;
  for (std::int64_t row = 0; row < entries.count(); row += depth) {
    narrow::terms current = terms_from(row, depth);
    for (std::int64_t k = 0; k < depth; ++k) {
      if (is_padding(row + k) || terms_from(row + k) == current) continue;
      current = terms_from(row + k);
      block = std::gcd(block, k);
    }
  }
  return block == 0 ? depth : block;
}

std::optional<QuantisedRows> QuantisedRows::of(const QuantisedElements& weights,
                                               const Integers& shape) {
  constexpr std::int64_t deepest = 16384;
  const std::int64_t depth = weights.entries.count() / shape.front();
  if (weights.bits != 8 || depth > deepest || weights.block_in_rows(depth) != depth)
    return std::nullopt;
  QuantisedRows rows{shape, {}, {}, {}, weights.name};
  for (std::int64_t first = 0; first < weights.entries.count(); first += depth) {
    const narrow::terms own = weights.terms_from(first, depth);
    rows.scales.push_back(own.scale);
    rows.zeros.push_back(own.zero);
    for (std::int64_t at = first; at < first + depth; ++at)
      rows.values.push_back(weights.is_padding(at) ? own.zero : weights.value(at));
  }
  return rows;
}

Value* QuantisedRows::constant(Builder& b, bool is_matrix) const {
  const Constant filters = Constant::from(DType::int8, shape, values);
  Value* result = b.constant(is_matrix ? filters.transposed({2, {1, 0}}) : filters);
  result->name = name;
  return result;
}

Value* whole_numbers(Builder& b, Value* bytes, const Integers& zeros, int axis) {
  const auto by = std::make_shared<Quantisation>(std::vector<double>(zeros.size(), 1), zeros, axis);
  return b.add_node(Dequantise{}, {b.typed(bytes, by)}, {DType::int32, bytes->shape});
}

}  // namespace etch::importer
