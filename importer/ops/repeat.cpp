// Finds the shapes of loop-carried values by fixed-point iteration. The body is lowered on a guess.
// If it returns other shapes, its nodes are erased and the guess is widened.
#include "ops/repeat.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "graph/container.hpp"
#include "graph/elementwise.hpp"
#include "ops/block_variable.hpp"

namespace etch::importer {

namespace {

// How many times a bound is raised to match the body, before the size is assumed to be unbounded.
constexpr int most_raises = 4;

// What has been learnt about one carried value.
struct Guess {
  bool unchanged = false;  // it is loop-invariant, so a constant stays a constant
  bool changes = false;    // on some earlier guess it was not
  // Set if it is an induction variable, to which each iteration adds this. It is then a symbolic
  // size, like the iteration number. TensorFlow's loops keep such a counter of their own.
  std::optional<std::int64_t> step = {};
  bool may_count = true;
  BlockVariable::Bounds bounds;
  std::vector<int> raises;  // by axis; past `most_raises` the bound is final
};

bool holds_until_last(const Extent& condition, const std::shared_ptr<Symbol>& iteration,
                      const Extent& trips) {
  const std::vector<Symbol*> symbols = condition.symbols();
  if (!trips.is_constant() || symbols != std::vector{iteration.get()})
    return provably_at_most(is_less(Extent(iteration) + 1, trips), condition);
  const Extent earlier(std::make_shared<Symbol>(
      Symbol{iteration->id, iteration->name, 0, max_of(trips.constant() - 2, 0)}));
  return provably_equal(condition.with_symbol_as(earlier), 1);
}

class LoopLowering {
 public:
  LoopLowering(OnnxNode& node, const Repetition& loop, const LoopBody& body)
      : node_(node), b_(node.builder), graph_(b_.graph()), loop_(loop), body_(body) {
    for (const Value* value : loop.initial) {
      guesses_.push_back({.bounds = BlockVariable::Bounds(value->rank()),
                          .raises = std::vector<int>(value->rank())});
    }
  }

  // Lowers the loop on the current guesses. If one was wrong, restores the graph and returns
  // nothing.
  std::optional<Values> attempt() {
    outer_symbols_ = graph_.symbols.size();
    const auto rounds = b_.new_symbol(label("rounds"), {0, loop_.most});
    const auto going = b_.new_symbol(label("goes on"), {0, 1});
    const auto iteration = b_.new_symbol(label("iteration"), {0, max_of(loop_.most - 1, 0)});
    counters_ = graph_.symbols.size();
    b_.set_size(rounds, 0);
    const Node& first = graph_.nodes.back();
    b_.set_size(going, loop_.starts);

    // Use a builder with no common subexpression elimination, since these nodes may be erased
    // again.
    std::vector<std::optional<BlockVariable>> variables(guesses_.size());
    Builder outside(graph_, graph_.nodes.back());
    for (std::size_t index = 0; index < guesses_.size(); ++index) {
      if (guesses_[index].unchanged || guesses_[index].step) continue;
      variables[index].emplace(outside, Variable::Kind::mutated, name_of_result(index),
                               *loop_.initial[index], guesses_[index].bounds);
      variables[index]->put(outside, loop_.initial[index]);
    }
    b_.control(Control::Kind::begin_while,
               loop_.trips ? min_of(*loop_.trips - Extent(rounds), Extent(going)) : Extent(going));
    Node& begin = graph_.nodes.back();

    b_.set_size(iteration, Extent(rounds));
    Values carried = loop_.initial;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      if (variables[index]) carried[index] = variables[index]->snapshot(b_);
      if (guesses_[index].step) carried[index] = counter_at(index, Extent(iteration));
    }
    const Round round = body_(Extent(iteration), carried);
    if (std::ranges::any_of(round.results, is_container))
      refuse("the body gives a sequence or an optional, which a loop cannot collect");
    if (!guesses_hold(carried, round.results)) {
      b_.control(Control::Kind::end);
      while (&graph_.nodes.back() != &first) graph_.erase(graph_.nodes.back());
      graph_.erase(graph_.nodes.back());
      graph_.symbols.resize(outer_symbols_);
      return std::nullopt;
    }

    std::vector<Stack> stacks;
    for (std::size_t index = 0; index < round.results.size(); ++index) {
      if (index >= carried.size()) {
        stacks.push_back(stack(begin, index, round.results[index], Extent(iteration)));
      } else if (variables[index]) {
        variables[index]->put(b_, round.results[index]);
      }
    }
    // A condition that can fail only in the last round changes nothing.
    const bool goes_on = round.goes_on == 1 ||
                         (loop_.trips && holds_until_last(round.goes_on, iteration, *loop_.trips));
    if (!goes_on) b_.set_size(going, round.goes_on);
    b_.set_size(rounds, Extent(iteration) + 1);
    b_.control(Control::Kind::end);

    const bool runs_out =
        loop_.trips && loop_.starts == 1 && goes_on && provably_at_most(*loop_.trips, loop_.most);
    Values results = loop_.initial;
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (variables[index]) results[index] = variables[index]->result(b_);
    }
    const Extent count = runs_out ? *loop_.trips : Extent(rounds);
    for (std::size_t index = 0; index < guesses_.size(); ++index) {
      if (guesses_[index].step) results[index] = counter_at(index, count);
    }
    for (const auto& [flat, shape] : stacks)
      results.push_back(laid_out(b_, flat, 0, joined({{count}, shape})));
    return results;
  }

 private:
  struct Stack {
    Value* flat;
    Shape shape;  // of one round's part
  };

  [[nodiscard]] std::string label(std::string_view what) const {
    return fmt::format("{} {}", node_.source().label(), what);
  }
  [[nodiscard]] std::string name_of_result(std::size_t index) const {
    const bool named = node_.wants(static_cast<int>(index));
    return named ? node_.source().outputs[index] : label(std::to_string(index));
  }

  Value* counter_at(std::size_t index, const Extent& rounds) {
    const Value* initial = loop_.initial[index];
    return b_.sizes({Builder::known_sizes(initial)->front() + rounds * *guesses_[index].step},
                    initial->static_shape(), initial->type);
  }

  // What a round adds to a carried integer, if that is fixed and the sum stays within 32 bits.
  [[nodiscard]] std::optional<std::int64_t> step_of(std::size_t index, const Value& before,
                                                    const Value& after) const {
    const Value* initial = loop_.initial[index];
    if ((before.type != DType::int32 && before.type != DType::int64) || initial->count() != 1 ||
        initial->fixed() == nullptr || after.shape != before.shape)
      return {};
    std::optional<Extent> step;
    if (const auto next = Builder::known_sizes(&after); next && Builder::known_sizes(&before)) {
      step = next->front() - Builder::known_sizes(&before)->front();
    } else if (const Node* sum = mapped_by(&after, Fn::add);
               sum != nullptr && sum->inputs[0] == &before && sum->inputs[1]->fixed() != nullptr) {
      step = sum->inputs[1]->constant->integers().front();
    }
    if (!step || !step->is_constant()) return {};
    const double furthest =
        std::abs(initial->constant->doubles().front()) +
        std::abs(static_cast<double>(step->constant())) * static_cast<double>(loop_.most);
    return furthest < most_rounds ? std::optional(step->constant()) : std::nullopt;
  }

  bool guesses_hold(const Values& carried, const Values& results) {
    bool hold = true;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      Guess& guess = guesses_[index];
      const Value& before = *carried[index];
      const Value& after = *results[index];
      if (after.type != before.type || after.rank() != before.rank()) {
        refuse("carried value {} goes in as {} and comes out as {}, but needs one type and rank",
               index, before.text(), after.text());
      }
      // Invariance can depend on the other guesses, as when a size that may be 0 is added to it.
      guess.changes = guess.changes || &after != &before;
      if (guess.unchanged == guess.changes) {
        guess.unchanged = !guess.changes;
        hold = false;
      }
      if (guess.unchanged) continue;
      if (const auto step = guess.may_count ? step_of(index, before, after) : std::nullopt;
          step != guess.step) {
        guess.may_count = !guess.step;
        guess.step = guess.may_count ? step : std::nullopt;
        hold = false;
      }
      for (int axis = 0; axis < before.rank(); ++axis) {
        const Extent& next = after.shape[axis];
        const bool fits = guess.bounds[axis]
                              ? next.bound() <= *guess.bounds[axis]
                              : provably_equal(Shape{next}, Shape{before.shape[axis]});
        if (fits || guess.raises[axis] > most_raises) continue;
        guess.bounds[axis] = widened(loop_.initial[index]->shape[axis].bound(), before.shape[axis],
                                     next, guess.raises[axis]);
        hold = false;
      }
    }
    return hold;
  }

  // Widening: a new bound for an extent that is at most `start` before the loop, and goes from
  // `before` to `after` in one iteration.
  std::int64_t widened(std::int64_t start, const Extent& before, const Extent& after, int& raises) {
    const Extent growth = after - before;
    const bool steady = raises > 0 && predates(growth, counters_) && loop_.most < most_rounds;
    if (steady && growth.bound() <= limits::elements / max_of(loop_.most, 1)) {
      raises = most_raises + 1;
      return start + growth.bound() * loop_.most;
    }
    if (++raises <= most_raises && after.bound() <= limits::elements / 16)
      return std::max(start, after.bound());
    raises = most_raises + 1;
    return std::max(start, node_.capacity({}));
  }

  // Appends one round's `part` to a variable that is declared in front of the loop.
  Stack stack(Node& begin, std::size_t index, Value* part, const Extent& iteration) {
    const std::string name = name_of_result(index);
    Builder outside(graph_, begin);
    Shape shape = part->shape;
    for (int axis = 0; axis < part->rank(); ++axis) {
      const Extent& extent = part->shape[axis];
      if (predates(extent, outer_symbols_)) continue;
      const auto size = b_.new_symbol(fmt::format("{}:{}", name, axis + 1), {0, extent.bound()});
      shape[axis] = Extent(size);
      outside.set_size(size, 0);
      b_.require_equal(min_of(iteration, 1) * (extent - shape[axis]), 0,
                       fmt::format("the scan output {} needs one shape in every round", name));
      b_.set_size(size, extent);
    }
    // A streamed scan output never exists whole, so its capacity can stay symbolic.
    const std::int64_t each = part->bytes() / size_of(part->type);
    const Extent capacity = loop_.trips && loop_.trips->is_endless() && each > 0
                                ? *loop_.trips * each
                                : Extent(max_of(checked_count({loop_.most, each}), 1));
    Value* flat = outside.variable(Variable::Kind::mutated, {part->type, {capacity}});
    flat->name = name;
    b_.store(laid_out(b_, flat, iteration * part->count(), part->shape), part);
    return {flat, shape};
  }

  OnnxNode& node_;
  Builder& b_;
  Graph& graph_;
  const Repetition& loop_;
  const LoopBody& body_;
  std::vector<Guess> guesses_;
  std::size_t outer_symbols_ = 0;  // how many symbols there were before the loop
  std::size_t counters_ = 0;       // the same, with the loop's own counters
};

}  // namespace

Values repeat(OnnxNode& node, const Repetition& loop, const LoopBody& body) {
  LoopLowering lowering(node, loop, body);
  for (const std::int64_t before = node.work().kept();; node.work().take_back_to(before)) {
    if (const auto results = lowering.attempt()) return *results;
  }
}

}  // namespace etch::importer
