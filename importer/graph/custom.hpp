// An operator that a function of the user's computes.
#pragma once

#include "graph/statements.hpp"
#include "load/source.hpp"

namespace etch::importer {

// Its tensors are dense and row-major.
struct Custom final : Call {
  std::string header;  // its text
  std::string code;    // the same without comments or line breaks
  bool states_scratch = false;
  source::Attributes given;

  explicit Custom(std::string function) : Call(std::move(function)) {
    // Nothing is known of what it does, so two alike are not one.
    effects = returns_status = true;
  }
};

}  // namespace etch::importer
