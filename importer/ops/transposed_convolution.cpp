// Lowers ConvTranspose by polyphase (sub-pixel) decomposition. Along an axis of stride s, every
// s-th output forms a phase, which is an ordinary convolution with only the taps that reach it. The
// phases are then interleaved.
//
// So no zeros are inserted into the input, which would waste work, or into the weights, which would
// turn an infinite input into NaN.
#include "base/limits.hpp"
#include "etch/ops/row_major.hpp"
#include "ops/window.hpp"

namespace etch::importer {
namespace {

constexpr std::int64_t most_taps = 1 << 22;

// Consecutive phases of one axis that read the same inputs, and so can share one convolution.
struct Band {
  std::int64_t first_phase;
  std::int64_t phases;
  Integers taps;  // of the axis's window, evenly spaced
};

struct PhasedAxis {
  rules::window_axis original;
  rules::window_axis window;  // holds the taps of all phases
  std::int64_t start;         // where the result starts among the interleaved phases

  PhasedAxis(const rules::window_axis& along, std::int64_t cropped, std::int64_t extra)
      : original(along) {
    window.dilation = along.stride == 1 ? along.dilation : 1;
    window.size = (along.span() - 1) / (along.stride * window.dilation) + 1;
    const std::int64_t reach = window.span() - 1;
    const std::int64_t skipped = std::min(cropped / along.stride, reach);
    start = cropped - skipped * along.stride;
    window.before = reach - skipped;
    window.after = std::max<std::int64_t>(ceil_div(start + extra, along.stride) + skipped, 0);
  }

  // The original tap that a tap of a phase stands for, or -1.
  [[nodiscard]] std::int64_t original_tap(std::int64_t phase, std::int64_t tap) const {
    const std::int64_t offset = (window.size - 1 - tap) * window.dilation * original.stride + phase;
    const bool exists = offset % original.dilation == 0 && offset < original.span();
    return exists ? offset / original.dilation : -1;
  }

  [[nodiscard]] std::vector<Band> bands() const {
    std::vector<Band> all;
    for (std::int64_t phase = 0; phase < original.stride; ++phase) {
      Integers taps = sequence(0, window.size);
      std::erase_if(taps, [&](std::int64_t tap) { return original_tap(phase, tap) < 0; });
      if (all.empty() || all.back().taps != taps) all.push_back({phase, 0, std::move(taps)});
      ++all.back().phases;
    }
    return all;
  }

  // The window of a band's taps alone. Its pads may be negative.
  [[nodiscard]] rules::window_axis window_of(const Band& band) const {
    const Integers& taps = band.taps;
    return {std::ssize(taps), 1, window.dilation * (taps.size() > 1 ? taps[1] - taps[0] : 1),
            window.before - taps.front() * window.dilation,
            window.after - (window.size - 1 - taps.back()) * window.dilation};
  }
};

class Lowering {
 public:
  Lowering(OnnxNode& node, std::int64_t groups, std::vector<PhasedAxis> axes)
      : b_(node.builder),
        type_(node.input(0)->type),
        x_(b_.widened(node.input(0))),
        filters_(b_.widened(node.input(1))),
        bias_(node.optional_input(2) != nullptr ? b_.widened(node.input(2)) : nullptr),
        groups_(groups),
        axes_(std::move(axes)),
        rank_(static_cast<int>(axes_.size())),
        places_{x_->shape[0]} {
    Integers band_counts;
    for (int axis = 0; axis < rank_; ++axis) {
      const rules::window_axis& window = axes_[axis].window;
      places_.push_back(x_->shape[axis + 2] + (window.before + window.after - window.span() + 1));
      band_counts.push_back(std::ssize(bands_.emplace_back(axes_[axis].bands())));
    }
    if (checked_count(band_counts) > limits::list_items)
      refuse("the strides and the dilations make more than {} kinds of phase", limits::list_items);
  }

  // Interleaves the phases into the spatial axes. It works channels-last, as the convolution does,
  // so that with one spatial axis nothing is copied.
  Value* interleaved() {
    Shape merged{places_[0]};
    Integers order{0};
    for (int axis = 0; axis < rank_; ++axis) {
      merged.push_back(places_[axis + 1] * axes_[axis].original.stride);
      order.insert(order.end(), {1 + axis, 1 + rank_ + axis});
    }
    order.push_back(2 * rank_ + 1);
    merged.push_back(channels());
    return b_.move_axis(b_.reshape(b_.transpose(phases_from({}), order), merged), -1, 1);
  }

 private:
  using Choice = std::vector<const Band*>;  // one for each axis

  [[nodiscard]] Extent channels() const { return filters_->shape[1] * groups_; }

  // (batch, places..., phases..., channels), for all the bands of the axes after those chosen.
  Value* phases_from(const Choice& chosen) {
    const int axis = static_cast<int>(chosen.size());
    if (axis == rank_) return phases_of(chosen);
    Values parts;
    for (const Band& band : bands_[axis]) {
      Choice longer = chosen;
      longer.push_back(&band);
      parts.push_back(phases_from(longer));
    }
    return b_.concat(parts, 1 + rank_ + axis);
  }

  Value* phases_of(const Choice& chosen) {
    Shape phases;
    for (const Band* band : chosen) phases.emplace_back(band->phases);
    const Shape shape = joined({places_, phases, {channels()}});
    if (std::ranges::any_of(chosen, [](const Band* band) { return band->taps.empty(); })) {
      Value* offsets = bias_ != nullptr ? b_.reshape(bias_, {channels()}) : b_.scalar(type_, 0);
      return b_.expand(b_.cast(offsets, type_), shape);
    }
    const Extent count = product_of(phases, 0, rank_);
    const Extent own = filters_->shape[1];
    Value* x = b_.move_axis(convolved(chosen, count), 1, -1);
    if (groups_ > 1 && count != 1)
      x = b_.move_axis(b_.reshape(x, joined({places_, {groups_, count, own}})), -3, -2);
    return b_.reshape(x, shape);
  }

  // (batch, groups * phases * filters / groups, places...)
  Value* convolved(const Choice& chosen, const Extent& phases) {
    rules::window window{rank_};
    Integers skipped;
    for (int axis = 0; axis < rank_; ++axis) {
      rules::window_axis& along = window.axis[axis] = axes_[axis].window_of(*chosen[axis]);
      skipped.push_back(std::max<std::int64_t>(-along.before, 0));
      along.before = std::max<std::int64_t>(along.before, 0);
      along.after = std::max<std::int64_t>(along.after, 0);
    }
    Value* result = b_.conv(x_, filters_of(chosen, phases), window, groups_);
    if (bias_ != nullptr) {
      const Extent own = filters_->shape[1];
      Value* repeated = b_.expand(b_.reshape(bias_, {groups_, 1, own}), {groups_, phases, own});
      result = b_.add(result, per_channel(b_, repeated, result));
    }
    result = b_.cast(result, type_);
    for (int axis = 0; axis < rank_; ++axis)
      result = b_.slice(result, axis + 2, skipped[axis], places_[axis + 1]);
    return result;
  }

  // From (channels, filters / groups, window...) to (groups * phases * filters / groups, ...).
  Value* filters_of(const Choice& chosen, const Extent& phases) {
    dims extents{2 * rank_};
    Shape window;
    for (int axis = 0; axis < rank_; ++axis) {
      extents[axis] = chosen[axis]->phases;
      extents[rank_ + axis] = std::ssize(chosen[axis]->taps);
      window.emplace_back(extents[rank_ + axis]);
    }
    Integers table;
    dims position{extents.rank};
    do {
      std::int64_t tap = 0;
      for (int axis = 0; axis < rank_; ++axis) {
        const Band& band = *chosen[axis];
        tap = tap * axes_[axis].original.size +
              axes_[axis].original_tap(band.first_phase + position[axis],
                                       band.taps[position[rank_ + axis]]);
      }
      table.push_back(tap);
    } while (detail::advance(position, extents, row_major_order::of(position.rank)));

    const Extent inputs = floor_div(filters_->shape[0], groups_);
    const Extent own = filters_->shape[1];
    Value* flat = b_.reshape(
        filters_, {groups_, inputs, own, product_of(filters_->shape, 2, filters_->rank())});
    Value* picked =
        b_.gather(flat, b_.reshape(b_.integers(table), {phases, product_of(window, 0, rank_)}), 3);
    Value* result = b_.reshape(b_.transpose(picked, {0, 3, 2, 1, 4}),
                               joined({{phases * channels(), inputs}, window}));
    result->name = filters_->name;
    return result;
  }

  Builder& b_;
  DType type_;
  Value* x_;
  Value* filters_;
  Value* bias_;
  std::int64_t groups_;
  std::vector<PhasedAxis> axes_;
  int rank_;
  Shape places_;  // with the batch in front
  std::vector<std::vector<Band>> bands_;
};

void conv_transpose(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const Value* filters = node.input(1);
  const rules::window window = read_window_attributes(node, x, filters);
  const std::int64_t groups = node.integer("group");
  const std::int64_t inputs = filters->static_shape().front();
  if (groups < 1 || groups > limits::elements || inputs % groups != 0)
    refuse("the weights' {} channels do not divide into {} groups", inputs, groups);
  b.require_equal(
      x->shape[1], inputs,
      fmt::format("the input has {} channels, but the weights take {}", x->shape[1], inputs));

  const Integers added = read_list(node, "output_padding", window.rank, 0, Integers(window.rank));
  Integers asked = node.integers("output_shape", Integers{});
  if (std::ssize(asked) == x->rank()) asked.erase(asked.begin(), asked.begin() + 2);
  if (!asked.empty() && std::ssize(asked) != window.rank)
    refuse("output_shape is {}, but needs {} entries", asked, window.rank);
  checked_count(asked);

  std::vector<PhasedAxis> axes;
  Shape lengths;
  Integers taps;
  for (int axis = 0; axis < window.rank; ++axis) {
    const rules::window_axis& along = window.axis[axis];
    const Extent stretched = x->shape[axis + 2] * along.stride;
    // Lengths are relative to `stretched`, which makes them constant even for a bounded input.
    const std::int64_t uncropped = along.span() + added[axis] - along.stride;
    std::int64_t extra = uncropped - along.before - along.after;
    std::int64_t cropped = along.before;
    if (!asked.empty() || window.padding != rules::auto_pad::none) {
      extra = asked.empty() ? 0 : asked[axis] - stretched.constant();
      const std::int64_t total = std::max<std::int64_t>(uncropped - extra, 0);
      cropped = window.padding == rules::auto_pad::same_upper ? total / 2 : total - total / 2;
    }
    lengths.push_back(stretched + extra);
    b.require_at_most(1, lengths.back(),
                      fmt::format("the pads leave nothing of spatial axis {}", axis));
    taps.insert(taps.end(), {along.stride, axes.emplace_back(along, cropped, extra).window.size});
  }
  if (checked_count(taps) > most_taps)
    refuse("the strides and the window make more than {} taps", most_taps);

  Value* result = Lowering(node, groups, axes).interleaved();
  for (int axis = 0; axis < window.rank; ++axis)
    result = b.slice(result, axis + 2, axes[axis].start, lengths[axis]);
  node.set_output(result);
}

const Family family("Convolution", {{"ConvTranspose", conv_transpose, "1 to 3 spatial axes"}});

}  // namespace
}  // namespace etch::importer
