// Prints the boundary steps of plan/boundary.hpp, and a stream's entry points. C and C++ differ
// there only in a few words, which a subclass of `Dialect` supplies.
#pragma once

#include "emit/interface.hpp"
#include "plan/boundary.hpp"

namespace etch::importer {

class Dialect {
 public:
  explicit Dialect(const Interface& interface) : model_(interface) {}
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  virtual ~Dialect() = default;

  // Returns whole lines. For an `Undo` they are the body of a function that takes the frame.
  [[nodiscard]] std::string spell_boundary(const Step& step) const;
  // `run`, `flush` and `run_steps`, each of which calls the function `advance`.
  [[nodiscard]] std::string stream_functions() const;

 protected:
  // The expression for one of the call's arguments.
  [[nodiscard]] virtual std::string argument(std::string_view name) const = 0;
  [[nodiscard]] virtual std::string size(const Extent& extent) const = 0;
  [[nodiscard]] virtual std::string byte_count(const Extent& bytes) const = 0;
  [[nodiscard]] virtual std::string address(const Buffer& buffer) const = 0;
  // Lines that end the call with this status if the condition holds.
  [[nodiscard]] virtual std::string stop_if(std::string_view condition, status code,
                                            std::string_view where) const = 0;

  const Interface& model_;

 private:
  [[nodiscard]] bool is_c() const { return model_.settings.language == Language::c; }
  [[nodiscard]] std::string actual() const { return is_c() ? "actual->" : "actual."; }
  [[nodiscard]] std::string call(std::string_view function,
                                 const std::vector<std::string>& arguments) const;
  [[nodiscard]] std::string start_of(const Span& span) const;
  [[nodiscard]] std::string bytes_of(const Span& span) const;
  [[nodiscard]] std::string moved(const Move& move) const;
  [[nodiscard]] std::string stop_if_any(std::string_view function, std::string_view row_type,
                                        const std::vector<std::string>& rows,
                                        std::string_view further, const EntryCheck& check) const;
  [[nodiscard]] std::string spell_check(const Node& node) const;
  [[nodiscard]] std::string spell_copy(const CopyPort& copy, const Value* tensor) const;
};

}  // namespace etch::importer
