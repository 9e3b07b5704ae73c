// The constants of a model in C: arrays in a header or, with --weights-at-run-time, a file.
#pragma once

#include "base/files.hpp"
#include "emit/interface.hpp"

namespace etch::importer::c {

class Tables {
 public:
  explicit Tables(const Interface& model);

  // An expression for the address of these elements, which `reader` reads. Equal ones are shared.
  std::string address_of(const Constant& constant, const std::string& hint, const Step& reader);
  // An expression that reads a scalar from the file of weights.
  std::string number(const Constant& constant);

  // The text of NAME_weights.h, for a model whose weights are linked in.
  [[nodiscard]] std::string header() const;
  // NAME.weights. `code` is the C that reads it, and goes into its fingerprint.
  [[nodiscard]] Contents file(const std::string& code) const;

 private:
  struct Table {
    Constant elements;
    std::string name;
    double reads = 0;
  };
  std::string place_in_file(const Constant& constant);

  const Interface& model_;
  Identifiers identifiers_;
  std::vector<Table> tables_;
  std::map<std::pair<DType, std::string>, std::size_t> by_contents_;
  std::string file_;
  std::string layout_;  // each table's type and size, in order
};

// The C that checks a file of weights, and that finds the scales of inputs and outputs in it.
std::string weights_functions(const Interface& model);

}  // namespace etch::importer::c
