// What convolutions, matrix products and poolings share in C: a register tile of accumulators, and
// the index arithmetic of a sliding window.
#pragma once

#include <functional>

#include "emit/c/step_writer.hpp"
#include "graph/layers.hpp"

namespace etch::importer::c {

// The number of rows in a tile of accumulators of this C type. It suits a core with 16 integer and
// 32 float registers.
std::int64_t tile_rows(const std::string& type);

// A tile of accumulators, as in a GEMM microkernel. Its rows are pixels or rows of a matrix, and
// its columns are output channels. The constructor opens the loop over the columns, a tile at a
// time. Each accumulator is a variable of its own, so that any compiler keeps the tile in
// registers.
class Accumulators {
 public:
  struct Form {
    Extent columns;
    std::string type;
    std::int64_t rows = 1;
    std::int64_t in_group = 0;  // if it is given, no tile spans two groups of this many columns
    std::string start = {};     // the initial value, by default 0
  };
  Accumulators(StepWriter& out, const Form& form);

  [[nodiscard]] const std::string& first() const { return first_; }
  // Calls `body` for each column of the tile. Inside it, `column`, `sum` and `lane` refer to that
  // column.
  void for_each_column(const std::function<void()>& body);
  [[nodiscard]] std::string column() const { return fmt::format("{} + {}", first_, lane_); }
  [[nodiscard]] const std::string& sum(std::int64_t row = 0) const {
    return sums_[row * width_ + lane_];
  }
  [[nodiscard]] std::int64_t lane() const { return lane_; }

  // Opens a loop over the finished sums. Unless `unrolls`, its columns stay a loop, to save flash.
  struct Total {
    std::string row;
    std::string column;
    std::string value;
  };
  Total loop_over_totals(bool unrolls = false);

 private:
  StepWriter& out_;
  Form form_;
  std::int64_t width_;
  std::int64_t lane_ = 0;
  std::string first_;
  std::string first_new_ = "0";  // a last tile that overlaps the one before repeats some columns
  std::vector<std::string> sums_;
};

// Loops along an axis of a result. `fits` gives the conditions for a whole tile of `rows` positions
// to start at a position. `body` is called to write the code for such a tile, with `fitted` set,
// and if need be again to write the code for a single position.
void in_tiles(StepWriter& out, const Extent& count, std::int64_t rows,
              const std::function<Index(const std::string& at)>& fits,
              const std::function<void(const std::string& at, bool fitted)>& body);

// The sliding window of a convolution or a pooling. A tap is one position within it.
class Window {
 public:
  Window(StepWriter& out, const Node& node, const WindowLayer& layer);

  // Opens loops over the taps and gives their counters. If `chosen` is the row-major number of one
  // tap, this opens nothing and gives that tap's coordinates.
  [[nodiscard]] Index taps(const std::string& chosen = {}, bool unrolls_last = false) const;

  // Where one tap of one output reads.
  struct Place {
    Index index;             // in the input, at channel 0
    std::string inside;      // the condition that it is not padding; empty if it never is
    std::string in_padding;  // the condition that `ceil_mode` has not put it past the padding

    [[nodiscard]] Index of(const std::string& channel) const;
  };
  [[nodiscard]] Place place(const Index& at, const Index& tap) const;
  // The conditions that no window of the results from `first` to `last` touches the padding.
  [[nodiscard]] Index interior(const Index& first, const Index& last) const;

 private:
  struct Axis {
    rules::window_axis along;
    Extent before;  // the padding, which with `auto_pad` may follow the height
    Extent after;
    Extent height;
    bool is_ring;
    bool may_touch_padding;
  };
  [[nodiscard]] std::string row_of(const Index& at, std::size_t axis) const;

  StepWriter& out_;
  const Node& node_;
  const WindowLayer& layer_;
  std::vector<Axis> axes_;
};

// Writes a GEMM of the node's two inputs, with accumulators of `type`. `result` turns a finished
// sum into an element of the output.
using Accumulate = std::function<std::string(const std::string& sum, const std::string& left,
                                             const std::string& right)>;
void multiply_matrices(StepWriter& out, const Node& node, const std::string& type,
                       const Accumulate& accumulate,
                       const std::function<std::string(const std::string&)>& result);

}  // namespace etch::importer::c
