// Streams sliding-window attention: attention whose constant mask lets each step see only its
// neighbours.
//
// The scores are (queries, keys), but only a band around the diagonal survives the softmax. They
// are rewritten as (queries, band): each query is multiplied by a window of the keys, and its
// weights by a window of the values. The stream keeps both windows in rings.
#include <cmath>
#include <ranges>

#include "graph/elementwise.hpp"
#include "graph/views.hpp"
#include "lower/ring.hpp"
#include "schedule/streamable/streamable.hpp"

namespace etch::importer {
namespace {

// A score that has been lowered by this much has a weight of exactly 0. The mildest mask that
// models use is -10,000, to which a bias may be added.
constexpr double masked_score = -5e3;

// The keys that a query sees lie from `back` steps before it to `ahead` after it.
struct Band {
  std::int64_t back = 0;
  std::int64_t ahead = 0;

  [[nodiscard]] std::int64_t width() const { return back + ahead + 1; }
};

Value* sole_variable_input(const Node& node) {
  const auto varies = [](const Value* input) { return !input->constant; };
  if (std::ranges::count_if(node.inputs, varies) != 1) return nullptr;
  return *std::ranges::find_if(node.inputs, varies);
}

// Whether the node keeps each score in its position, and keeps masked scores masked.
bool keeps_scores(const Node& node, const Value* scores) {
  const int rank = node.output()->rank();
  if (rank < 2 || scores->rank() < 2 ||
      part_of(node.output()->shape, rank - 2, rank) !=
          part_of(scores->shape, scores->rank() - 2, scores->rank()))
    return false;
  if (const auto* softmax = node.as<Softmax>())
    return softmax->axes == only(rank - 1) && !softmax->is_logarithm;
  if (const auto* view = node.as<Rearrange>()) return std::ranges::is_sorted(view->kept_axes());
  if (const auto* map = node.as<Map>()) {
    const auto is = [&](auto... any) { return ((map->function == any) || ...); };
    return is(Fn::add, Fn::multiply, Fn::where, Fn::tanh) ||
           (is(Fn::subtract, Fn::divide) && node.inputs[0] == scores);
  }
  return node.as<Reshape>() != nullptr ||
         (node.as<Cast>() != nullptr && is_floating(node.output()->type));
}

// The nodes from the product of queries and keys, which comes first, to `weights`. Empty if they do
// anything else than scale, mask and normalise.
std::vector<const Node*> path_to(const Value* weights) {
  std::vector<const Node*> path;
  while (weights->producer != nullptr && made_by<MatMul>(weights) == nullptr) {
    path.push_back(weights->producer);
    weights = sole_variable_input(*path.back());
    if (weights == nullptr || !keeps_scores(*path.back(), weights)) return {};
  }
  const auto is_softmax = [](const Node* node) { return node->as<Softmax>() != nullptr; };
  if (weights->producer == nullptr || std::ranges::count_if(path, is_softmax) != 1) return {};
  path.push_back(weights->producer);
  std::ranges::reverse(path);
  return path;
}

// Applies one node of the path to other scores. `adapt` supplies a replacement for each constant.
Value* applied(Builder& b, const Node& node, Value* scores,
               const std::function<Value*(Value*)>& adapt) {
  if (node.as<Softmax>() != nullptr) return b.softmax(scores, {-1});
  if (node.as<Cast>() != nullptr) return b.cast(scores, node.output()->type);
  if (const auto* map = node.as<Map>()) {
    std::vector<Operand> operands;
    for (Value* input : node.inputs) operands.emplace_back(input->constant ? adapt(input) : scores);
    return b.map(map->function, operands);
  }
  const int last = node.output()->rank() - 1;
  return b.reshape(scores, with_rows(*node.output(), last, scores->shape.back()).shape);
}

// Finds the band, by constant-folding all-zero scores along the path as far as the softmax.
std::optional<Band> band_of(Builder& b, const std::vector<const Node*>& path) {
  const Value& product = *path.front()->output();
  if (!b.may_fold(product)) return {};
  const std::int64_t steps = product.shape.back().constant();
  Value* scores = b.constant(Constant(product.type, product.static_shape()));
  auto node = path.begin() + 1;
  for (; (*node)->as<Softmax>() == nullptr; ++node) {
    scores = applied(b, **node, scores, std::identity{});
    if (!scores->constant) return {};
  }
  Band band;
  const std::vector<double> all = scores->constant->doubles();
  for (std::int64_t row = 0; row < std::ssize(all) / steps; ++row) {
    const auto keys = std::span(all).subspan(row * steps, steps);
    if (!(std::ranges::max(keys) > masked_score / 10)) return {};
    for (std::int64_t key = 0; key < steps; ++key) {
      if (keys[key] <= masked_score) continue;
      band.back = std::max(band.back, row % steps - key);
      band.ahead = std::max(band.ahead, key - row % steps);
    }
  }
  // A weight of 0 has to stay 0 after the softmax, too.
  scores = b.constant(Constant(scores->type, scores->static_shape()));
  for (++node; node != path.end() && scores->constant; ++node)
    scores = applied(b, **node, scores, std::identity{});
  const std::optional<Constant> left = uniform_element(scores);
  if (!left || left->doubles().front() != 0) return {};
  return std::max(band.back, band.ahead) < steps - 1 ? std::optional(band) : std::nullopt;
}

// Extracts the band from a constant that broadcasts to (..., steps, steps), giving (..., steps,
// band). Each diagonal is extended past the ends of the clip by repeating its last value, so that a
// mask becomes the same at every step.
Value* diagonals(Builder& b, Value* constant, std::int64_t steps, const Band& band) {
  if (constant->rank() == 0 || constant->shape.back() == 1) return constant;
  const Shape front = part_of(constant->shape, 0, std::max(constant->rank() - 2, 0));
  Integers places;
  for (std::int64_t query = 0; query < steps; ++query) {
    for (std::int64_t offset = -band.back; offset <= band.ahead; ++offset) {
      const std::int64_t key = std::clamp<std::int64_t>(query + offset, 0, steps - 1);
      places.push_back((key - offset) * steps + key);
    }
  }
  Value* square = b.expand(constant, joined({front, {steps, steps}}));
  return b.gather(b.reshape(square, joined({front, {steps * steps}})),
                  b.reshape(b.integers(places), {steps, band.width()}), -1);
}

}  // namespace

bool attend_within_band(Timeline& time, Node& node) {
  if (node.as<MatMul>() == nullptr || !is_floating(node.output()->type)) return false;
  const auto has_time = [&](const Value* x, int from_end) {
    return time.axis_of(x) == x->rank() - from_end;
  };
  Value* values = node.inputs[1];
  if (!has_time(values, 2)) return false;
  const std::vector<const Node*> path = path_to(node.inputs[0]);
  if (path.empty()) return false;
  Value* queries = path.front()->inputs[0];
  Value* keys = path.front()->inputs[1];
  const Extent steps = keys->shape.back();
  if (!has_time(queries, 2) || !has_time(keys, 1) || queries->shape[queries->rank() - 2] != steps)
    return false;
  Builder b(time.graph, node);
  const std::optional<Band> band = band_of(b, path);
  if (!band) return false;

  // From (..., steps, features) to (..., steps, band, features).
  const auto windows_of = [&](Value* x, double fill) {
    return unfold(b, x, x->rank() - 2, {band->width(), 1, 1, band->back, band->ahead}, steps,
                  Constant::from(x->type, {}, std::vector{fill}));
  };
  const auto times_windows = [&](Value* rows, Value* windows) {
    return b.squeeze(b.matmul(b.unsqueeze(rows, {-2}), windows), {-2});
  };
  Value* scores =
      times_windows(queries, b.move_axis(windows_of(b.move_axis(keys, -1, -2), 0), -1, -2));
  for (const Node* each : path | std::views::drop(1)) {
    if (each->as<Softmax>() != nullptr) {
      // Keys beyond the ends of the stream get no weight.
      Value* zeros = constant_in_time(b, b.scalar(scores->type, 0), {scores->type, {steps, 1}}, 0,
                                      keys, keys->rank() - 1);
      scores = b.add(scores, b.squeeze(windows_of(zeros, -HUGE_VAL), {-1}));
    }
    scores = applied(b, *each, scores, [&](Value* constant) {
      return diagonals(b, constant, steps.constant(), *band);
    });
  }
  return time.replace(node, times_windows(scores, windows_of(values, 0)));
}

}  // namespace etch::importer
