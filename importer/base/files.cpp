#include "base/files.hpp"

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

#include "base/error.hpp"

namespace etch::importer {

namespace {

void replace_files(const Files& files, const fs::path& folder) {
  const TemporaryFolder staging(folder);
  std::vector<fs::path> changed;
  for (const auto& [name, contents] : files) {
    const fs::path target = folder / name;
    for (fs::path above = fs::path(name).parent_path(); !above.empty();
         above = above.parent_path()) {
      if (fs::exists(folder / above) && !fs::is_directory(folder / above)) {
        refuse("cannot write {}: {} is not a folder", target.string(), (folder / above).string());
      }
    }
    if (fs::is_directory(target)) refuse("cannot write {}: it is a folder", target.string());
    if (has_contents(target, contents)) continue;
    write_file(staging.path() / std::to_string(changed.size()), contents);
    changed.push_back(target);
  }
  for (const fs::path& target : changed) fs::create_directories(target.parent_path());
  for (std::size_t index = 0; index < changed.size(); ++index) {
    fs::rename(staging.path() / std::to_string(index), changed[index]);
  }
}

}  // namespace

std::vector<std::string_view> Contents::pieces() const {
  std::vector<std::string_view> all{text};
  all.insert(all.end(), borrowed.begin(), borrowed.end());
  return all;
}

std::size_t Contents::size() const {
  std::size_t bytes = 0;
  for (const std::string_view piece : pieces()) bytes += piece.size();
  return bytes;
}

std::string read_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) refuse("cannot read {}: {}", path.string(), error.message());
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents))) {
    refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return contents;
}

bool has_contents(const fs::path& path, const Contents& contents) {
  if (!fs::is_regular_file(path) || fs::file_size(path) != contents.size()) return false;
  std::ifstream file(path, std::ios::binary);
  for (std::string_view piece : contents.pieces()) {
    for (std::string part; !piece.empty(); piece.remove_prefix(part.size())) {
      part.resize(std::min<std::size_t>(piece.size(), 1 << 20));
      if (!file.read(part.data(), std::ssize(part)) || !piece.starts_with(part)) return false;
    }
  }
  return true;
}

void write_file(const fs::path& path, const Contents& contents) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view piece : contents.pieces()) file << piece;
  file.close();
  if (!file) refuse("cannot write {}: {}", path.string(), std::strerror(errno));
}

void publish(const Files& files, const fs::path& folder) {
  const DeferredInterrupts deferred;
  fs::path created;
  for (fs::path above = fs::weakly_canonical(fs::absolute(folder));
       !fs::exists(fs::symlink_status(above)); above = above.parent_path()) {
    created = above;
  }
  try {
    fs::create_directories(fs::weakly_canonical(folder));
    replace_files(files, fs::weakly_canonical(folder));
  } catch (...) {
    std::error_code ignored;
    if (!created.empty()) fs::remove_all(created, ignored);
    throw;
  }
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string pattern = (fs::absolute(parent) / ".etch-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) {
    refuse("cannot write to {}: {}", parent.string(), std::strerror(errno));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path resource_folder() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path() / "share" / "etch";
}

}  // namespace etch::importer
