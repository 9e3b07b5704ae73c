// What the forms of attention share. Heads are laid out as (batch, heads, sequence, head size).
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

// From and to (batch, sequence, features).
Value* split_heads(Builder& b, Value* x, std::int64_t heads);
Value* merge_heads(Builder& b, Value* x);

// Grouped-query attention's product: each head of `shared` is broadcast over a group of consecutive
// heads of `each`.
Value* grouped_product(Builder& b, Value* each, Value* shared);

// The products of queries and keys. With no `scale`, it is one over the root of the head size.
Value* attention_scores(Builder& b, Value* queries, Value* keys, std::optional<float> scale);
// Bounds the scores by the attribute softcap, unless that is 0.
Value* soft_capped(OnnxNode& node, Value* scores);

}  // namespace etch::importer
