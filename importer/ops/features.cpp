// The operators of ai.onnx.ml that prepare features and present results.
#include <cmath>

#include "load/string_labels.hpp"
#include "ops/classical.hpp"

namespace etch::importer {
namespace {

// A list with one value for each feature, or one for all of them.
template <class T>
Value* per_feature(Builder& b, const Value* x, std::string_view name, const std::vector<T>& list) {
  if (list.size() == 1) return b.constant(Constant::from(x->type, {}, list));
  if (x->rank() != 1 && x->rank() != 2) refuse("the features need rank 1 or 2");
  b.require_equal(
      x->shape.back(), std::ssize(list),
      fmt::format("{} has {} values for {} features", name, list.size(), x->shape.back()));
  return b.constant(Constant::from(x->type, {std::ssize(list)}, list));
}

void scaler(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  if (x->type != DType::float64) x = b.cast(x, DType::float32);
  x = b.subtract(x, per_feature(b, x, "offset", node.reals("offset", std::vector{0.0F})));
  x = b.multiply(x, per_feature(b, x, "scale", node.reals("scale", std::vector{1.0F})));
  node.set_output(b.cast(x, DType::float32));
}

void normalizer(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = feature_rows(node);
  const std::string kind = node.choice("norm", {"MAX", "L1", "L2"});
  Value* norm = kind == "MAX" ? b.reduce(Reduction::max, x, {1})
                : kind == "L1"
                    ? b.reduce(Reduction::sum, b.map(Fn::abs, {x}), {1})
                    : b.map(Fn::sqrt, {b.reduce(Reduction::sum, b.map(Fn::square, {x}), {1})});
  Value* result = b.divide(x, b.where(b.map(Fn::equal, {norm, 0}), 1, norm));
  node.set_output(b.reshape(result, node.input(0)->shape));
}

void binarizer(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  Value* real = is_floating(x->type) ? x : b.cast(x, DType::float64);
  node.set_output(b.cast(b.map(Fn::greater, {real, node.real("threshold")}), x->type));
}

void imputer(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  // Exporters state both kinds of value to replace.
  const float real = node.real("replaced_value_float");
  const std::int64_t whole = node.integer("replaced_value_int64");
  if (is_floating(x->type)) {
    Value* missing = std::isnan(real) ? b.map(Fn::is_nan, {x}) : b.map(Fn::equal, {x, real});
    const std::string_view name = "imputed_value_floats";
    return node.set_output(b.where(missing, per_feature(b, x, name, node.reals(name)), x));
  }
  Value* missing = b.map(Fn::equal, {b.cast(x, DType::int64), b.reshape(b.integers({whole}), {})});
  const std::string_view name = "imputed_value_int64s";
  node.set_output(b.where(missing, per_feature(b, x, name, node.integers(name)), x));
}

void refuse_strings(const OnnxNode& node, std::string_view name) {
  if (node.has(name))
    refuse("{} needs a tensor of strings, which etch does not have: encode them as numbers", name);
}

void one_hot_encoder(OnnxNode& node) {
  Builder& b = node.builder;
  refuse_strings(node, "cats_strings");
  Value* x = b.unsqueeze(node.input(0), {-1});
  Value* hot =
      b.map(Fn::equal, {b.cast(x, DType::int64), b.integers(node.integers("cats_int64s"))});
  // A missing value belongs to no category, though the cast makes 0 of it.
  if (is_floating(x->type))
    hot = b.map(Fn::logical_and, {hot, b.map(Fn::logical_not, {b.map(Fn::is_nan, {x})})});
  hot = b.cast(hot, DType::float32);
  if (node.flag("zeros")) return node.set_output(hot);
  // An unknown category has to be an error. Gathering at an out-of-range index raises one.
  Value* is_unknown = b.map(Fn::equal, {b.reduce(Reduction::sum, hot, {-1}), 0});
  Value* ones = b.gather(b.filled(DType::float32, 1, {1}), b.cast(is_unknown, DType::int64), 0);
  node.set_output(b.multiply(hot, ones));
}

// LabelEncoder's keys or values, as a list.
Value* encoder_list(OnnxNode& node, const std::string& kind) {
  Builder& b = node.builder;
  if (node.has(kind + "_int64s")) return b.integers(node.integers(kind + "_int64s"));
  if (node.has(kind + "_floats"))
    return float_table(node, kind + "_floats", {std::ssize(node.reals(kind + "_floats"))});
  const Constant list = node.tensor(kind + "_tensor");
  return b.constant(list.reshaped({list.count()}));
}

// LabelEncoder's values, followed by its default.
Value* encoder_results(OnnxNode& node) {
  Builder& b = node.builder;
  const std::string text = node.text("default_string", "_Unused");
  const std::int64_t whole = node.integer("default_int64", -1);
  const float real = node.real("default_float", -0.0F);
  if (node.has("values_strings")) {
    std::vector<std::string> names = node.texts("values_strings");
    names.push_back(text);
    name_labels(node, names);
    return b.integers(sequence(0, std::ssize(names)));
  }
  Value* values = encoder_list(node, "values");
  Value* fallback = node.has("default_tensor")  ? b.constant(node.tensor("default_tensor"))
                    : is_floating(values->type) ? b.scalar(values->type, real)
                                                : b.integers({whole});
  return b.concat({values, b.reshape(b.cast(fallback, values->type), {1})}, 0);
}

void label_encoder(OnnxNode& node) {
  Builder& b = node.builder;
  refuse_strings(node, "classes_strings");
  refuse_strings(node, "keys_strings");
  Value* keys = encoder_list(node, "keys");
  Value* results = encoder_results(node);
  const Extent count = keys->count();
  if (count == 0 || results->count() != count + 1)
    refuse("there are {} keys and {} values", count, results->count() - 1);
  Value* x = b.unsqueeze(node.input(0), {-1});
  Value* matches = b.map(Fn::equal, {x, keys});
  if (is_floating(x->type)) {
    Value* both_nan = b.map(Fn::logical_and, {b.map(Fn::is_nan, {x}), b.map(Fn::is_nan, {keys})});
    matches = b.map(Fn::logical_or, {matches, both_nan});
  }
  // The last key that matches counts. With none, -1 finds the default.
  Value* found = b.reduce(Reduction::max, b.where(matches, b.iota(DType::int32, count), -1), {-1});
  node.set_output(b.gather(results, b.squeeze(found, {-1}), 0));
}

void array_feature_extractor(OnnxNode& node) {
  Builder& b = node.builder;
  if (node.has(label_names_attribute)) name_labels(node, node.texts(label_names_attribute));
  Value* x = node.input(0);
  Value* indices = b.reshape(node.input(1), {node.input(1)->count()});
  node.set_output(b.gather(x->rank() == 1 ? b.unsqueeze(x, {0}) : x, indices, -1));
}

void feature_vectorizer(OnnxNode& node) {
  Builder& b = node.builder;
  const Integers widths = node.integers("inputdimensions");
  if (widths.size() != node.inputs().size())
    refuse("inputdimensions has {} entries for {} inputs", widths.size(), node.inputs().size());
  Values parts;
  for (int index = 0; index < std::ssize(widths); ++index) {
    Value* x = b.cast(node.input(index), DType::float32);
    x = x->rank() < 2 ? b.reshape(x, {1, x->count()})
                      : b.reshape(x, {x->shape[0], product_of(x->shape, 1, x->rank())});
    const std::int64_t width = checked_count({widths[index]});
    x = b.slice(x, 1, 0, min_of(x->shape[1], width));
    parts.push_back(b.pad(x, 1, 0, width - x->shape[1], 0));
  }
  node.set_output(b.concat(parts, 1));
}

void zip_map(OnnxNode& node) {
  Value* scores = feature_rows(node);
  const auto keys = std::ssize(node.integers("classlabels_int64s", Integers{})) +
                    std::ssize(node.texts("classlabels_strings", std::vector<std::string>{}));
  node.builder.require_equal(
      scores->shape[1], keys,
      fmt::format("there are {} labels for {} scores", keys, scores->shape[1]));
  node.set_output(scores);
}

const Family family("Classical models",
                    {
                        {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor,
                         "a stored list of strings becomes indices"},
                        {"ai.onnx.ml.Binarizer", binarizer},
                        {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
                        {"ai.onnx.ml.Imputer", imputer},
                        {"ai.onnx.ml.LabelEncoder", label_encoder,
                         "numeric keys; values_strings become indices"},
                        {"ai.onnx.ml.Normalizer", normalizer},
                        {"ai.onnx.ml.OneHotEncoder", one_hot_encoder, "numeric categories"},
                        {"ai.onnx.ml.Scaler", scaler},
                        {"ai.onnx.ml.ZipMap", zip_map, "gives its tensor of probabilities"},
                    });

}  // namespace
}  // namespace etch::importer
