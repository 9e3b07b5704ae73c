/* The vector table, the reset handler, and output through semihosting. No constructors are run,
   since a generated model has none. */
#include <stdint.h>

#include "board.h"

extern uint32_t stack_top[], data_image[], data_begin[], data_end[], bss_begin[], bss_end[];
/* A linker script with no section for the arena leaves these out. */
extern uint64_t arena_begin[] __attribute__((weak)), arena_end[] __attribute__((weak));

enum { write_text = 0x04, stop_with_status = 0x20, application_exit = 0x20026 };

static void semihost(uint32_t operation, const void* argument) {
  register uint32_t r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char* text) { semihost(write_text, text); }

static void stop(int status) {
  const uint32_t reason[] = {application_exit, (uint32_t)status};
  for (;;) semihost(stop_with_status, reason);
}

static void fault(void) {
  print("fault\n");
  stop(1);
}

void reset(void) {
#if defined(__ARM_FP)
  /* The FPU, and Helium with it, is off until CPACR grants access. */
  *(volatile uint32_t*)0xE000ED88 |= 0xF00000;
  __asm__ volatile("dsb\n isb" ::: "memory");
#endif

  const uint32_t* image = data_image;
  for (uint32_t* word = data_begin; word < data_end; ++word) *word = *image++;
  for (uint32_t* word = bss_begin; word < bss_end; ++word) *word = 0;
  /* RAM with ECC faults if a part of a word is written before the whole of it has been. */
  for (volatile uint64_t* word = arena_begin; word < arena_end; ++word) *word = 0;
  stop(main());
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[6])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault}};
