// The platform layer on QEMU's Cortex-M boards: start-up code, and files through semihosting.
// The build defines TICKS_PER_1000_INSTRUCTIONS, and COUNTER_ADDRESS for a board with a
// free-running counter. The micro:bit has none, so its first timer serves.
#include "semihosting.hpp"

extern "C" {
extern std::uint32_t bss_begin[], bss_end[], stack_begin[], stack_end[];
[[noreturn]] void reset();
}

std::uintptr_t semihosting::trap(std::uintptr_t operation, const std::uintptr_t* arguments) {
  register std::uintptr_t result asm("r0") = operation;
  register const std::uintptr_t* block asm("r1") = arguments;
  asm volatile("bkpt 0xAB" : "+r"(result) : "r"(block) : "memory");
  return result;
}

namespace {

using semihosting::on_fault;

constexpr std::uint32_t unused_stack = 0xE7C4E7C4;

volatile std::uint32_t& device(std::uintptr_t address) {
  return *reinterpret_cast<volatile std::uint32_t*>(address);
}

#if defined(COUNTER_ADDRESS)
void start_counter() {}
std::uint32_t read_counter() { return device(COUNTER_ADDRESS); }
#else
enum timer : std::uintptr_t {
  timer_start = 0x40008000,
  timer_capture = 0x40008040,
  timer_width = 0x40008508,
  timer_prescaler = 0x40008510,
  timer_captured = 0x40008540,
};
void start_counter() {
  device(timer_width) = 3;  // 32 bits
  device(timer_prescaler) = 0;
  device(timer_start) = 1;
}
std::uint32_t read_counter() {
  device(timer_capture) = 1;
  return device(timer_captured);
}
#endif

std::uint32_t* stack_mark;
std::uint32_t last_ticks;
std::uint64_t all_ticks;

}  // namespace

namespace platform {

// The counter has 32 bits, so this has to be called at least once in 1.3 billion instructions.
std::uint64_t now() {
  const std::uint32_t ticks = read_counter();
  all_ticks += ticks - last_ticks;
  last_ticks = ticks;
  return all_ticks * 1000 / TICKS_PER_1000_INSTRUCTIONS;
}
const bool counts_exactly = true;

// In one statement, or the compiler may push registers below the mark and have them painted over.
void mark_stack() {
  std::uint32_t* word = stack_begin;
  asm volatile("mov %0, sp\n 1: stmia %1!, {%2}\n cmp %1, %0\n blo 1b"
               : "=&l"(stack_mark), "+&l"(word)
               : "l"(unused_stack)
               : "cc", "memory");
}

std::size_t stack_used() {
  const std::uint32_t* word = stack_begin;
  while (word < stack_mark && *word == unused_stack) ++word;
  return static_cast<std::size_t>(stack_mark - word) * sizeof(std::uint32_t);
}

}  // namespace platform

void reset() {
  // Helium's integer instructions need the coprocessor too, even on a core with no floats.
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
  volatile std::uint32_t& coprocessor_access = device(0xE000ED88);
  coprocessor_access = coprocessor_access | 0xF00000;
  asm volatile("dsb\n isb" ::: "memory");
#endif
  // In a build with -mno-unaligned-access, set CCR.UNALIGN_TRP so that any unaligned access faults.
#if __ARM_ARCH_ISA_THUMB >= 2 && !defined(__ARM_FEATURE_UNALIGNED)
  volatile std::uint32_t& configuration = device(0xE000ED14);
  configuration = configuration | 8U;
  asm volatile("dsb\n isb" ::: "memory");
#endif
  for (volatile std::uint32_t* word = bss_begin; word < bss_end; ++word) *word = 0;
  start_counter();
  semihosting::finish(harness_main());
}

struct vector_table {
  std::uint32_t* stack;
  void (*handlers[6])();
};

extern const vector_table vectors;
[[gnu::section(".vectors"), gnu::used]] const vector_table vectors = {
    stack_end, {reset, on_fault, on_fault, on_fault, on_fault, on_fault}};
