#include "emit/c/windows.hpp"

namespace etch::importer::c {
namespace {

// It divides `count`, so that every loop has a constant bound.
std::int64_t block_for(std::int64_t count) {
  constexpr std::int64_t most_sums = 8;
  std::int64_t block = std::clamp<std::int64_t>(count, 1, most_sums);
  while (count % block != 0) --block;
  return block;
}

Index after(Index front, const Index& rest) {
  front.insert(front.end(), rest.begin(), rest.end());
  return front;
}

}  // namespace

std::string plus(const std::string& a, const std::string& b) {
  return a == "0" ? b : b == "0" ? a : a + " + " + b;
}

Sums::Sums(StepWriter& out, std::int64_t columns, std::int64_t in_group, const std::string& type,
           const std::string& start)
    : out_(out),
      block_(block_for(in_group)),
      first_(out.loop(columns, block_)),
      sum_(keep(type, start, "sums")) {}

void Sums::each(const std::function<void()>& body) const {
  if (block_ == 1) return body();
  const int depth = out_.depth();
  out_.line("ETCH_UNROLL");
  out_.open(fmt::format("for (ptrdiff_t lane = 0; lane < {}; ++lane)", block_));
  body();
  out_.close_to(depth);
}

std::string Sums::keep(const std::string& type, const std::string& value,
                       const std::string& stem) const {
  std::string name = out_.fresh(stem);
  out_.line("{} {}{};", type, name, block_ == 1 ? "" : fmt::format("[{}]", block_));
  if (block_ > 1) name += "[lane]";
  each([&] { out_.line("{} = {};", name, value); });
  return name;
}

Taps::Taps(StepWriter& out, const Node& node, const WindowLayer& layer, const Index& at,
           const std::string& chosen) {
  const auto also = [](std::string& all, const std::string& one) {
    all += (all.empty() ? "" : " && ") + one;
  };
  std::int64_t inner = 1;
  for (int axis = 0; axis < layer.window.rank; ++axis) inner *= layer.window.axis[axis].size;
  for (int axis = 0; axis < layer.window.rank; ++axis) {
    const Extent& extent = node.inputs[0]->shape[axis + 2];
    const rules::window_axis along = rules::resolve_padding(extent.bound(), layer.window, axis);
    const bool is_ring = axis == 0 && layer.rows;
    inner /= along.size;
    tap.push_back(chosen.empty() || along.size == 1
                      ? out.loop(along.size)
                      : fmt::format("{} / {} % {}", chosen, inner, along.size));
    const std::string row = is_ring ? plus(at[2], out.size(layer.rows->first)) : at[axis + 2];
    const std::string place =
        out.let("ptrdiff_t", fmt::format("({}) * {} + {} * {} - {}", row, along.stride, tap.back(),
                                         along.dilation, along.before));
    const std::string height = out.size(is_ring ? layer.rows->height : extent);
    if (is_ring || along.before + along.after > 0 || layer.window.ceil_mode) {
      also(inside, fmt::format("{0} >= 0 && {0} < {1}", place, height));
      also(in_padding, fmt::format("{} < {} + {}", place, height, along.after));
    }
    position.push_back(
        is_ring ? out.let("ptrdiff_t", fmt::format("etch_slot({} + {}, {})", place,
                                                   out.size(layer.rows->origin), extent.bound()))
                : place);
  }
}

Index Taps::in_image(const std::string& item, const std::string& channel) const {
  return after({item, channel}, position);
}

Index Taps::in_filters(const std::string& filter, const std::string& channel) const {
  return after({filter, channel}, tap);
}

}  // namespace etch::importer::c
