// Shows on a terminal that long work is under way.
#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace etch::importer {

// While it lives, one line on standard error names the work and counts its seconds. Nothing is
// written for short work, or to a file or a pipe.
class Progress {
 public:
  explicit Progress(std::string work);

  // Adds to the line how much of the work is done.
  void reach(std::size_t done, std::size_t all) { percent_ = static_cast<int>(100 * done / all); }

 private:
  std::atomic<int> percent_ = -1;
  std::jthread ticker_;
};

}  // namespace etch::importer
