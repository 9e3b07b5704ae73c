// Reading files, and replacing a folder's files all at once or not at all.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/interrupts.hpp"

namespace etch::importer {

namespace fs = std::filesystem;

// What a file holds: text of its own, then pieces that it only refers to. Weights can take hundreds
// of megabytes, so they are never copied.
struct Contents {
  std::string text;
  std::vector<std::string_view> borrowed;

  Contents(std::string own = {}) : text(std::move(own)) {}
  [[nodiscard]] std::vector<std::string_view> pieces() const;
  [[nodiscard]] std::size_t size() const;
};

// By path, relative to some folder.
using Files = std::map<std::string, Contents>;

std::string read_file(const fs::path& path);
bool has_contents(const fs::path& path, const Contents& contents);
void write_file(const fs::path& path, const Contents& contents);

// Files whose contents are already right keep their timestamps, and no other file is touched.
void publish(const Files& files, const fs::path& folder);

// A new folder under `parent` that is removed with this object. An interrupt waits for that.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent = fs::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  DeferredInterrupts deferred_;
  fs::path path_;
};

// The folder with the library's headers and the test harness, found from the program's own place.
fs::path resource_folder();

}  // namespace etch::importer
