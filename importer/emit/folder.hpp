// A folder of generated code, which may also hold other models and the user's own files. Each model
// has a manifest there with a checksum of every file that etch wrote for it.
#pragma once

#include <set>

#include "base/files.hpp"

namespace etch::importer {

class OutputFolder {
 public:
  // Waits for any other etch that is writing there.
  explicit OutputFolder(const fs::path& path);

  // The models that have been compiled into it.
  [[nodiscard]] std::set<std::string> models() const;
  // Whether `file` is absent, or is just as etch wrote it.
  [[nodiscard]] bool may_replace(const std::string& file) const;
  // Replaces the model's files with `files`. If that would overwrite a file of the user's, it
  // refuses and changes nothing. `title` is the name that the identifier `model` was derived from,
  // and detects two different names that map to the same identifier.
  void write(const std::string& model, const std::string& title, Files files) const;

 private:
  struct Manifest {
    std::string title;  // the title's checksum; empty if it was not recorded
    // (file, checksum) pairs. After a killed run a file has two: the old and the new.
    std::set<std::pair<std::string, std::string>> checksums;

    [[nodiscard]] bool lists(const std::string& file) const;
    [[nodiscard]] std::string text() const;
  };

  void remove_stale(const std::string& model, const Files& current) const;

  LockedFolder folder_;
  const fs::path& path_ = folder_.path();
  std::map<std::string, Manifest> manifests_;  // by model
};

}  // namespace etch::importer
