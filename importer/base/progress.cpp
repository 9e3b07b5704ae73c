// Redraws the progress line from a background thread.
#include "base/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>

namespace etch::importer {

namespace {

constexpr int ticks_per_second = 4;

void tick(const std::stop_token& stop, const std::string& work, const std::atomic<int>& percent) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  std::string line;
  for (int ticks = 1;; ++ticks) {
    sleeper.wait_for(lock, stop, std::chrono::milliseconds(1000 / ticks_per_second),
                     [] { return false; });
    if (stop.stop_requested()) break;
    line = fmt::format("etch: {} ... {} s", work, ticks / ticks_per_second);
    if (percent >= 0) line += fmt::format(", {}%", percent.load());
    std::fprintf(stderr, "\r%s", line.c_str());
  }
  if (!line.empty()) std::fprintf(stderr, "\r%s\r", std::string(line.size(), ' ').c_str());
}

}  // namespace

Progress::Progress(std::string work) {
  if (isatty(STDERR_FILENO) != 0)
    ticker_ = std::jthread(tick, std::move(work), std::cref(percent_));
}

}  // namespace etch::importer
