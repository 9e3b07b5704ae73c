/* Classifies one image of each digit on HVX, with no C library. qemu-hexagon answers Linux's system
   calls, which serve for output. */
#include "classify.h"
#include "samples.h"

enum { write_file = 64, stop = 93, standard_output = 1 };

static void system_call(int number, int first, const void* second, size_t third) {
  register int r0 __asm__("r0") = first;
  register const void* r1 __asm__("r1") = second;
  register size_t r2 __asm__("r2") = third;
  register int r6 __asm__("r6") = number;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r6) : "memory");
}

static unsigned char arena[DIGITS_ARENA_BYTES] DIGITS_ARENA_ATTRIBUTES;

int main(void) {
  static char line[] = "The digits are ? ? ? ? ? ? ? ? ? ?\n";
  char* answer = line + sizeof "The digits are";
  for (int sample = 0; sample < 10; ++sample, answer += 2) {
    const int digit = classify(arena, samples[sample]);
    if (digit < 0) return 1;
    *answer = (char)('0' + digit);
  }
  system_call(write_file, standard_output, line, sizeof line - 1);
  return 0;
}

void _start(void) { system_call(stop, main(), NULL, 0); }
