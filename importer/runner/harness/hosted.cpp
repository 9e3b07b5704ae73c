// The platform layer over an operating system.
#include <chrono>
#include <cstdio>

#include "platform.hpp"

namespace platform {

bool read(void* to, std::size_t bytes) {
  static std::FILE* const file = std::fopen("request.bin", "rb");
  return file != nullptr && std::fread(to, 1, bytes, file) == bytes;
}

bool write(const void* from, std::size_t bytes) {
  static std::FILE* const file = std::fopen("response.bin", "wb");
  return file != nullptr && std::fwrite(from, 1, bytes, file) == bytes && std::fflush(file) == 0;
}

std::uint64_t now() {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(time.count());
}
const bool counts_exactly = false;

void mark_stack() {}
std::size_t stack_used() { return 0; }

}  // namespace platform

int main() { return harness_main(); }
