// Lowers --state, which feeds an output back to an input from one call to the next.
//
// A reset clears the state's bytes. A quantised state has to start at its zero point instead, so it
// is stored XORed with that.
#pragma once

#include "lower/builder.hpp"

namespace etch::importer {

class States {
 public:
  explicit States(Builder& builder) : b_(builder) {}

  // Declares the state, and returns its value at the start of a call. A state with a bounded
  // extent, such as a key-value cache, starts empty, and its length is kept in the state too.
  Value* read(Port state, const TensorType& type);
  // Call this once all inputs are declared. A size that only states have is then read from the
  // state, and the caller no longer passes it.
  void settle_lengths();
  void write(const std::string& name, const Port& next);
  // Reports a tensor's zero point. If the tensor is part of a state whose parts have different zero
  // points, such as several stacked caches, that part will start at this one.
  void note_zero_point(const Value* tensor, std::int64_t zero_point);
  // Stores the new values. It comes last, after every check that could fail.
  void commit();

 private:
  struct Length {
    std::shared_ptr<Symbol> symbol;
    Value* kept;
    std::optional<Extent> next = {};
  };
  // An integer state that has no single scale and zero point.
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
  // the axis that grows, and its index in `lengths_`
  std::map<std::string, std::pair<int, std::size_t>> growing_;
  std::vector<std::pair<Value*, Value*>> stores_;
};

// XORs with the zero point. This converts a quantised state to its stored form, and back.
Value* about_zero_point(Builder& b, Value* stored, std::int64_t zero_point);

}  // namespace etch::importer
