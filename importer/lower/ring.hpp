// Ring buffers, which hold only the latest rows of a taller tensor. Chains, streams and the caches
// of --state all make theirs here.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// Whole numbers that the state keeps from call to call. They all start at 0.
class Counters {
 public:
  // Each of these reads its counter where the builder is.
  // `next` gives what the counter is to be in the next call, from what it is in this one.
  Extent keep(Builder& b, const std::string& name, std::int64_t highest,
              const std::function<Extent(const Extent&)>& next);
  // The calls so far, which stop being counted at `most`.
  Extent calls_up_to(Builder& b, std::int64_t most);
  // The calls so far, modulo `period`.
  Extent slot_of(Builder& b, std::int64_t period);

  // Stores the next values. Until then, a call that fails has not moved any ring.
  void commit(Builder& b) const;

 private:
  std::vector<StoreCounter> stores_;
  std::map<std::int64_t, Extent> slots_;  // by period
};

// With `rows` along the axis.
TensorType with_rows(const TensorType& whole, int axis, const Extent& rows);

// Row r of the tensor lies at r + origin, modulo the rows of the ring. A block of rows is written
// in one piece, so the ring's rows are a multiple of the block's.
class Ring {
 public:
  struct Form {
    TensorType type;  // with the ring's own number of rows
    int axis;
    std::optional<dims> order;
  };

  // One in the arena, whose first slot gets the row `first`.
  Ring(Builder& b, const Form& form, const Extent& first);
  // One in the state. Each call adds `added` rows, and this call's start with the row `first`.
  Ring(Builder& b, const Form& form, const Extent& first, std::int64_t added, Counters& counters);

  [[nodiscard]] Value* memory() const { return memory_; }
  [[nodiscard]] bool is_kept() const { return made_by<Variable>(memory_)->is_kept(); }
  // The rows from `first` on, of a tensor that has `height` of them.
  [[nodiscard]] RingRows rows(const Extent& first, const Extent& height) const {
    return {first, height, origin_};
  }
  // Of rows that do not run past the end of the ring.
  Value* view(Builder& b, const Extent& first, std::int64_t count) const {
    return b.ring_slice(memory_, axis_, first + origin_, count);
  }
  void write(Builder& b, const Extent& first, Value* block) const {
    b.store(view(b, first, block->shape[axis_].constant()), block);
  }

 private:
  Value* memory_;
  int axis_;
  Extent origin_;
};

// A copy of `count` rows, which may wrap around the end of `holder`. Those that lie outside their
// tensor are `fill`.
Value* read_rows(Builder& b, Value* holder, int axis, const RingRows& rows, std::int64_t count,
                 const Constant& fill);

}  // namespace etch::importer
