// Operators that rearrange a tensor's axes.
#include <algorithm>

#include "lower/registry.hpp"

namespace etch::importer {
namespace {

// Assigns a run-time size to a new symbol. Otherwise its formula would grow with each use.
Extent as_symbol(Builder& b, const Extent& size, const std::string& name) {
  if (size.is_constant()) return size;
  const auto symbol = b.new_symbol(name, size.range());
  b.set_size(symbol, size);
  return Extent(symbol);
}

// Whether an extent other than this one may be inferred, or be 0.
bool has_other_open_extent(const Shape& shape, int axis) {
  return std::ranges::any_of(shape, [&](const Extent& other) {
    return &other != &shape[axis] && !provably_at_most(1, other);
  });
}

void reshape(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  const std::int64_t most = std::max(
      std::min(x->count().bound(), node.optional_capacity().value_or(INT64_MAX)), std::int64_t{1});
  const Shape asked = node.sizes_input(1, -1, most);
  Shape shape = asked;
  const auto name = [&](auto axis) {
    return fmt::format("{} extent {}", node.source().label(), axis);
  };
  // For each axis, 1 if its extent is -1 and so inferred. This flag may itself be a run-time value.
  std::vector<Extent> inferred;
  Extent inferred_count = 0;
  Extent known = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Extent& extent = shape[axis];
    b.require_at_most(-1, extent, fmt::format("the shape {} has an extent below -1", asked));
    if (zero_copies && extent == 0 && axis >= x->rank())
      refuse("the shape {} copies axis {}, which the input lacks", asked, axis);
    inferred.push_back(is_less(extent, 0));

    const bool may_copy = zero_copies && axis < x->rank();
    if (may_copy && extent == 0) {
      extent = x->shape[axis];
    } else if (may_copy && !inferred.back().is_constant()) {
      extent = as_symbol(b, choose(is_equal(extent, 0), x->shape[axis], extent), name(axis));
    } else if (may_copy && !extent.is_constant() && has_other_open_extent(asked, axis)) {
      // An exporter that computes a size from shapes means 0 as 0, but ONNX takes it as "copy the
      // input's extent". If both readings give a valid shape, refuse the 0.
      b.require_at_most(
          min_of(x->shape[axis], 1), extent,
          fmt::format("{} must not be 0, which Reshape takes to mean axis {} of its input", extent,
                      axis));
    }
    inferred.back() = as_symbol(b, inferred.back(), name(axis) + " is inferred");
    inferred_count = inferred_count + inferred.back();
    known = inferred.back().is_constant()
                ? known * choose(inferred.back(), 1, extent)
                : as_symbol(b, min_of(known * max_of(extent, extent * -1), x->count().bound() + 1),
                            name(axis) + " product");
  }
  b.require_at_most(inferred_count, 1, fmt::format("the shape {} has more than one -1", asked));
  if (inferred_count != 0) {
    const Extent rest = floor_div(x->count(), known);
    if (known == 0) refuse("the -1 in {} cannot be inferred beside an extent of 0", asked);
    if (inferred_count == 1) {
      b.require_equal(
          rest * known, x->count(),
          fmt::format("the {} elements of {} do not divide into {}, whose other extents make {}",
                      x->count(), x->shape, asked, known));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (inferred[axis] == 0) continue;
      shape[axis] = max_of(choose(inferred[axis], rest, shape[axis]), 0);
      if (inferred[axis] != 1) shape[axis] = as_symbol(b, shape[axis], name(axis));
    }
  }
  node.set_output(b.reshape(x, shape));
}

void flatten(OnnxNode& node) {
  Value* x = node.input(0);
  const std::int64_t asked = node.integer("axis");
  const int axis = asked == x->rank() ? x->rank() : checked_axis(asked, x->rank());
  node.set_output(node.builder.reshape(
      x, {product_of(x->shape, 0, axis), product_of(x->shape, axis, x->rank())}));
}

void squeeze(OnnxNode& node) {
  Value* x = node.input(0);
  std::optional<Integers> axes = node.attribute_or_input("axes", 1);
  if (!axes || (axes->empty() && node.has("axes"))) {
    axes.emplace();
    for (int axis = 0; axis < x->rank(); ++axis) {
      const Extent& extent = x->shape[axis];
      if (extent == 1) {
        axes->push_back(axis);
      } else if (is_equal(extent, 1) != 0) {
        // The rank has to be static, so a run-time size of 1 is an error.
        node.builder.require_equal(
            is_equal(extent, 1), 0,
            fmt::format("{} must not be 1, since Squeeze without axes would drop it", extent));
      }
    }
  }
  node.set_output(node.builder.squeeze(x, *axes));
}

void unsqueeze(OnnxNode& node) {
  node.set_output(node.builder.unsqueeze(node.input(0),
                                         node.attribute_or_input("axes", 1).value_or(Integers{})));
}

void transpose(OnnxNode& node) {
  Integers reversed = sequence(0, node.input(0)->rank());
  std::ranges::reverse(reversed);
  node.set_output(node.builder.transpose(node.input(0), node.integers("perm", reversed)));
}

void expand(OnnxNode& node) {
  Builder& b = node.builder;
  const Shape asked = node.sizes_input(1);
  for (const Extent& extent : asked)
    b.require_at_most(0, extent, fmt::format("the shape {} must not be negative", asked));
  node.set_output(b.expand(node.input(0), b.broadcast_shape(node.input(0)->shape, asked)));
}

void tile(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const Shape repeats = node.sizes_input(1);
  if (std::ssize(repeats) != x->rank())
    refuse("there are {} repeats for {} axes", repeats.size(), x->rank());
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    b.require_at_most(0, repeats[axis],
                      fmt::format("the repeats {} must not be negative", repeats));
    Shape tiled = x->shape;
    tiled[axis] = tiled[axis] * repeats[axis];
    if (x->shape[axis] != 1) {
      const Extent outer = product_of(x->shape, 0, axis);
      const Extent inner = product_of(x->shape, axis, x->rank());
      x = b.reshape(b.expand(b.reshape(x, {outer, 1, inner}), {outer, repeats[axis], inner}),
                    tiled);
    }
    x = b.expand(x, tiled);
  }
  node.set_output(x);
}

std::int64_t block_size(OnnxNode& node) {
  const std::int64_t block = node.integer("blocksize");
  if (block < 1 || block > 1 << 15) refuse("blocksize is {}", block);
  if (node.input(0)->rank() != 4) refuse("the input needs rank 4");
  return block;
}

void depth_to_space(OnnxNode& node) {
  Builder& b = node.builder;
  const std::int64_t block = block_size(node);
  const Shape in = node.input(0)->shape;
  const Extent depth = floor_div(in[1], block * block);
  Value* moved =
      node.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? b.transpose(b.reshape(node.input(0), {in[0], block, block, depth, in[2], in[3]}),
                        {0, 3, 4, 1, 5, 2})
          : b.transpose(b.reshape(node.input(0), {in[0], depth, block, block, in[2], in[3]}),
                        {0, 1, 4, 2, 5, 3});
  node.set_output(b.reshape(moved, {in[0], depth, in[2] * block, in[3] * block}));
}

void space_to_depth(OnnxNode& node) {
  Builder& b = node.builder;
  const std::int64_t block = block_size(node);
  const Shape in = node.input(0)->shape;
  const Extent height = floor_div(in[2], block);
  const Extent width = floor_div(in[3], block);
  Value* blocks = b.reshape(node.input(0), {in[0], in[1], height, block, width, block});
  const bool is_depth_last = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Integers order = is_depth_last ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4};
  node.set_output(
      b.reshape(b.transpose(blocks, order), {in[0], in[1] * block * block, height, width}));
}

const Family family("Reshaping",
                    {
                        {"DepthToSpace", depth_to_space},
                        {"Expand", expand},
                        {"Flatten", flatten},
                        {"Identity", [](OnnxNode& node) { node.set_output(node.input(0)); }},
                        {"Reshape", reshape},
                        {"SpaceToDepth", space_to_depth},
                        {"Squeeze", squeeze},
                        {"Tile", tile},
                        {"Transpose", transpose},
                        {"Unsqueeze", unsqueeze},
                    });

}  // namespace
}  // namespace etch::importer
