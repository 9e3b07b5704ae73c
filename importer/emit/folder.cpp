// Reads and writes manifests, and updates a generated folder without touching the user's files.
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

constexpr std::string_view title_mark = "#title";

bool stays_inside(const fs::path& file) {
  return file.is_relative() && std::ranges::count(file, fs::path("..")) == 0;
}

}  // namespace

bool OutputFolder::Manifest::lists(const std::string& file) const {
  const auto next = checksums.lower_bound({file, ""});
  return next != checksums.end() && next->first == file;
}

std::string OutputFolder::Manifest::text() const {
  std::string lines = fmt::format("{}\n", heading);
  if (!title.empty()) lines += fmt::format("{} {}\n", title_mark, title);
  for (const auto& [file, sum] : checksums) lines += fmt::format("{} {}\n", sum, file);
  return lines;
}

OutputFolder::OutputFolder(const fs::path& path) : folder_(path) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(path_, absent)) {
    const std::string model = entry.path().stem().string();
    if (entry.path().extension() != extension || !entry.is_regular_file() || !is_identifier(model))
      continue;
    std::istringstream lines(read_file(entry.path()));
    // Git may have given it Windows' line ends.
    if (std::string first; !std::getline(lines, first) || !first.starts_with(heading)) continue;
    Manifest& manifest = manifests_[model];
    for (std::string sum, file; lines >> sum >> file;) {
      if (sum == title_mark) {
        manifest.title = file;
      } else if (stays_inside(file)) {
        manifest.checksums.emplace(file, sum);
      }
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
  return std::ranges::any_of(std::views::values(manifests_), [&](const Manifest& manifest) {
    return manifest.checksums.contains({file, sum});
  });
}

void OutputFolder::write(const std::string& model, const std::string& title, Files files) const {
  Manifest next{title.empty() ? "" : checksum(title), {}};
  for (const auto& [file, contents] : files) next.checksums.emplace(file, checksum(contents));
  Manifest both = next;
  if (const auto old = manifests_.find(model); old != manifests_.end()) {
    if (!next.title.empty() && !old->second.title.empty() && next.title != old->second.title) {
      refuse(
          "{} holds a model of another name that also becomes {}. Give {:?} its own with --name "
          "NAME, or replace that model with --name {}",
          path_.string(), model, title, model);
    }
    both.checksums.insert(old->second.checksums.begin(), old->second.checksums.end());
  }
  const std::string manifest = model + std::string(extension);
  files[manifest] = next.text();
  for (const auto& [file, contents] : files) {
    const fs::path target = path_ / file;
    if (has_contents(target, contents) || may_replace(file)) continue;
    refuse(
        "{} is in the way: etch did not write it, or it has been edited since. Move it, or choose "
        "another -o DIR or --name NAME",
        target.string());
  }
  const DeferredInterrupts until_stale_files_are_gone;
  folder_.publish(files, {{manifest, both.text()}}, model + ".cpp");
  if (manifests_.contains(model)) remove_stale(model, files);
}

void OutputFolder::remove_stale(const std::string& model, const Files& current) const {
  for (const std::string& file : std::views::keys(manifests_.at(model).checksums)) {
    const bool shared = std::ranges::any_of(manifests_, [&](const auto& other) {
      return other.first != model && other.second.lists(file);
    });
    if (current.contains(file) || shared || !may_replace(file)) continue;
    // Also remove the parent folders that this leaves empty.
    std::error_code not_empty;
    for (fs::path next = file;
         !next.empty() && !fs::is_symlink(path_ / next) && fs::remove(path_ / next, not_empty);) {
      next = next.parent_path();
    }
  }
}

}  // namespace etch::importer
