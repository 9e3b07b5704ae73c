// Shows on a terminal that long work is under way.
#pragma once

#include <string>
#include <thread>

namespace etch::importer {

// While it lives, one line on standard error names the work and counts its seconds. Nothing is
// written for short work, or to a file or a pipe.
class Progress {
 public:
  explicit Progress(std::string work);

 private:
  std::jthread ticker_;
};

}  // namespace etch::importer
