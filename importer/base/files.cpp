// File input and output. `publish` writes into a staging folder, then renames the files into place.
#include "base/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace etch::importer {

namespace {

constexpr std::string_view staging_prefix = ".etch-";

// Only the process that holds the lock creates staging folders, so any that exist when the lock is
// taken were left by a process that was killed.
void remove_staging_folders(const fs::path& folder) {
  const auto is_staged = [](const fs::directory_entry& file) {
    return file.path().filename().string().find_first_not_of("0123456789") == std::string::npos;
  };
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(staging_prefix) && name.size() == staging_prefix.size() + 6 &&
        fs::is_directory(entry.symlink_status()) &&
        std::ranges::all_of(fs::directory_iterator(entry, ignored), is_staged)) {
      fs::remove_all(entry, ignored);
    }
  }
}

void check_can_write(const fs::path& folder, const fs::path& name) {
  const fs::path target = folder / name;
  for (fs::path above = name.parent_path(); !above.empty(); above = above.parent_path()) {
    if (fs::exists(folder / above) && !fs::is_directory(folder / above))
      refuse("cannot write {}: {} is not a folder", target.string(), (folder / above).string());
  }
  if (fs::is_directory(target)) refuse("cannot write {}: it is a folder", target.string());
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

std::string checksum(const Contents& contents) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::string_view piece : contents.pieces()) {
    for (const char each : piece) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001B3;
  }
  return fmt::format("{:016x}", hash);
}

void refuse_lfs_pointer(std::string_view start) {
  if (start.starts_with("version https://git-lfs"))
    refuse("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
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

LockedFolder::LockedFolder(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  // The previous holder of the lock may have removed the folder while we waited. If so, try again.
  for (struct stat held{}; held.st_nlink == 0;) {
    if (descriptor_ >= 0) close(descriptor_);
    created_.clear();
    for (fs::path above = path_; !fs::exists(fs::symlink_status(above));)
      created_ = std::exchange(above, above.parent_path());
    fs::create_directories(path_);
    descriptor_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 || flock(descriptor_, LOCK_EX) != 0 || fstat(descriptor_, &held) != 0)
      refuse("cannot lock {}: {}", path_.string(), std::strerror(errno));
  }
  remove_staging_folders(path_);
}

LockedFolder::~LockedFolder() {
  std::error_code not_empty;
  for (fs::path next = path_; !created_.empty() && fs::remove(next, not_empty) && next != created_;)
    next = next.parent_path();
  close(descriptor_);
}

void LockedFolder::publish(const Files& files, const Files& journal,
                           const std::string& keystone) const {
  const TemporaryFolder staging(path_, staging_prefix);
  using Moves = std::vector<std::pair<fs::path, fs::path>>;
  int count = 0;
  const auto spare_name = [&] { return staging.path() / std::to_string(count++); };
  const auto stage = [&](Moves& moves, const std::string& name, const Contents& contents) {
    write_file(moves.emplace_back(spare_name(), path_ / name).first, contents);
  };

  Moves first;
  Moves middle;
  Moves last;
  for (const auto& [name, contents] : files) {
    check_can_write(path_, name);
    if (!has_contents(path_ / name, contents))
      stage(name == keystone || journal.contains(name) ? last : middle, name, contents);
  }
  if (middle.empty() && last.empty()) return;
  for (const auto& [name, contents] : journal) {
    if (!has_contents(path_ / name, files.at(name))) stage(first, name, contents);
  }
  if (!middle.empty() && files.contains(keystone) && fs::is_regular_file(path_ / keystone)) {
    first.emplace_back(path_ / keystone, spare_name());
    if (has_contents(path_ / keystone, files.at(keystone)))
      last.emplace_back(first.back().second, path_ / keystone);
  }
  for (const auto& [from, to] : middle) fs::create_directories(to.parent_path());
  for (const Moves& moves : {first, middle, last}) {
    for (const auto& [from, to] : moves) fs::rename(from, to);
  }
}

TemporaryFolder::TemporaryFolder(const fs::path& parent, std::string_view prefix) {
  std::string pattern = (fs::absolute(parent) / prefix).string() + "XXXXXX";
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
