// Stores programs with a checksum, and evicts the least recently used past 1 GiB.
#include "runner/cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.hpp"

namespace etch::importer {

namespace {

constexpr std::uintmax_t cache_bytes = std::uintmax_t{1} << 30U;

std::optional<fs::path> cache_folder() {
  const auto set = [](const char* name) {
    return std::getenv(name) != nullptr && *std::getenv(name) != '\0';
  };
  if (set("ETCH_CACHE_DIR")) return std::getenv("ETCH_CACHE_DIR");
  if (set("XDG_CACHE_HOME")) return fs::path(std::getenv("XDG_CACHE_HOME")) / "etch";
  if (set("HOME")) return fs::path(std::getenv("HOME")) / ".cache" / "etch";
  return std::nullopt;
}

std::string seal(const std::string& key, std::string_view program) {
  Contents both(key);
  both.borrowed = {program};
  return checksum(both);
}

}  // namespace

bool recall_program(const std::string& key, const fs::path& program) {
  const auto cache = cache_folder();
  if (!cache) return false;
  const fs::path entry = *cache / (key + ".program");
  std::error_code error;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
  try {
    // An entry is the program, followed by a checksum of its key and its bytes.
    std::string bytes = read_file(entry);
    const std::size_t size = bytes.size() - std::min(bytes.size(), checksum({}).size());
    if (bytes.substr(size) != seal(key, std::string_view(bytes).substr(0, size))) return false;
    bytes.resize(size);
    write_file(program, std::move(bytes));
  } catch (const Refusal&) {
    return false;
  }
  fs::permissions(program, fs::perms::owner_all);
  return true;
}

void remember_program(const std::string& key, const fs::path& program) {
  const auto cache = cache_folder();
  if (!cache) return;
  const fs::path entry = *cache / (key + ".program");
  std::error_code error;
  fs::create_directories(entry.parent_path(), error);
  const fs::path partial = fs::path(entry).replace_extension(fmt::format("{}.program", getpid()));
  try {
    Contents sealed(read_file(program));
    const std::string sum = seal(key, sealed.text);
    sealed.borrowed = {sum};
    write_file(partial, sealed);
    if (fs::is_directory(entry, error)) fs::remove_all(entry, error);
    fs::rename(partial, entry, error);
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): the cache is only a help.
  }
  fs::remove(partial, error);

  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const auto& file : fs::directory_iterator(entry.parent_path(), error)) {
    if (file.path().extension() == ".program")
      entries.emplace_back(file.last_write_time(error), file.path());
  }
  std::ranges::sort(entries, std::greater{});
  std::uintmax_t kept = 0;
  for (const auto& [time, path] : entries) {
    const std::uintmax_t size = fs::file_size(path, error);
    kept += error ? 0 : size;
    if (kept > cache_bytes) fs::remove(path, error);
  }
}

}  // namespace etch::importer
