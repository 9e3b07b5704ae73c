// Element-wise work on rows that would leave much of a vector empty, such as the few channels of a
// pixel. Such rows are joined end to end, a block at a time. An operand whose rows do not already
// lie so is *staged*: it is copied to a buffer on the stack first or, if it is the destination,
// from one afterwards.
#pragma once

#include "etch/expr/loops.hpp"
#include "etch/simd/copy_rows.hpp"

namespace etch::ETCH_BUILD::detail {

// The defaults of an element-wise layer, which derives from this and hides those that differ.
struct row_defaults {
  // How many elements it takes in each vector, given rows of `length`. With 1, none are joined.
  template <class Integers>
  static constexpr index_t step(index_t /*length*/) {
    return 1;
  }
  // Scalar arithmetic still gains from joining rows that are shorter than about this.
  static constexpr index_t scalar_step = spares_code ? 1 : 4;
  // Its operands from this slot on are only addresses, and must be the same in every row.
  static constexpr int first_address = 32;
};

// The plan for the last two loops of a statement whose sizes are constants.
template <int Slots>
struct joined_rows {
  // An element's size in bytes, and the elements from row to row and from column to column.
  struct operand {
    index_t size = 0, pitch = 0, stride = 0;
    bool is_staged = false;
  };

  index_t length = 0;  // of a row
  index_t count = 0;   // of rows
  index_t block = 1;   // the rows that are joined; 1 if none are
  operand of[Slots] = {};

  // Rows is the layer: see `row_defaults`.
  template <class Rows, class Integers>
  constexpr joined_rows(const loop_plan<Slots>& plan, const dims& extents, Rows /*layer*/,
                        Integers /*back_end*/) {
    constexpr bool permutes = Integers::lanes::permutes;
    constexpr int first_address = Rows::first_address;
    const int inner = plan.rank - 1;
    length = plan.extent(extents, inner);
    const index_t step = Rows::template step<Integers>(length);
    if (step == 1 || inner == 0 || plan.mode(0, inner) != access::contiguous) return;
    count = plan.extent(extents, inner - 1);
    if (length % step == 0 || length > 2 * step) return;
    // Scalars gain less, so it takes more rows to pay for the code.
    if (count < (Integers::vector::lanes > 1 ? 4 : 64)) return;
    for (int slot = 0; slot < Slots; ++slot) {
      const slot_layout& layout = plan.layout_of(slot);
      const index_t pitch = layout.strides[plan.innermost[inner - 1]];
      const index_t stride = layout.strides[plan.innermost[inner]];
      const bool is_joined = stride <= 1 && pitch == stride * length;
      of[slot] = {layout.element_bytes, pitch, stride, slot < first_address && !is_joined};
      if (stride < 0 || pitch < (slot == 0 ? length : 0)) return;
      // With a permutation, rows that lie far apart take as long to copy as to work on where they
      // are.
      if (permutes && of[slot].is_staged && stride == 1 && pitch + length > step && pitch > 0)
        return;
      // Without one, elements that lie apart take too long to copy.
      if (slot < first_address ? stride > 1 && !permutes : pitch != 0) return;
    }
    block = min_of(max_of(4 * step, 128) / length, count);
    // A slightly smaller block is better if it is whole vectors.
    for (index_t fewer = block; block < count && 2 * fewer > block; --fewer) {
      if (fewer * length % step != 0) continue;
      block = fewer;
      break;
    }
  }

  [[nodiscard]] constexpr bool stages(int slot) const { return block > 1 && of[slot].is_staged; }
};

// One operand's part in the blocks. Slot 0 is the destination.
template <class Integers, const auto& Joined, int Slot>
class block_operand {
  static constexpr auto own = Joined.of[Slot];
  static constexpr index_t row_bytes = Joined.length * own.size;
  static constexpr index_t pitch = own.pitch * own.size;

 public:
  static constexpr index_t byte_stride = (own.is_staged ? 1 : own.stride) * own.size;

  // Where the block that starts at row `first` is to be read or written.
  ETCH_INLINE char* open(char* start, index_t first, [[maybe_unused]] index_t rows) {
    if constexpr (own.is_staged && Slot > 0) {
      // Rows that are all alike are still there from the first block.
      if (first == 0 || pitch != 0) {
        simd::copy_rows<Integers, own.size, Joined.length, row_bytes, pitch, own.stride * own.size>(
            buffer_, start + first * pitch, rows);
      }
    }
    return own.is_staged ? buffer_ : start + first * pitch;
  }
  ETCH_INLINE void close([[maybe_unused]] char* start, [[maybe_unused]] index_t first,
                         [[maybe_unused]] index_t rows) {
    if constexpr (own.is_staged && Slot == 0) {
      simd::copy_rows<Integers, own.size, Joined.length, pitch, row_bytes, own.size>(
          start + first * pitch, buffer_, rows);
    }
  }
  // Where the memory that `open` gives stops.
  ETCH_INLINE const std::int8_t* end(const std::int8_t* of_operand) {
    return own.is_staged ? reinterpret_cast<std::int8_t*>(buffer_ + sizeof buffer_) : of_operand;
  }

 private:
  // It is whole vectors, so that the last load needs no care.
  alignas(own.size) char buffer_[own.is_staged
                                     ? round_up(Joined.block * row_bytes, Integers::lanes::bytes)
                                     : 1];
};

template <class Integers, const auto& Joined>
struct joined_blocks {
  // Calls `body(addresses, byte strides, ends, length)` for each block, as for a single row.
  template <class Body, int... Slot>
  ETCH_INLINE static void for_each(const addresses<sizeof...(Slot)>& start,
                                   const std::int8_t* const* ends, Body body,
                                   std::integer_sequence<int, Slot...> /*all*/) {
    struct operands : block_operand<Integers, Joined, Slot>... {};
    operands all;
    const index_t strides[] = {block_operand<Integers, Joined, Slot>::byte_stride...};
    const std::int8_t* const limits[] = {
        static_cast<block_operand<Integers, Joined, Slot>&>(all).end(ends[Slot])...};
    for (index_t first = 0; first < Joined.count; first += Joined.block) {
      const index_t rows = Joined.count % Joined.block == 0
                               ? Joined.block
                               : min_of(Joined.block, Joined.count - first);
      const addresses<sizeof...(Slot)> at{
          {static_cast<block_operand<Integers, Joined, Slot>&>(all).open(start.of[Slot], first,
                                                                         rows)...}};
      body(at, strides, limits, rows * Joined.length);
      static_cast<block_operand<Integers, Joined, 0>&>(all).close(start.of[0], first, rows);
    }
  }
};

}  // namespace etch::ETCH_BUILD::detail
