// What a test program needs from the machine under it. There is one implementation per kind of
// core.
#pragma once

#include <cstddef>
#include <cstdint>

namespace platform {

// A program reads the file `request.bin` and writes `response.bin`, each from start to end.
bool read(void* to, std::size_t bytes);
bool write(const void* from, std::size_t bytes);

// Nanoseconds on the host, executed instructions on an emulated core.
std::uint64_t now();
extern const bool counts_exactly;

// Stack painting: fills the free stack with a pattern, and later finds how much has been
// overwritten.
void mark_stack();
std::size_t stack_used();

}  // namespace platform

// The program itself. Its result is the exit status.
int harness_main();
