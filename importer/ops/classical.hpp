// What the classifiers and regressors of ai.onnx.ml share.
#pragma once

#include "lower/registry.hpp"

namespace etch::importer {

// The first input as (rows, features). With one axis it is one row.
Value* feature_rows(OnnxNode& node, DType type = DType::float32);

// The attribute as floats of this shape.
Value* float_table(OnnxNode& node, std::string_view name, const Integers& shape);

// Records that the node's first output holds indices into `names`.
void name_labels(OnnxNode& node, const std::vector<std::string>& names);

// The labels of the classes: the attribute `numbers`, or indices for classlabels_strings.
Integers class_labels(OnnxNode& node, std::string_view numbers);
// The label of the first largest score in each row.
Value* best_label(Builder& b, Value* scores, const Integers& labels);
// The second of two labels where a column of `positive` holds, and otherwise the first.
Value* binary_label(Builder& b, Value* positive, const Integers& labels);

// In the order of TreeEnsemble's codes.
enum class PostTransform { none, softmax, logistic, softmax_zero, probit };
PostTransform read_post_transform(OnnxNode& node);
// Applies post_transform to (rows, scores). As in ONNX Runtime, only PROBIT affects a single score.
Value* transformed(Builder& b, Value* scores, PostTransform transform);

// Both classes' scores from one column: (1 - p, p) of a probability, or (-m, m) of a margin. With
// the logistic function it is always a margin, and no other transform applies.
Value* both_probabilities(Builder& b, Value* probability, PostTransform transform);
Value* both_margins(Builder& b, Value* margin, PostTransform transform);

}  // namespace etch::importer
