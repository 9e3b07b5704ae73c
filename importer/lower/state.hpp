// The inputs that --state keeps from one call to the next. A state's bytes start as zeros, so a
// quantised one is kept XOR its zero point.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

class States {
 public:
  explicit States(Builder& builder) : b_(builder) {}

  // Declares the state, and gives its value at the start of a call. One with a bounded extent
  // starts empty, and the model keeps that extent too.
  Value* read(Port state, const TensorType& type);
  // Once every input is declared: a length that only states have is not the caller's to give.
  void settle_lengths();
  void write(const std::string& name, const Port& next);
  // Says that a tensor of the model has this zero point. Where the tensor is a part of a state that
  // has no one zero point, as when several caches are stacked, that part starts there.
  void note_zero_point(const Value* tensor, std::int64_t zero_point);
  // Checks all the new values, and only then stores them.
  void commit();

 private:
  struct Length {
    std::shared_ptr<Symbol> symbol;
    Value* kept;
    std::optional<Extent> next = {};
  };
  // An integer state for which the file gives no one scale and zero point.
  struct Mixed {
    Value* variable;
    Value* loaded;
    Integers zero_points = {};  // of each element; empty while all are 0
  };
  void start_at_zero_points(const Mixed& state);
  [[nodiscard]] Value* part_of_state(Value* variable, int axis, const Extent& count) const;

  Builder& b_;
  std::vector<Length> lengths_;
  std::vector<Mixed> mixed_;
  std::map<std::string, std::pair<int, std::size_t>> growing_;  // the axis, and which length it has
  std::vector<std::pair<Value*, Value*>> stores_;
};

// Between a quantised state and the bytes that hold it, which are zero at its zero point. It is its
// own inverse.
Value* about_zero_point(Builder& b, Value* stored, std::int64_t zero_point);

}  // namespace etch::importer
