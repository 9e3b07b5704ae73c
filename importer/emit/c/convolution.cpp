// Convolutions and matrix products in C. They are direct loops with no im2col, tiled so that each
// loaded input or weight is used for a whole row or column of accumulators.
#include "emit/c/filters.hpp"
#include "emit/c/narrow.hpp"

namespace etch::importer::c {
namespace {

// The number of rows for a tile along an axis of this extent.
std::int64_t rows_along(const Extent& extent, const std::string& type) {
  std::int64_t rows = tile_rows(type);
  // Leftover positions go one at a time, which is slower, so at most a third may be left over.
  while (rows > 1 && extent.bound() % rows * 3 > extent.bound()) --rows;
  return rows;
}

Index shifted(Index at, int axis, const std::string& by) {
  at[axis] += " + " + by;
  return at;
}

// The interior, where no window touches the padding, takes several pixels at a time and tests
// nothing. The border takes one at a time, and tests each tap.
class Convolution {
 public:
  Convolution(StepWriter& out, const Node& node, const Conv& conv)
      : out_(out),
        node_(node),
        conv_(conv),
        shape_(Conv::filter_shape(node)),
        image_(out.array_of(node.inputs[0])),
        narrow_(NarrowMatrix::of(out, node.inputs[1])),
        filters_(narrow_ ? Filters{} : filters_of(out, node)),
        window_(out, node, conv),
        is_depthwise_(conv.is_depthwise(node)) {
    const Shape& result = node.output()->shape;
    for (int axis = 2; axis < std::ssize(result); ++axis) {
      if (result[axis].bound() >= result[axis_].bound()) axis_ = axis;
    }
  }

  void write() {
    const Extent& length = node_.output()->shape[axis_];
    const std::int64_t rows = rows_along(length, filters_.sum_type);
    Index at = out_.outer_loops(node_, only(1) | only(axis_));
    // With one pixel to a tile and many channels, testing each tap for padding costs little. So the
    // interior gets no code of its own.
    if (rows == 1 && shape_[1] >= 8) {
      at[axis_] = out_.loop(length, "at");
      return write_tile(at, 1, false);
    }
    in_tiles(
        out_, length, rows,
        [&](const std::string& first) {
          at[axis_] = first;
          return window_.interior(at, shifted(at, axis_, std::to_string(rows - 1)));
        },
        [&](const std::string& first, bool is_interior) {
          at[axis_] = first;
          write_tile(at, is_interior ? rows : 1, is_interior);
        });
  }

 private:
  // Gives the input element that one row of the tile reads from a channel.
  using Input = std::function<std::string(std::int64_t row, const std::string& channel)>;

  void accumulate(Accumulators& sums, std::int64_t rows, const std::string& channel,
                  const Input& input, const NarrowMatrix::Weight& weight) {
    const std::string first = fmt::format("({}) / {} * {}", conv_.groups == 1 ? "0" : sums.first(),
                                          shape_[0] / conv_.groups, shape_[1]);
    const std::string widening = is_floating(image_.type) ? "" : '(' + filters_.sum_type + ')';
    Index values(rows);
    for (std::int64_t row = 0; !is_depthwise_ && row < rows; ++row)
      values[row] = out_.let(filters_.sum_type, input(row, first + " + " + channel), "value");
    sums.for_each_column([&] {
      const std::string factor =
          rows == 1 ? weight() : out_.let(filters_.sum_type, weight(), "weight");
      for (std::int64_t row = 0; row < rows; ++row) {
        const std::string value =
            is_depthwise_ ? widening + input(row, sums.column()) : values[row];
        out_.line("{} += {} * {};", sums.sum(row), value, factor);
      }
    });
  }

  [[nodiscard]] std::vector<Window::Place> places(const Index& at, std::int64_t rows,
                                                  const Index& tap) const {
    std::vector<Window::Place> all;
    all.reserve(rows);
    for (std::int64_t row = 0; row < rows; ++row)
      all.push_back(window_.place(shifted(at, axis_, std::to_string(row)), tap));
    return all;
  }

  [[nodiscard]] std::string unpacked_weight(std::string weight, const std::string& filter) const {
    if (filters_.is_paired) {
      weight = fmt::format("(etch_bit_field({}, {}, 4) - 8)", weight,
                           simplified(fmt::format("({}) % 2", filter)));
    }
    return filters_.offsets ? fmt::format("({} + {})", weight, filters_.offsets->load({filter}))
                            : weight;
  }

  void sum_plain(Accumulators& sums, const Index& at, std::int64_t rows, bool is_interior) {
    const int depth = out_.depth();
    const Index tap = window_.taps({}, is_interior && shape_[1] == 1);
    const auto where = places(at, rows, tap);
    const auto over_channels = [&](bool is_padding) {
      const int outside = out_.depth();
      if (rows > 1 && shape_[1] >= 8 && shape_[1] % 2 == 0) out_.line("ETCH_UNROLL_TWICE");
      const std::string channel = out_.loop(shape_[1], "k");
      const auto in_filters = [&](const std::string& filter) {
        Index index{filters_.is_paired ? fmt::format("({}) / 2", filter) : filter, channel};
        index.insert(index.end(), tap.begin(), tap.end());
        return index;
      };
      const Array weights = out_.rebased(filters_.weights, in_filters(sums.first()), "filter");
      const Array image =
          is_depthwise_ ? out_.rebased(image_, where[0].of(sums.first()), "pixel") : image_;
      accumulate(
          sums, rows, channel,
          [&](std::int64_t row, const std::string& own) {
            return is_padding ? filters_.padding : image.load(where[row].of(own));
          },
          [&] { return unpacked_weight(weights.load(in_filters(sums.column())), sums.column()); });
      out_.close_to(outside);
    };
    const bool tests = !is_interior && !where[0].inside.empty();
    if (tests) out_.open(fmt::format("if ({})", where[0].inside));
    over_channels(false);
    if (tests && !filters_.padding.empty()) {
      out_.otherwise();
      over_channels(true);
    }
    out_.close_to(depth);
  }

  // Weight-only quantised filters are read in the order of their blocks, which may span taps.
  void sum_narrow(Accumulators& sums, const Index& at, std::int64_t rows, bool is_interior) {
    narrow_->for_each_weight(
        sums, "0", [&](const std::string& k, const NarrowMatrix::Weight& weight) {
          const auto where = places(at, rows, window_.taps(fmt::format("{} / {}", k, shape_[1])));
          if (!is_interior && !where[0].inside.empty())
            out_.open(fmt::format("if ({})", where[0].inside));
          const bool has_one_tap = narrow_->layout().depth == shape_[1];
          accumulate(
              sums, rows, has_one_tap ? k : fmt::format("{} % {}", k, shape_[1]),
              [&](std::int64_t row, const std::string& channel) {
                return image_.load(where[row].of(channel));
              },
              weight);
        });
  }

  void write_tile(const Index& at, std::int64_t rows, bool is_interior) {
    Accumulators sums(out_, {.columns = shape_[0],
                             .type = filters_.sum_type,
                             .rows = rows,
                             .in_group = is_depthwise_ ? 0 : shape_[0] / conv_.groups});
    if (narrow_) {
      sum_narrow(sums, at, rows, is_interior);
    } else {
      sum_plain(sums, at, rows, is_interior);
    }
    constexpr std::int64_t short_sum = 32;
    const Accumulators::Total total =
        sums.loop_over_totals(is_interior && checked_count(shape_) <= short_sum * shape_[0]);
    Index own = shifted(at, axis_, total.row);
    own[1] = total.column;
    out_.finish_with(
        node_, own,
        out_.let(value_type(node_.output()->type), filters_.result(total.value, own[1])));
  }

  StepWriter& out_;
  const Node& node_;
  const Conv& conv_;
  Integers shape_;
  Array image_;
  std::optional<NarrowMatrix> narrow_;
  Filters filters_;
  Window window_;
  bool is_depthwise_;
  int axis_ = 0;  // of the result, along which the rows of a tile lie
};

void write_matmul(StepWriter& out, const Node& node) {
  const Value& result = *node.output();
  if (node.inputs[1]->packing != nullptr) StepWriter::cannot_print(node);
  const std::string type = value_type(result.type);
  const DType sum_type = is_half_precision(result.type) ? DType::float32 : result.type;
  multiply_matrices(
      out, node, type,
      [&](const std::string& sum, const std::string& left, const std::string& right) {
        const std::string product = applied(Fn::multiply, sum_type, {left, right}).value();
        return applied(Fn::add, sum_type, {sum, product}).value();
      },
      std::identity{});
}

}  // namespace

void multiply_matrices(StepWriter& out, const Node& node, const std::string& type,
                       const Accumulate& accumulate,
                       const std::function<std::string(const std::string&)>& result) {
  const Value& product = *node.output();
  const int down = product.rank() - 2;
  const Index outer = out.outer_loops(node, only(down) | only(down + 1));
  const auto element = [&](int input, const std::string& row, const std::string& column) {
    const Array matrices = out.array_of(node.inputs[input]);
    Index index = broadcast(out, outer, product.shape, matrices.shape);
    index[down] = row;
    index[down + 1] = column;
    return out.let(type, matrices.load(index), input == 0 ? "value" : "weight");
  };
  const std::int64_t most = rows_along(product.shape[down], type);
  const auto write_tile = [&](const std::string& first, bool is_whole) {
    const std::int64_t rows = is_whole ? most : 1;
    Accumulators sums(out, {.columns = product.shape.back(), .type = type, .rows = rows});
    const int depth = out.depth();
    const std::string k = out.loop(node.inputs[0]->shape.back(), "k");
    Index values;
    for (std::int64_t row = 0; row < rows; ++row)
      values.push_back(element(0, fmt::format("{} + {}", first, row), k));
    sums.for_each_column([&] {
      const std::string weight = element(1, k, sums.column());
      for (std::int64_t row = 0; row < rows; ++row)
        out.line("{} = {};", sums.sum(row), accumulate(sums.sum(row), values[row], weight));
    });
    out.close_to(depth);
    const Accumulators::Total total = sums.loop_over_totals();
    Index at = outer;
    at[down] = first + " + " + total.row;
    at[down + 1] = total.column;
    out.finish_with(node, at, out.let(value_type(product.type), result(total.value)));
  };
  in_tiles(out, product.shape[down], most, [](const std::string&) { return Index{}; }, write_tile);
}

bool write_product(StepWriter& out) {
  const Node& node = out.step.leader();
  if (const auto* conv = node.as<Conv>()) {
    Convolution(out, node, *conv).write();
  } else if (node.as<MatMul>() != nullptr) {
    write_matmul(out, node);
  } else {
    return false;
  }
  return true;
}

}  // namespace etch::importer::c
