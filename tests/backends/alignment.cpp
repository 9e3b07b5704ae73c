// Accesses that a real Cortex-M55 allows or faults on. The request has the access and an offset.
#include <cstdint>

#include "platform.hpp"

int harness_main() {
  unsigned char request[2] = {};
  if (!platform::read(request, sizeof request)) return 1;
  alignas(16) static unsigned char memory[96];
  unsigned char* const at = memory + request[1];
  // NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ACCESS(letter, instructions) \
  if (request[0] == (letter)) asm volatile(instructions : : "l"(at) : "q0", "q1", "r12", "memory")
  ACCESS('b', "vldrb.8 q0, [%0]");
  ACCESS('h', "vldrh.16 q0, [%0]");
  ACCESS('H', "vldrh.s32 q0, [%0]");
  ACCESS('w', "vldrw.32 q0, [%0]");
  ACCESS('s', "vstrw.32 q0, [%0]");
  ACCESS('g', "vmov.i32 q1, #4\n vldrw.u32 q0, [%0, q1]");
  ACCESS('i', "vld20.16 {q0, q1}, [%0]");
  ACCESS('r', "ldr r12, [%0]");
  return 0;
}
