// Hashing and comparison of nodes, for common subexpression elimination.
#include "lower/common_subexpressions.hpp"

#include <algorithm>
#include <typeinfo>

namespace etch::importer {
namespace {

// Exporters duplicate small constants freely, so those are compared by value.
bool is_small(const Value* value) { return value->constant && value->constant->count() <= 8; }

std::string_view bytes_of(const Value* small) {
  const auto elements = small->constant->elements<char>();
  return {elements.data(), elements.size()};
}

bool same_type(const Value* a, const Value* b) {
  return a->type == b->type && a->shape == b->shape;
}

bool same_input(const Value* a, const Value* b) {
  return a == b || (is_small(a) && is_small(b) && same_type(a, b) && bytes_of(a) == bytes_of(b) &&
                    same_quantisation(a->quantisation, b->quantisation));
}

std::size_t hash_of(const Node& node) {
  std::size_t hash = hash_of(node.operation->attributes());
  for (const Value* input : node.inputs)
    hash =
        hash * 31 + (is_small(input) ? std::hash<std::string_view>{}(bytes_of(input)) : input->id);
  if (!node.operation->defines().empty()) return hash;
  for (const Value* output : node.outputs) {
    for (const Extent& extent : output->shape) {
      hash = hash * 31 +
             (extent.is_constant() ? extent.constant() : std::hash<std::string>{}(extent.key()));
    }
  }
  return hash;
}

bool are_equal(const Node& a, const Node& b) {
  const Operation& first = *a.operation;
  const Operation& second = *b.operation;
  // An operation such as NonZero has a new symbol in each instance, so compare only the bounds.
  const auto same_output = [&](const Value* x, const Value* y) {
    return (first.defines().empty() ? same_type(x, y) : x->declared() == y->declared()) &&
           (first.quantises() != Operation::Quantises::as_stated || y->quantisation == nullptr ||
            same_quantisation(x->quantisation, y->quantisation));
  };
  return typeid(first) == typeid(second) && std::ranges::equal(a.inputs, b.inputs, same_input) &&
         std::ranges::equal(a.outputs, b.outputs, same_output) && first.name(a) == second.name(b) &&
         first.attributes() == second.attributes();
}

}  // namespace

const Values* CommonSubexpressions::find_or_add(const Node& node) {
  const std::size_t hash = hash_of(node);
  for (const auto& block : blocks_) {
    for (auto [next, end] = block.nodes.equal_range(hash); next != end; ++next) {
      if (are_equal(next->second, node)) return &next->second.outputs;
    }
  }
  blocks_.back().nodes.emplace(hash, node);
  return nullptr;
}

const Extent* CommonSubexpressions::find(const SizeRead& read) const {
  for (const Block& block : blocks_) {
    if (const auto found = block.sizes.find(read); found != block.sizes.end())
      return &found->second;
  }
  return nullptr;
}

bool CommonSubexpressions::is_checked(const Condition& condition) const {
  return std::ranges::any_of(blocks_,
                             [&](const Block& block) { return block.checks.contains(condition); });
}

}  // namespace etch::importer
