// A custom operator, which calls a function in a header that the user supplies.
#pragma once

#include "graph/call.hpp"
#include "load/source.hpp"

namespace etch::importer {

// Its tensors are dense and row-major.
struct Custom final : Call {
  std::string header;  // the header's contents
  std::string code;    // the same without comments or line breaks
  bool states_scratch = false;
  std::int64_t scratch = 0;
  source::Attributes given;

  explicit Custom(std::string function) : Call(std::move(function), {}, {}, returns_status) {}
  // The function may have side effects, so identical calls must not be merged.
  [[nodiscard]] bool has_effects() const override { return true; }
  [[nodiscard]] std::int64_t scratch_bytes(const Node& /*node*/, const Surroundings& /*around*/,
                                           const Settings& /*settings*/) const override {
    return scratch;
  }
};

}  // namespace etch::importer
