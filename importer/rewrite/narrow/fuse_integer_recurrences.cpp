// Makes a fully integer GRU or LSTM of one that has quantised weights, inputs and outputs. The
// library's integer_recurrent.hpp has the layouts and limits.
#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "graph/recurrent.hpp"
#include "graph/views.hpp"
#include "rewrite/narrow/narrow.hpp"
#include "rewrite/quantised/quantised.hpp"

namespace etch::importer {
namespace {

// Whether every use of `real`, after any views, is a Quantise with the same scale and zero point,
// which goes into `found`. A value with no uses passes, and leaves `found` alone.
bool is_only_quantised(const Value* real, std::optional<Destination>& found, int depth = 0) {
  return depth < longest_search &&
         std::ranges::all_of(
             real->users,
             [&](const Node* user) {
               if (user->as<Quantise>() == nullptr) {
                 return (user->as<View>() != nullptr || user->as<Concat>() != nullptr) &&
                        is_only_quantised(user->output(), found, depth + 1);
               }
               if (!user->output()->quantisation->is_per_tensor()) return false;
               const Destination own{user->output()->type, scaling_of(user->output())};
               if (!found) found = own;
               return found->stored == own.stored && found->by.scale == own.by.scale &&
                      found->by.zero == own.by.zero;
             });
}

double largest_real(const Destination& of) {
  return double{of.by.scale} * std::max(of.limits.high - of.by.zero, of.by.zero - of.limits.low);
}

// Scales as 26-bit fixed-point multipliers with a common shift, which is 0 if they are too large.
struct Multipliers {
  Integers values;
  std::int64_t shift = 0;

  Multipliers(const std::vector<float>& scales, double unit) {
    double largest = 0;
    for (const float scale : scales) largest = std::max(largest, std::abs(scale * unit));
    int exponent = 0;
    std::frexp(largest, &exponent);
    shift = std::clamp(26 - exponent, 0, 60);
    for (const float scale : scales)
      values.push_back(
          shift == 0 ? 0 : std::llround(std::ldexp(scale * unit, static_cast<int>(shift))));
  }
};

// A bias as a float constant, even if it is still a dequantised one; null if it is not constant.
Value* folded(Builder& b, const Value* real, int depth = 0) {
  if (is_known(real)) return known_value(b, real);
  const Node* node = real->producer;
  if (node == nullptr || depth == 2 * max_rank ||
      (!only_selects(*node) && mapped_by(real, Fn::add) == nullptr))
    return nullptr;
  Values inputs;
  for (const Value* input : node->inputs) {
    if (inputs.emplace_back(folded(b, input, depth + 1)) == nullptr) return nullptr;
  }
  Value* result = replay(b, *node, inputs);
  return is_constant(result) ? result : nullptr;
}

class IntegerRecurrence {
 public:
  IntegerRecurrence(Graph& graph, Node& node)
      : node_(node), call_(*node.as<Recurrent>()), b_(graph, node), forms_(graph) {}

  // The layer's results as bytes; none if it has no integer form.
  Values build() {
    const bool is_lstm = call_.cell.is_lstm();
    if (!call_.is_plain() || node_.output()->type != DType::float32 ||
        node_.output()->count().bound() == 0 || !read_projection() || !read_recurrence())
      return {};
    const Value* candidate_bias = is_lstm ? nullptr : folded(b_, node_.inputs[3]);
    if (!is_lstm && candidate_bias == nullptr) return {};
    const Projection projection = x_->type == DType::int8 ? of_bytes() : of_halves();
    const Multipliers by_input(input_.scales, projection.unit * 0x1p24);
    const Multipliers by_state(recurrent_.scales, 0x1p10);
    const auto [stored, terms] = pack(by_input, by_state, candidate_bias);
    if (by_input.shift == 0 || by_state.shift == 0 || terms == nullptr) return {};

    const std::vector<Destination> destinations = find_destinations();
    if (destinations.empty()) return {};
    Values inputs{nullptr, stored, terms, state_of(node_.inputs[2], DType::int32, 1.999)};
    if (is_lstm) inputs.push_back(state_of(node_.inputs[3], DType::int64, 4096));
    if (inputs[3] == nullptr || inputs.back() == nullptr) return {};
    inputs.front() = b_.reshape(projection.sums, node_.inputs[0]->shape);

    const auto bytes = [&](std::size_t index) {
      return destinations[index].type(node_.outputs[index]->shape);
    };
    const auto to_bytes = [&](std::size_t index) {
      const scaling by = destinations[index].by;
      return StateScaling{std::llround(0x1p16 / by.scale), by.zero};
    };
    RecurrentScaling rescaling{by_input.shift, by_state.shift, to_bytes(0), {}};
    if (call_.cell_limit && *call_.cell_limit < 0x1p37)
      rescaling.cell_limit = std::llround(*call_.cell_limit * 0x1p24);
    std::vector results{bytes(0)};
    for (const Value* state : inputs | std::views::drop(3)) results.push_back(*state);

    Values outputs =
        b_.add_node(std::make_shared<IntegerRecurrent>(call_.cell, rescaling), inputs, results);
    for (std::size_t index = 1; index < outputs.size(); ++index) {
      outputs[index] = b_.add_node(ConvertState(ConvertState::To::quantised, to_bytes(index)),
                                   {outputs[index]}, bytes(index));
    }
    return outputs;
  }

 private:
  // The inputs times their weights, as int32 sums. A sum's scale is `unit` times its weights'
  // scale.
  struct Projection {
    Value* sums;
    double unit;
  };

  Value* times_weights(Value* bytes, std::int32_t zero) {
    return b_.matmul(whole_numbers(b_, bytes, {zero}, 0),
                     whole_numbers(b_, input_.constant(b_, true), input_.zeros, 1));
  }

  Projection of_bytes() { return {times_weights(x_, scaling_of(x_).zero), scaling_of(x_).scale}; }

  // An int16 is 256 * high + low + 128, for two signed bytes, so it takes two products of bytes.
  // The 128 and the zero point go into the biases.
  Projection of_halves() {
    const scaling by = scaling_of(x_);
    const std::size_t depth = input_.values.size() / bias_.size();
    for (std::size_t at = 0; at < input_.values.size(); ++at) {
      const std::size_t row = at / depth;
      bias_[row] += (128.0 - by.zero) * by.scale * input_.scales[row] *
                    static_cast<double>(input_.values[at] - input_.zeros[row]);
    }
    Value* raised = b_.add(b_.cast(x_, DType::int32), 32768);
    const auto product = [&](Value* half) {
      return times_weights(b_.cast(b_.subtract(half, 128), DType::int8), 0);
    };
    // The sums of up to 256 products fit in 32 bits, and deeper ones give up their last bits.
    const int unit = static_cast<int>(std::bit_ceil((depth + 255) / 256));
    Value* high = b_.multiply(product(b_.divide(raised, 256)), 256 / unit);
    Value* low = b_.divide(product(b_.map(Fn::bitwise_and, {raised, 255})), unit);
    return {b_.add(high, low), double{by.scale} * unit};
  }

  // How each result is quantised; none if one is not, or has steps too fine for the state.
  [[nodiscard]] std::vector<Destination> find_destinations() const {
    std::vector<std::optional<Destination>> found(node_.outputs.size());
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (!is_only_quantised(node_.outputs[index], found[index])) return {};
    }
    // The type of the first result decides how precisely the layer works, even if it is unused.
    const Destination unused{found[1] ? found[1]->stored : DType::int8, {1, 0}};
    std::vector<Destination> all;
    for (const std::optional<Destination>& each : found) {
      const Destination to = all.emplace_back(each.value_or(unused));
      // TensorFlow Lite's cells are int16 beside int8 results.
      const bool is_wide_cell = all.size() == 3 && to.stored == DType::int16;
      const double finest = is_wide_cell                    ? 0x1p-20
                            : all[0].stored == DType::int16 ? 0x1p-17
                                                            : 0x1p-10;
      if (to.by.scale < finest || to.by.scale > 16) return {};
    }
    return all;
  }

  // Matches the input projection, which lowering built as reshape(x W + bias).
  bool read_projection() {
    const Value* projected = beneath_views(node_.inputs[0]);
    bias_.resize(projected->shape.back().bound());
    if (const Node* sum = mapped_by(projected, Fn::add)) {
      const Value* bias = folded(b_, sum->inputs[1]);
      if (bias == nullptr) return false;
      bias_ = bias->constant->doubles();
      projected = sum->inputs[0];
    }
    if (made_by<MatMul>(projected) == nullptr) return false;
    auto weights = QuantisedElements::of(projected->producer->inputs[1], b_.graph());
    if (!weights) return false;
    weights->entries = weights->entries.transposed({2, {1, 0}});
    const auto rows = QuantisedRows::of(*weights, weights->entries.shape());
    if (!rows || rows->scales.size() != bias_.size()) return false;
    input_ = *rows;
    x_ = forms_.find(projected->producer->inputs[0]);
    return x_ != nullptr;
  }

  // Its weights come as (directions, panels, units, gates, panel).
  bool read_recurrence() {
    auto weights = QuantisedElements::of(node_.inputs[1], b_.graph());
    if (!weights) return false;
    const Integers shape = weights->entries.shape();
    ways_ = shape[0];
    units_ = shape[2];
    gates_ = shape[3];
    padded_ = shape[1] * shape[4];
    weights->entries = weights->entries.transposed({5, {0, 3, 1, 4, 2}});
    const auto rows = QuantisedRows::of(*weights, {ways_ * gates_ * padded_, units_});
    if (!rows || units_ > 4096) return false;
    recurrent_ = *rows;
    return std::ranges::all_of(recurrent_.scales, [&](float scale) {
      return std::abs(scale) * 510.0 * static_cast<double>(units_) < 0x1p14;
    });
  }

  // The weights and their requantisation parameters, without the padding rows. Null if a bias is
  // too large.
  std::pair<Value*, Value*> pack(const Multipliers& by_input, const Multipliers& by_state,
                                 const Value* candidate_bias) {
    const std::vector<double> apart =
        candidate_bias != nullptr ? candidate_bias->constant->doubles() : std::vector<double>{};
    const std::int64_t pitch = round_up(units_, 8);
    Integers values;
    Integers terms;
    for (std::int64_t row = 0; row < ways_ * gates_ * padded_; ++row) {
      if (row % padded_ >= units_) continue;
      const auto first = recurrent_.values.begin() + row * units_;
      values.insert(values.end(), first, first + units_);
      values.resize(round_up(std::ssize(values), pitch));
      const bool is_apart = !apart.empty() && row / padded_ % gates_ == 2;
      const double later = is_apart ? apart[row / padded_ / gates_ * padded_ + row % padded_] : 0;
      if (!(std::abs(bias_[row]) < 127 && std::abs(later) < 127)) return {};
      terms.insert(terms.end(),
                   {by_input.values[row], by_state.values[row], std::llround(bias_[row] * 0x1p24),
                    std::llround(later * 0x1p24), recurrent_.zeros[row]});
    }
    return {b_.constant(Constant::from(DType::int8, {ways_, gates_, units_, pitch}, values)),
            b_.constant(Constant::from(DType::int32, {ways_, gates_, units_, 5}, terms))};
  }

  // An initial state in fixed point, if it is zero or comes from bytes, and is within `limit`.
  Value* state_of(const Value* real, DType type, double limit) {
    const Value* source = real;
    while (made_by<View>(source) != nullptr && !is_constant(source))
      source = source->producer->inputs[0];
    if (is_constant(source))
      return source->constant->is_all(0) ? b_.filled(type, 0, real->shape) : nullptr;
    if (padded_ > units_ && made_by<Concat>(real) == nullptr) return nullptr;
    Value* bytes = forms_.find(padded_ > units_ ? real->producer->inputs[0] : real);
    if (bytes == nullptr) return nullptr;
    const scaling by = scaling_of(bytes);
    if (largest_real({bytes->type, by}) >= limit) return nullptr;
    return b_.add_node(
        ConvertState(ConvertState::To::fixed_point, {std::llround(by.scale * 0x1p40), by.zero}),
        {b_.pad(bytes, 2, 0, padded_ - units_, by.zero)}, {type, real->shape});
  }

  Node& node_;
  const Recurrent& call_;
  Builder b_;
  StoredForms forms_;
  Value* x_ = nullptr;
  QuantisedRows input_;
  QuantisedRows recurrent_;
  std::vector<double> bias_;
  std::int64_t ways_ = 0;
  std::int64_t gates_ = 0;
  std::int64_t units_ = 0;
  std::int64_t padded_ = 0;
};

}  // namespace

void fuse_integer_recurrences(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto* layer = node.as<Recurrent>();
    if (layer == nullptr || layer->cell.gates == 1) continue;
    const Values results = IntegerRecurrence(graph, node).build();
    // Each Quantise downstream then cancels one of these.
    for (std::size_t index = 0; index < results.size(); ++index) {
      Value* real = node.outputs[index];
      graph.replace(real, Builder(graph, node).add_node(Dequantise{}, {results[index]}, *real));
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace etch::importer
