#include "runner/cache.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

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

}  // namespace

bool recall_program(const std::string& key, const fs::path& program) {
  const auto cache = cache_folder();
  if (!cache) return false;
  const fs::path entry = *cache / (key + ".program");
  std::error_code error;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), error);
  return fs::copy_file(entry, program, error);
}

void remember_program(const std::string& key, const fs::path& program) {
  const auto cache = cache_folder();
  if (!cache) return;
  const fs::path entry = *cache / (key + ".program");
  std::error_code error;
  fs::create_directories(entry.parent_path(), error);
  const fs::path partial = fs::path(entry).replace_extension(fmt::format("{}.program", getpid()));
  if (fs::copy_file(program, partial, error)) fs::rename(partial, entry, error);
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
