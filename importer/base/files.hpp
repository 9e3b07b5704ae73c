// Reading files, and replacing a folder's files all at once or not at all.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/interrupts.hpp"

namespace etch::importer {

namespace fs = std::filesystem;

// Contents by path, relative to some folder.
using Files = std::map<std::string, std::string>;

std::string read_file(const fs::path& path);
// Compares in pieces, since weights can take hundreds of megabytes.
bool has_contents(const fs::path& path, std::string_view contents);
void write_file(const fs::path& path, std::string_view contents);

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
