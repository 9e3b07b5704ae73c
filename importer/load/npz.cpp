// Unpacks .npz archives with miniz.
#include "load/npz.hpp"

#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "load/npy.hpp"

namespace etch::importer {

namespace {

// Deflate's highest possible ratio. A member that claims more is refused before memory is
// allocated.
constexpr std::uint64_t best_compression = 1032;

class Archive {
 public:
  explicit Archive(std::string_view bytes) {
    require(mz_zip_reader_init_mem(&zip_, bytes.data(), bytes.size(), 0));
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip_); }

  std::vector<mz_zip_archive_file_stat> members() {
    std::vector<mz_zip_archive_file_stat> all(mz_zip_reader_get_num_files(&zip_));
    for (mz_uint index = 0; index < all.size(); ++index)
      require(mz_zip_reader_file_stat(&zip_, index, &all[index]));
    return all;
  }

  // The member's two headers have to agree, and its contents to match their checksum.
  std::string contents_of(const mz_zip_archive_file_stat& member) {
    if (member.m_is_supported == MZ_FALSE)
      refuse("it is encrypted, or compressed in a way that NumPy does not use");
    if (member.m_uncomp_size > limits::elements)
      refuse("it is past 2 GiB; save it by itself with numpy.save");
    if (member.m_uncomp_size / best_compression > member.m_comp_size) refuse("it is damaged");
    require(mz_zip_validate_file(&zip_, member.m_file_index, MZ_ZIP_FLAG_VALIDATE_HEADERS_ONLY));
    std::string bytes(member.m_uncomp_size, '\0');
    require(
        mz_zip_reader_extract_to_mem(&zip_, member.m_file_index, bytes.data(), bytes.size(), 0));
    return bytes;
  }

 private:
  void require(mz_bool succeeded) {
    if (succeeded == MZ_FALSE)
      refuse("it is truncated or damaged: {}",
             mz_zip_get_error_string(mz_zip_get_last_error(&zip_)));
  }

  mz_zip_archive zip_{};
};

// NumPy calls the arrays that it is given without names arr_0, arr_1 and so on.
std::optional<std::uint64_t> position_in(std::string_view name) {
  constexpr std::string_view prefix = "arr_";
  return name.starts_with(prefix) ? parse_number<std::uint64_t>(name.substr(prefix.size()))
                                  : std::nullopt;
}

}  // namespace

bool is_npz(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

std::vector<NamedTensor> parse_npz(std::string_view bytes) {
  Archive archive(bytes);
  std::vector<NamedTensor> arrays;
  std::set<std::string> names;
  for (const mz_zip_archive_file_stat& member : archive.members()) {
    const std::string_view file = std::data(member.m_filename);
    // Archivers add entries for folders, and that of macOS adds a folder of its own.
    if (file.ends_with('/') || file.starts_with("__MACOSX/")) continue;
    const std::string name(file.substr(0, file.size() - (file.ends_with(".npy") ? 4 : 0)));
    if (!names.insert(name).second) refuse("it holds two arrays called {:?}", name);
    try {
      const std::string contents = archive.contents_of(member);
      if (!is_npy(contents)) refuse("it is not a .npy file");
      arrays.push_back({name, parse_npy(contents)});
    } catch (const Refusal& refusal) {
      refuse("its member {:?}: {}", file, refusal.what());
    }
  }
  if (arrays.empty()) refuse("it holds no arrays");
  std::ranges::stable_sort(arrays, {},
                           [](const NamedTensor& each) { return position_in(each.name); });
  for (NamedTensor& array : arrays) {
    if (position_in(array.name)) array.name.clear();
  }
  return arrays;
}

}  // namespace etch::importer
