// A folder of generated code, which may also hold other models and the user's own files. Each model
// has a manifest there with a checksum of every file that etch wrote for it.
#pragma once

#include <set>

#include "base/files.hpp"

namespace etch::importer {

class OutputFolder {
 public:
  explicit OutputFolder(fs::path path);

  // The models that have been compiled into it.
  [[nodiscard]] std::set<std::string> models() const;
  // Whether `file` is absent, or is just as etch wrote it.
  [[nodiscard]] bool may_replace(const std::string& file) const;
  // Makes `files` the model's files. Refuses, changing nothing, if one of the user's is in the way.
  void write(const std::string& model, Files files) const;

 private:
  using Checksums = std::map<std::string, std::string>;  // by file

  void remove_stale(const std::string& model, const Files& current) const;

  fs::path path_;
  std::map<std::string, Checksums> manifests_;  // by model
};

}  // namespace etch::importer
