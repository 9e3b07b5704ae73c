// Linear models and support vector machines.
#include <algorithm>
#include <cmath>

#include "ops/classical.hpp"
#include "ops/elementwise.hpp"

namespace etch::importer {
namespace {

// The features times `coefficients`, which has a row for each score.
Value* weighted(OnnxNode& node, std::int64_t scores) {
  Builder& b = node.builder;
  Value* x = feature_rows(node);
  if (scores < 1) refuse("there are {} scores, but there has to be one", scores);
  Value* rows = float_table(node, "coefficients", {scores, x->shape[1].constant()});
  return b.matmul(x, b.transpose(rows, {1, 0}));
}

Value* with_intercepts(OnnxNode& node, Value* scores) {
  if (node.reals("intercepts", std::vector<float>{}).empty()) return scores;
  return node.builder.add(scores, float_table(node, "intercepts", {scores->shape[1].constant()}));
}

void linear_regressor(OnnxNode& node) {
  Value* scores = with_intercepts(node, weighted(node, node.integer("targets")));
  node.set_output(transformed(node.builder, scores, read_post_transform(node)));
}

void linear_classifier(OnnxNode& node) {
  Builder& b = node.builder;
  node.ignore("multi_class");  // how it was trained; post_transform says what follows from that
  const Integers labels = class_labels(node, "classlabels_ints");
  const PostTransform transform = read_post_transform(node);
  const bool has_one_score =
      labels.size() == 2 && std::ssize(node.reals("coefficients")) == feature_rows(node)->shape[1];
  Value* scores = with_intercepts(node, weighted(node, has_one_score ? 1 : std::ssize(labels)));
  if (scores->shape[1] != 1)
    return node.set_outputs({best_label(b, scores, labels), transformed(b, scores, transform)});
  node.set_outputs(
      {binary_label(b, b.map(Fn::greater, {scores, 0}), has_one_score ? labels : Integers{0, 1}),
       has_one_score ? both_probabilities(b, scores, transform)
                     : transformed(b, scores, transform)});
}

// (rows, vectors): the kernel of each row with each support vector.
Value* kernel_values(OnnxNode& node, std::int64_t count) {
  Builder& b = node.builder;
  Value* x = feature_rows(node);
  Value* vectors = float_table(node, "support_vectors", {count, x->shape[1].constant()});
  const std::string kernel = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> terms = node.reals("kernel_params", std::vector<float>{});
  if (terms.empty()) terms.resize(3);
  if (terms.size() != 3) refuse("kernel_params has to hold gamma, coef0 and the degree");
  const float gamma = terms[0];
  if (kernel == "RBF") {
    // Expanding the square into products would cancel for the nearest vectors, which count most.
    Value* squares = b.map(Fn::square, {b.subtract(b.unsqueeze(x, {1}), vectors)});
    return b.map(Fn::exp,
                 {b.multiply(b.squeeze(b.reduce(Reduction::sum, squares, {2}), {2}), -gamma)});
  }
  Value* products = b.matmul(x, b.transpose(vectors, {1, 0}));
  if (kernel == "LINEAR") return products;
  Value* shifted = b.add(b.multiply(products, gamma), terms[1]);
  if (kernel == "SIGMOID") return b.map(Fn::tanh, {shifted});
  return raised(b, shifted, terms[2]);
}

// With no support vectors, the machine is linear whatever its kernel.
Value* linear_machine(OnnxNode& node, std::int64_t scores) {
  for (const char* unused : {"kernel_type", "kernel_params", "support_vectors"})
    node.ignore(unused);
  const std::vector<float> rho = node.reals("rho");
  if (rho.empty()) refuse("rho is empty");
  return node.builder.add(weighted(node, scores), rho.front());
}

void svm_regressor(OnnxNode& node) {
  Builder& b = node.builder;
  node.choice("post_transform", {"NONE"});
  const std::int64_t count = node.integer("n_supports");
  if (count < 0) refuse("n_supports is {}, but must not be negative", count);
  Value* scores = nullptr;
  if (count == 0) {
    scores = linear_machine(node, 1);
  } else {
    Value* kernels = kernel_values(node, count);
    scores = b.matmul(kernels, float_table(node, "coefficients", {count, 1}));
    scores = b.add(scores, float_table(node, "rho", {1}));
  }
  if (node.flag("one_class"))
    scores = b.where(b.map(Fn::greater, {scores, 0}), b.scalar(DType::float32, 1), -1);
  node.set_output(scores);
}

// One-versus-one classification, with a contest for each pair of classes. A class's side of each
// contest is one entry in its row of a (classes, classes - 1) table, in the order of its opponents.
struct Contests {
  std::int64_t classes;
  Integers first_sides;  // for each pair, its places in that table
  Integers second_sides;
  Integers pair_of_side;
  Integers side_is_first;

  Contests(Builder& b, std::int64_t count) : classes(count) {
    b.require_room(checked_count({4, classes, classes}));
    pair_of_side.resize(classes * (classes - 1));
    side_is_first.resize(pair_of_side.size());
    for (std::int64_t first = 0; first < classes; ++first) {
      for (std::int64_t second = first + 1; second < classes; ++second) {
        const std::int64_t pair = pairs();
        first_sides.push_back(first * (classes - 1) + second - 1);
        second_sides.push_back(second * (classes - 1) + first);
        pair_of_side[first_sides.back()] = pair_of_side[second_sides.back()] = pair;
        side_is_first[first_sides.back()] = 1;
      }
    }
  }
  [[nodiscard]] std::int64_t pairs() const { return std::ssize(first_sides); }
};

// (rows, pairs), positive where the first class of the pair wins.
Value* margins_of(OnnxNode& node, const Contests& contests, const Integers& counts) {
  Builder& b = node.builder;
  std::int64_t total = 0;
  for (const std::int64_t count : counts) total += checked_count({count});
  Value* kernels = kernel_values(node, total);
  Value* coefficients =
      b.transpose(float_table(node, "coefficients", {contests.classes - 1, total}), {1, 0});
  Value* rho = float_table(node, "rho", {contests.pairs()});
  if (contests.classes == 2) return b.add(b.matmul(kernels, coefficients), rho);
  Values parts;
  std::int64_t start = 0;
  for (const std::int64_t count : counts) {
    parts.push_back(
        b.matmul(b.slice(kernels, 1, start, count), b.slice(coefficients, 0, start, count)));
    start += count;
  }
  Value* sides = b.concat(parts, 1);
  Value* firsts = b.gather(sides, b.integers(contests.first_sides), 1);
  return b.add(b.add(firsts, b.gather(sides, b.integers(contests.second_sides), 1)), rho);
}

Value* votes_of(Builder& b, const Contests& contests, Value* margins) {
  const auto table = [&](DType type, const Integers& list) {
    return b.constant(Constant::from(type, {contests.classes, contests.classes - 1}, list));
  };
  Value* first_wins =
      b.gather(b.map(Fn::greater, {margins, 0}), table(DType::int64, contests.pair_of_side), 1);
  Value* wins = b.map(Fn::equal, {first_wins, table(DType::boolean, contests.side_is_first)});
  return b.squeeze(b.reduce(Reduction::sum, b.cast(wins, DType::int32), {2}), {2});
}

Value* platt_probabilities(OnnxNode& node, const Contests& contests, Value* margins) {
  Builder& b = node.builder;
  Value* exponents = b.multiply(margins, float_table(node, "prob_a", {contests.pairs()}));
  exponents = b.add(exponents, float_table(node, "prob_b", {contests.pairs()}));
  Value* pairs =
      b.map(Fn::clip, {b.map(Fn::sigmoid, {b.map(Fn::negate, {exponents})}), 1e-7, 1 - 1e-7});
  return b
      .call(Call("couple_pairs"), {pairs},
            {{DType::float32, {margins->shape[0], contests.classes}}})
      .front();
}

// Of two classes, ONNX Runtime takes the second as soon as either score passes a threshold.
Value* linear_label(OnnxNode& node, Value* scores, const Integers& labels) {
  Builder& b = node.builder;
  Value* best = best_label(b, scores, labels);
  if (labels.size() != 2) return best;
  Value* highest = b.squeeze(b.reduce(Reduction::max, scores, {1}), {1});
  Value* passes = std::ranges::min(node.reals("coefficients")) >= 0
                      ? b.map(Fn::greater_equal, {highest, 0.5})
                      : b.map(Fn::greater, {highest, 0});
  return b.where(passes, b.integers({labels[1]}), best);
}

void svm_classifier(OnnxNode& node) {
  Builder& b = node.builder;
  const Integers labels = class_labels(node, "classlabels_ints");
  const PostTransform transform = read_post_transform(node);
  const Integers counts = node.integers("vectors_per_class", Integers{});
  const bool has_platt = node.reals("prob_a", std::vector<float>{}).size() +
                             node.reals("prob_b", std::vector<float>{}).size() >
                         0;
  if (labels.size() < 2) refuse("there have to be at least two classes");
  if (std::ranges::all_of(counts, [](std::int64_t count) { return count == 0; })) {
    if (has_platt) refuse("prob_a and prob_b need support vectors");
    Value* scores = linear_machine(node, std::ssize(labels));
    return node.set_outputs(
        {linear_label(node, scores, labels), transformed(b, scores, transform)});
  }
  if (counts.size() != labels.size())
    refuse("vectors_per_class has {} entries for {} classes", counts.size(), labels.size());
  const Contests contests(b, std::ssize(labels));
  Value* margins = margins_of(node, contests, counts);
  node.set_output(0, best_label(b, votes_of(b, contests, margins), labels));
  if (has_platt) {
    node.set_output(1, transformed(b, platt_probabilities(node, contests, margins), transform));
  } else if (labels.size() > 2) {
    node.set_output(1, transformed(b, margins, transform));
  } else {
    node.set_output(1, transform == PostTransform::none
                           ? both_margins(b, margins, transform)
                           : both_probabilities(b, margins, transform));
  }
}

const Family family(
    "Classical models",
    {
        {"ai.onnx.ml.LinearClassifier", linear_classifier, "string labels become indices"},
        {"ai.onnx.ml.LinearRegressor", linear_regressor},
        {"ai.onnx.ml.SVMClassifier", svm_classifier, "string labels become indices"},
        {"ai.onnx.ml.SVMRegressor", svm_regressor, "without post_transform"},
    });

}  // namespace
}  // namespace etch::importer
