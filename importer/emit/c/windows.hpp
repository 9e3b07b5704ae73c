// What convolutions, products and poolings share in C: a tile of sums, and the taps of a window.
#pragma once

#include <functional>

#include "emit/c/step_writer.hpp"
#include "graph/layers.hpp"

namespace etch::importer::c {

// How many rows of a tile of sums of this C type suit a core with 16 integer and 32 float
// registers.
std::int64_t tile_rows(const std::string& type);

// Opens a loop over the columns of a result, a few at a time, and starts a tile of sums for those.
// Each sum is a variable of its own, so that any compiler keeps the tile in registers.
class Sums {
 public:
  struct Form {
    Extent columns;
    std::string type;
    std::int64_t rows = 1;
    std::int64_t in_group = 0;  // if it is given, no tile spans two groups of this many columns
    std::string start = {};     // by default 0
  };
  Sums(StepWriter& out, const Form& form);

  [[nodiscard]] const std::string& first() const { return first_; }
  // Calls `body` for each column of the tile, where the next three have a meaning.
  void each(const std::function<void()>& body);
  [[nodiscard]] std::string column() const { return fmt::format("{} + {}", first_, lane_); }
  [[nodiscard]] const std::string& sum(std::int64_t row = 0) const {
    return sums_[row * width_ + lane_];
  }
  [[nodiscard]] std::int64_t lane() const { return lane_; }

  // Opens a loop over the finished sums. Unless `is_hot`, that is left rolled to save flash.
  struct Total {
    std::string row;
    std::string column;
    std::string value;
  };
  Total totals(bool is_hot = false);

 private:
  StepWriter& out_;
  Form form_;
  std::int64_t width_;
  std::int64_t lane_ = 0;
  std::string first_;
  std::string first_new_ = "0";  // a last tile that overlaps the one before repeats some columns
  std::vector<std::string> sums_;
};

// Loops along an axis of a result, `rows` positions at a time where `fits` holds of the first, and
// elsewhere singly. `fits` gives a list of conditions. `body` is told whether they hold.
void in_tiles(StepWriter& out, const Extent& count, std::int64_t rows,
              const std::function<Index(const std::string& at)>& fits,
              const std::function<void(const std::string& at, bool fitted)>& body);

// A window over the positions of a layer's input.
class Window {
 public:
  Window(StepWriter& out, const Node& node, const WindowLayer& layer);

  // Opens loops over the taps, unless one is `chosen` by its row-major number.
  [[nodiscard]] Index taps(const std::string& chosen = {}, bool unrolls_last = false) const;

  struct Place {
    Index index;             // in the input, at channel 0
    std::string inside;      // the condition that it is on the input; empty if it always is
    std::string in_padding;  // and that it is no further than the padding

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
    bool may_leave;
  };
  [[nodiscard]] std::string row_of(const Index& at, std::size_t axis) const;

  StepWriter& out_;
  const Node& node_;
  const WindowLayer& layer_;
  std::vector<Axis> axes_;
};

// The loops of a product of the node's two inputs, with sums of `type`.
using Accumulate = std::function<std::string(const std::string& sum, const std::string& left,
                                             const std::string& right)>;
void multiply_matrices(StepWriter& out, const Node& node, const std::string& type,
                       const Accumulate& accumulate,
                       const std::function<std::string(const std::string&)>& result);

}  // namespace etch::importer::c
