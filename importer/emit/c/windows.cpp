// Register tiles of accumulators, and sliding windows with their padding, in C.
#include "emit/c/windows.hpp"

namespace etch::importer::c {
namespace {

bool is_real(const std::string& type) { return type == "float" || type == "double"; }

// The number of columns in a tile. A divisor of all the columns is best, since otherwise the last
// tile overlaps the one before, and computes some sums twice.
std::int64_t tile_width(const Accumulators::Form& form) {
  if (!form.columns.is_constant()) return 1;
  const std::int64_t columns = form.columns.constant();
  const std::int64_t run = form.in_group > 0 ? form.in_group : columns;
  const std::int64_t registers = is_real(form.type) ? 16 : form.type.ends_with("64_t") ? 4 : 8;
  const std::int64_t most = std::clamp<std::int64_t>(run, 1, std::min(registers / form.rows, 8L));
  std::int64_t width = most;
  while (run % width != 0) --width;
  return 2 * width <= most && run == columns ? ceil_div(run, ceil_div(run, most)) : width;
}

std::string all_of(const Index& conditions) {
  return fmt::to_string(fmt::join(conditions, " && "));
}

}  // namespace

std::int64_t tile_rows(const std::string& type) { return is_real(type) ? 4 : 2; }

Accumulators::Accumulators(StepWriter& out, const Form& form)
    : out_(out),
      form_(form),
      width_(tile_width(form)),
      first_(out.loop(form.columns, "c", width_)) {
  if (width_ > 1 && form.columns.constant() % width_ != 0) {
    const std::string next = first_;
    first_ = out.let_index(fmt::format("etch_min({}, {})", next, form.columns - width_), "first");
    first_new_ = next + " - " + first_;
  }
  for (std::int64_t at = 0; at < form.rows * width_; ++at) {
    out.line("{} {} = {};", form.type, sums_.emplace_back(out.fresh("sum")),
             form.start.empty() ? zero_of(form.type) : form.start);
  }
}

void Accumulators::for_each_column(const std::function<void()>& body) {
  for (lane_ = 0; lane_ < width_; ++lane_) body();
}

Accumulators::Total Accumulators::loop_over_totals(bool unrolls) {
  if (sums_.size() == 1) return {"0", first_, sums_[0]};
  const std::string all = out_.fresh("totals");
  out_.line("const {} {}[{}] = {{{}}};", form_.type, all, sums_.size(), comma_separated(sums_));
  Total total{"0", first_, {}};
  std::string lane = "0";
  if (width_ > 1) {
    lane = out_.fresh("lane");
    if (unrolls && first_new_ == "0") out_.line("ETCH_UNROLL");
    out_.open(fmt::format("for (ptrdiff_t {0} = {1}; {0} < {2}; ++{0})", lane, first_new_, width_));
    total.column += " + " + lane;
  }
  if (form_.rows > 1) out_.line("ETCH_UNROLL");
  total.row = out_.loop(form_.rows, "row");
  total.value =
      fmt::format("{}[{}]", all, simplified(fmt::format("{} * {} + {}", total.row, width_, lane)));
  return total;
}

void in_tiles(StepWriter& out, const Extent& count, std::int64_t rows,
              const std::function<Index(const std::string& at)>& fits,
              const std::function<void(const std::string& at, bool fitted)>& body) {
  const bool is_even = rows == 1 || (count.is_constant() && count.constant() % rows == 0);
  if (is_even && fits("0").empty()) return body(out.loop(count, "at", rows), true);
  // The tiles get a loop of their own. Given an `if` and an `else`, GCC takes the tiles to be the
  // rare case, and leaves their accumulators on the stack.
  const std::string at = out.fresh("at");
  out.line("ptrdiff_t {} = 0;", at);
  out.open(fmt::format("while ({} < {})", at, out.size(count)));
  const int depth = out.depth();
  Index conditions = fits(at);
  conditions.push_back(fmt::format("{} < {}", at, out.size(count - (rows - 1))));
  out.open(fmt::format("while ({})", all_of(conditions)));
  body(at, true);
  out.close_to(depth + 1);
  out.line("{} += {};", at, rows);
  out.close_to(depth);
  out.open(fmt::format("if ({} < {})", at, out.size(count)));
  body(at, false);
  out.close_to(depth + 1);
  out.line("++{};", at);
}

Window::Window(StepWriter& out, const Node& node, const WindowLayer& layer)
    : out_(out), node_(node), layer_(layer) {
  for (int axis = 0; axis < layer.window.rank; ++axis) {
    const Extent& extent = node.inputs[0]->shape[axis + 2];
    const rules::window_axis along = rules::resolve_padding(extent.bound(), layer.window, axis);
    Extent before = along.before;
    Extent after = along.after;
    const rules::auto_pad mode = layer.window.padding;
    if (!extent.is_constant() &&
        (mode == rules::auto_pad::same_upper || mode == rules::auto_pad::same_lower)) {
      const Extent last = floor_div(extent - 1, along.stride) * along.stride;
      const Extent both = max_of(last + ((along.size - 1) * along.dilation + 1) - extent, 0);
      before = floor_div(both + (mode == rules::auto_pad::same_lower ? 1 : 0), 2);
      after = both - before;
    }
    const bool is_ring = axis == 0 && layer.rows;
    axes_.push_back({along, before, after, is_ring ? layer.rows->height : extent, is_ring,
                     is_ring || before != 0 || after != 0 || layer.window.ceil_mode});
  }
}

Index Window::taps(const std::string& chosen, bool unrolls_last) const {
  std::int64_t inner = 1;
  for (const Axis& axis : axes_) inner *= axis.along.size;
  Index tap;
  for (const Axis& axis : axes_) {
    inner /= axis.along.size;
    if (unrolls_last && inner == 1 && axis.along.size > 1 && axis.along.size <= 5)
      out_.line("ETCH_UNROLL");
    tap.push_back(chosen.empty() ? out_.loop(axis.along.size, "tap")
                                 : fmt::format("({}) / {} % {}", chosen, inner, axis.along.size));
  }
  return tap;
}

std::string Window::row_of(const Index& at, std::size_t axis) const {
  return axes_[axis].is_ring ? at[2] + " + " + out_.size(layer_.rows->first) : at[axis + 2];
}

Window::Place Window::place(const Index& at, const Index& tap) const {
  Index index{at[0], "0"};
  Index inside;
  Index in_padding;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const auto& [along, before, after, height, is_ring, may_touch_padding] = axes_[axis];
    const std::string whole =
        fmt::format("({}) * {} + ({}) * {} - ({})", row_of(at, axis), along.stride, tap[axis],
                    along.dilation, out_.size(before));
    if (may_touch_padding) {
      const std::string place = out_.let_index(whole, "place");
      inside.push_back(fmt::format("{0} >= 0 && {0} < {1}", place, out_.size(height)));
      in_padding.push_back(fmt::format("{} < {}", place, out_.size(height + after)));
    }
    index.push_back(
        is_ring
            ? out_.let_index(fmt::format("etch_ring_slot({}, {})",
                                         simplified(whole + " + " + out_.size(layer_.rows->origin)),
                                         node_.inputs[0]->shape[2].bound()),
                             "slot")
            : whole);
  }
  return {index, all_of(inside), all_of(in_padding)};
}

Index Window::Place::of(const std::string& channel) const {
  Index whole = index;
  whole[1] = channel;
  return whole;
}

Index Window::interior(const Index& first, const Index& last) const {
  Index conditions;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const auto& [along, before, after, height, is_ring, may_touch_padding] = axes_[axis];
    if (!may_touch_padding) continue;
    const Extent end =
        floor_div(height + before - ((along.size - 1) * along.dilation + 1), along.stride) + 1;
    if (is_ring || before != 0)
      conditions.push_back(
          fmt::format("{} >= {}", simplified(row_of(first, axis)),
                      out_.size(floor_div(before + (along.stride - 1), along.stride))));
    if (is_ring || end != node_.output()->shape[axis + 2])
      conditions.push_back(fmt::format("{} < {}", simplified(row_of(last, axis)), out_.size(end)));
  }
  return conditions;
}

}  // namespace etch::importer::c
