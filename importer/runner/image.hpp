// Reads the sections and symbols of a linked bare-metal program.
#pragma once

#include "base/files.hpp"

namespace etch::importer {

struct Span {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] bool contains(std::uint64_t place) const { return place - address < bytes; }
};

struct Image {
  explicit Image(const fs::path& program);

  std::map<std::string, Span> sections;
  std::map<std::string, Span> symbols;

  // The bytes of code and constants, without the harness's.
  [[nodiscard]] std::int64_t flash_bytes() const;
};

}  // namespace etch::importer
