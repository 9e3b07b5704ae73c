// A table of a FlatBuffers file, whose fields are read by number. The library's verifier checks
// each field as it is read, so no schema is needed and a damaged file is only ever a refusal.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace flatbuffers {
class Table;
}

namespace etch::importer::tflite {

class Table {
 public:
  // One that is absent, all of whose fields have their defaults.
  Table() = default;
  // The root of a file. The bytes have to outlive every table and view that is read from them.
  explicit Table(std::string_view file);

  [[nodiscard]] bool has(int field) const;
  // Enumerations and flags are bytes.
  template <class T>
  [[nodiscard]] T number(int field, T fallback = {}) const;
  [[nodiscard]] int integer(int field, int fallback = 0) const { return number(field, fallback); }
  [[nodiscard]] int byte(int field) const { return number<std::uint8_t>(field); }
  [[nodiscard]] bool flag(int field) const { return byte(field) != 0; }

  // Each of these is empty if the field is absent.
  template <class T>
  [[nodiscard]] std::vector<T> list(int field) const;
  [[nodiscard]] std::string_view bytes(int field) const { return elements(field, 1); }
  [[nodiscard]] Table table(int field) const;
  [[nodiscard]] std::vector<Table> tables(int field) const;

  // Bytes by their place in the file. Large files keep their weights after the tables.
  [[nodiscard]] std::string_view bytes_at(std::uint64_t offset, std::uint64_t size) const;

 private:
  struct File;

  // The table that the offset at `place` points to.
  Table(std::shared_ptr<File> file, const char* place);
  [[nodiscard]] std::string_view elements(int field, std::size_t width) const;

  std::shared_ptr<File> file_;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace etch::importer::tflite
