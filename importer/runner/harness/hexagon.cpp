// The platform layer under qemu-hexagon: start-up code, and files through Linux system calls.
#include "hexagon_runtime.hpp"
#include "platform.hpp"

namespace {

enum system_call : std::intptr_t { open_at = 56, read_file = 63, write_file = 64, stop = 93 };

constexpr std::uint32_t unused_stack = 0xE7C4E7C4;
constexpr std::size_t watched_stack_words = 16384;

std::intptr_t call(system_call what, std::intptr_t first, const void* second = nullptr,
                   std::size_t third = 0, std::size_t fourth = 0) {
  register std::intptr_t result asm("r0") = first;
  register const void* r1 asm("r1") = second;
  register std::size_t r2 asm("r2") = third;
  register std::size_t r3 asm("r3") = fourth;
  register std::intptr_t number asm("r6") = what;
  asm volatile("trap0(#1)" : "+r"(result) : "r"(r1), "r"(r2), "r"(r3), "r"(number) : "memory");
  return result;
}

bool transfer(system_call what, std::intptr_t& file, const char* name, const void* memory,
              std::size_t bytes) {
  constexpr std::intptr_t current_folder = -100;
  constexpr std::size_t create_for_writing = 01101;
  if (file == 0) {
    file = call(open_at, current_folder, name, what == read_file ? 0 : create_for_writing, 0644);
  }
  for (const auto* next = static_cast<const char*>(memory); bytes > 0;) {
    const std::intptr_t done = call(what, file, next, bytes);
    if (done <= 0) return false;
    next += done;
    bytes -= static_cast<std::size_t>(done);
  }
  return true;
}

std::intptr_t request_file;
std::intptr_t response_file;
std::uint32_t* stack_mark;
std::uint32_t last_packets;
std::uint64_t all_packets;

}  // namespace

namespace platform {

bool read(void* to, std::size_t bytes) {
  return transfer(read_file, request_file, "request.bin", to, bytes);
}

bool write(const void* from, std::size_t bytes) {
  return transfer(write_file, response_file, "response.bin", from, bytes);
}

// QEMU counts executed packets in control register 20, which the assembler has no name for.
std::uint64_t now() {
  register std::uint32_t packets asm("r0");
  asm volatile(".word 0x6a14c000 // r0 = c20" : "=r"(packets) : : "memory");
  all_packets += packets - last_packets;
  last_packets = packets;
  return all_packets;
}
const bool counts_exactly = true;

void mark_stack() {
  asm volatile("%0 = r29" : "=r"(stack_mark));
  volatile std::uint32_t* word = stack_mark - watched_stack_words;
  for (; word < stack_mark; ++word) *word = unused_stack;
}

std::size_t stack_used() {
  const std::uint32_t* word = stack_mark - watched_stack_words;
  while (word < stack_mark && *word == unused_stack) ++word;
  return static_cast<std::size_t>(stack_mark - word) * sizeof(std::uint32_t);
}

}  // namespace platform

extern "C" [[noreturn]] void _start() {
  const int status = harness_main();
  for (;;) call(stop, status);
}
