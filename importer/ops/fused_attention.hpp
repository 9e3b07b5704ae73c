// What the forms of attention in ONNX Runtime's domain share. No schema checks their nodes.
#pragma once

#include "ops/attention.hpp"

namespace etch::importer {

// The score that masks out a key.
inline constexpr double hidden_score = std::numeric_limits<float>::lowest();

// Refuses unless the attribute has its default. Saved models list even those that they do not use.
void require_default(OnnxNode& node, std::string_view name, std::int64_t usual = 0);
void refuse_inputs_from(const OnnxNode& node, int first, const std::vector<std::string>& names);
Value* of_rank(Value* value, int rank, std::string_view name);

// The scores, scaled by the attribute `scale`. If that is 0, the scale is 1 / sqrt(head size).
Value* scaled_scores(OnnxNode& node, Value* queries, Value* keys);
Value* with_score_bias(Builder& b, Value* scores, Value* bias);  // which may be null

}  // namespace etch::importer
