// Ring buffers (line buffers), which hold only the latest rows of a taller tensor. Chains, streams
// and the caches of --state all use these.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

// Integer counters in the state, such as a ring's write position. They start at 0.
class Counters {
 public:
  // Adds a counter, and reads it at the builder's position. `next` computes its value for the next
  // call from its value in this one.
  Extent keep(Builder& b, const std::string& name, std::int64_t highest,
              const std::function<Extent(const Extent&)>& next);
  // The number of calls so far, saturating at `most`.
  Extent calls_up_to(Builder& b, std::int64_t most);
  // The calls so far, modulo `period`.
  Extent slot_of(Builder& b, std::int64_t period);

  // Stores the next values. A call that fails before this has not advanced any ring.
  void commit(Builder& b) const;

 private:
  std::vector<StoreCounter> stores_;
  std::map<std::int64_t, Extent> slots_;  // by period
};

// The same type, with an extent of `rows` along `axis`.
TensorType with_rows(const TensorType& whole, int axis, const Extent& rows);

// Row r of the tensor is stored in slot (r + origin) % (the ring's rows). The ring's size is a
// multiple of the block size, so that a block is never written across the wrap-around.
class Ring {
 public:
  struct Form {
    TensorType type;  // with the ring's own number of rows
    int axis;
    std::optional<dims> order;
  };

  // A ring in the arena, which lasts for one call. Row `first` goes in slot 0.
  Ring(Builder& b, const Form& form, const Extent& first);
  // A ring in the state. Each call adds `added` rows, and this call's first is row `first`.
  Ring(Builder& b, const Form& form, const Extent& first, std::int64_t added, Counters& counters);

  [[nodiscard]] Value* memory() const { return memory_; }
  [[nodiscard]] bool is_kept() const { return made_by<Variable>(memory_)->is_kept(); }
  // The rows from `first` on, of a tensor that has `height` of them.
  [[nodiscard]] RingRows rows(const Extent& first, const Extent& height) const {
    return {first, height, origin_};
  }
  // A view of `count` rows, which must not wrap around the end of the ring.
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

// A copy of `count` rows, which may wrap around the end of `holder`. Rows outside the tensor are
// padding, with the value `fill`.
Value* read_rows(Builder& b, Value* holder, int axis, const RingRows& rows, std::int64_t count,
                 const Constant& fill);

}  // namespace etch::importer
