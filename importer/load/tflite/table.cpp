// Bounds-checked reading of FlatBuffers fields, through the library's verifier.
#include "load/tflite/table.hpp"

#include <flatbuffers/table.h>

#include <algorithm>

#include "base/error.hpp"

namespace etch::importer::tflite {
namespace {

void require(bool is_sound) {
  if (!is_sound)
    refuse("the TensorFlow Lite file is truncated or damaged, so download or convert it again");
}

// The field's offset in its table's vtable.
flatbuffers::voffset_t slot(int field) { return 4 + 2 * field; }

}  // namespace

struct Table::File {
  std::string_view bytes;
  flatbuffers::Verifier verifier{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  // Many fields may point to the same bytes, and a small file must not be able to fill the memory.
  std::size_t allowance = 16 * bytes.size() + (1 << 24);

  std::string_view charged(std::string_view part) {
    require(part.size() <= allowance);
    allowance -= part.size();
    return part;
  }

  const std::uint8_t* follow(const char* place) const {
    const std::size_t offset = verifier.VerifyOffset(place - bytes.data());
    require(offset != 0);
    return reinterpret_cast<const std::uint8_t*>(place) + offset;
  }
};

Table::Table(std::string_view file) {
  if (file.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    refuse("etch reads TensorFlow Lite files of under 2 GiB");
  *this = Table(std::shared_ptr<File>(new File{file}), &file.front());
}

Table::Table(std::shared_ptr<File> file, const char* place)
    : file_(std::move(file)),
      table_(reinterpret_cast<const flatbuffers::Table*>(file_->follow(place))) {
  require(table_->VerifyTableStart(file_->verifier) && file_->verifier.EndTable());
}

bool Table::has(int field) const { return table_ != nullptr && table_->CheckField(slot(field)); }

template <class T>
T Table::number(int field, T fallback) const {
  if (!has(field)) return fallback;
  require(table_->VerifyField<T>(file_->verifier, slot(field), sizeof(T)));
  return table_->GetField(slot(field), fallback);
}
template std::uint8_t Table::number(int, std::uint8_t) const;
template std::int32_t Table::number(int, std::int32_t) const;
template std::uint64_t Table::number(int, std::uint64_t) const;
template float Table::number(int, float) const;

std::string_view Table::elements(int field, std::size_t width) const {
  if (!has(field)) return {};
  require(table_->VerifyOffset(file_->verifier, slot(field)));
  const auto* vector = table_->GetPointer<const std::uint8_t*>(slot(field));
  require(file_->verifier.VerifyVectorOrString(vector, width));
  return file_->charged({reinterpret_cast<const char*>(vector) + sizeof(flatbuffers::uoffset_t),
                         flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector) * width});
}

template <class T>
std::vector<T> Table::list(int field) const {
  // Copied as bytes, since the verifier does not check that a list is aligned for its elements.
  const std::string_view stored = elements(field, sizeof(T));
  std::vector<T> values(stored.size() / sizeof(T));
  std::ranges::copy(stored, reinterpret_cast<char*>(values.data()));
  return values;
}
template std::vector<std::int32_t> Table::list(int) const;
template std::vector<std::int64_t> Table::list(int) const;
template std::vector<float> Table::list(int) const;

Table Table::table(int field) const {
  if (!has(field)) return {};
  require(table_->VerifyOffset(file_->verifier, slot(field)));
  return {file_, reinterpret_cast<const char*>(table_->GetAddressOf(slot(field)))};
}

std::vector<Table> Table::tables(int field) const {
  const std::string_view offsets = elements(field, sizeof(flatbuffers::uoffset_t));
  std::vector<Table> all;
  for (std::size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t))
    all.push_back({file_, &offsets[at]});
  return all;
}

std::string_view Table::bytes_at(std::uint64_t offset, std::uint64_t size) const {
  require(offset <= file_->bytes.size() && size <= file_->bytes.size() - offset);
  return file_->charged(file_->bytes.substr(offset, size));
}

}  // namespace etch::importer::tflite
