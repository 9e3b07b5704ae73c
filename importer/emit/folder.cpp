#include "emit/folder.hpp"

#include <algorithm>
#include <ranges>
#include <sstream>

#include "base/error.hpp"
#include "emit/names.hpp"

namespace etch::importer {

namespace {

constexpr std::string_view heading =
    "# The files that etch wrote for this model. It replaces or removes no others.";
constexpr std::string_view extension = ".manifest";

// FNV-1a, which unlike std::hash is the same on every machine.
std::string checksum(const Contents& contents) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::string_view piece : contents.pieces()) {
    for (const char each : piece) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001B3;
  }
  return fmt::format("{:016x}", hash);
}

bool stays_inside(const fs::path& file) {
  return file.is_relative() && std::ranges::count(file, fs::path("..")) == 0;
}

}  // namespace

OutputFolder::OutputFolder(fs::path path) : path_(std::move(path)) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(path_, absent)) {
    const std::string model = entry.path().stem().string();
    if (entry.path().extension() != extension || !entry.is_regular_file() ||
        model != model_identifier(model)) {
      continue;
    }
    std::istringstream lines(read_file(entry.path()));
    if (std::string first; !std::getline(lines, first) || first != heading) continue;
    Checksums& checksums = manifests_[model];
    for (std::string sum, file; lines >> sum >> file;) {
      if (stays_inside(file)) checksums[file] = sum;
    }
  }
}

std::set<std::string> OutputFolder::models() const {
  const auto names = std::views::keys(manifests_);
  return {names.begin(), names.end()};
}

bool OutputFolder::may_replace(const std::string& file) const {
  const fs::file_status status = fs::symlink_status(path_ / file);
  if (!fs::is_regular_file(status)) return !fs::exists(status);
  if (file.ends_with(extension)) return manifests_.contains(fs::path(file).stem().string());
  const std::string sum = checksum(read_file(path_ / file));
  return std::ranges::any_of(std::views::values(manifests_), [&](const Checksums& checksums) {
    return checksums.contains(file) && checksums.at(file) == sum;
  });
}

void OutputFolder::write(const std::string& model, Files files) const {
  std::string manifest = fmt::format("{}\n", heading);
  for (const auto& [file, contents] : files)
    manifest += fmt::format("{} {}\n", checksum(contents), file);
  files[model + std::string(extension)] = manifest;
  for (const auto& [file, contents] : files) {
    const fs::path target = path_ / file;
    if (has_contents(target, contents) || may_replace(file)) continue;
    refuse(
        "{} is in the way: etch did not write it, or it has been edited since. Move it, or choose "
        "another -o DIR or --name NAME",
        target.string());
  }
  const DeferredInterrupts until_stale_files_are_gone;
  publish(files, path_);
  if (manifests_.contains(model)) remove_stale(model, files);
}

void OutputFolder::remove_stale(const std::string& model, const Files& current) const {
  for (const std::string& file : std::views::keys(manifests_.at(model))) {
    const bool shared = std::ranges::any_of(manifests_, [&](const auto& other) {
      return other.first != model && other.second.contains(file);
    });
    if (current.contains(file) || shared || !may_replace(file)) continue;
    // The folders above it go too, up to the first that is not empty.
    std::error_code not_empty;
    for (fs::path next = file;
         !next.empty() && !fs::is_symlink(path_ / next) && fs::remove(path_ / next, not_empty);) {
      next = next.parent_path();
    }
  }
}

}  // namespace etch::importer
