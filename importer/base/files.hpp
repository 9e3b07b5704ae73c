// Reading and writing files, and updating a folder of generated files safely.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/interrupts.hpp"

namespace etch::importer {

namespace fs = std::filesystem;

// The contents of a file to be written: `text`, followed by the `borrowed` pieces. Those point into
// weights, which can take hundreds of megabytes and so are never copied.
struct Contents {
  std::string text;
  std::vector<std::string_view> borrowed;

  Contents(std::string own = {}) : text(std::move(own)) {}
  [[nodiscard]] std::vector<std::string_view> pieces() const;
  [[nodiscard]] std::size_t size() const;
};

// By path, relative to some folder.
using Files = std::map<std::string, Contents>;

// FNV-1a in 16 hexadecimal digits. Unlike std::hash, it is the same on every machine.
std::string checksum(const Contents& contents);

// Refuses a Git LFS pointer file, given the start of its contents.
void refuse_lfs_pointer(std::string_view start);

std::string read_file(const fs::path& path);
bool has_contents(const fs::path& path, const Contents& contents);
void write_file(const fs::path& path, const Contents& contents);

// Holds an exclusive lock on a folder, so that no other etch process writes to it. A missing folder
// is created, and is removed again at the end if it is still empty.
class LockedFolder {
 public:
  explicit LockedFolder(const fs::path& path);
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;
  ~LockedFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

  // Writes `files` into the folder. Unchanged files keep their timestamps, and other files are left
  // alone.
  //
  // Each file is replaced atomically, but the process may be killed between two of them. To make
  // that state detectable, the file named `keystone` is removed first and restored last, and the
  // files in `journal` hold the contents given there until the others are in place.
  void publish(const Files& files, const Files& journal = {},
               const std::string& keystone = {}) const;

 private:
  fs::path path_;
  fs::path created_;  // the outermost folder that the constructor created
  int descriptor_ = -1;
};

// A new folder under `parent` that is removed with this object. Signals such as SIGINT are deferred
// meanwhile, so that it is not left behind.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent = fs::temp_directory_path(),
                           std::string_view prefix = "etch-");
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  DeferredInterrupts deferred_;
  fs::path path_;
};

// The installed share/etch folder, which holds the library's headers and the test harness. It is
// found relative to the running executable.
fs::path resource_folder();

}  // namespace etch::importer
