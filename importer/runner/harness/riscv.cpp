// The platform layer on QEMU's RISC-V virt board, whose memory starts as zeros. It runs in machine
// mode, since only QEMU's system emulation counts instructions exactly.
#include "semihosting.hpp"

extern "C" {
extern std::uint32_t stack_begin[];
[[noreturn]] void reset();
}

asm(R"(
  .pushsection .start, "ax"
  .globl start
start:
  la sp, stack_end
  li t0, 0x2200  # mstatus.FS and VS: turn on the float and vector units
  csrs mstatus, t0
  tail reset
  .popsection
)");

// The debugger recognises the call by the two shifts around it, which must be uncompressed and on
// the same page.
std::uintptr_t semihosting::trap(std::uintptr_t operation, const std::uintptr_t* arguments) {
  register std::uintptr_t result asm("a0") = operation;
  register const std::uintptr_t* block asm("a1") = arguments;
  asm volatile(
      ".balign 16\n .option push\n .option norvc\n"
      "slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
      : "+r"(result)
      : "r"(block)
      : "memory");
  return result;
}

namespace {

constexpr std::uint32_t unused_stack = 0xE7C4E7C4;

std::uint32_t* stack_mark;
std::uintptr_t last_count;
std::uint64_t all_counts;

}  // namespace

namespace platform {

// On RV32 this has to be called at least once in 4 billion instructions.
std::uint64_t now() {
  std::uintptr_t count = 0;
  asm volatile("csrr %0, minstret" : "=r"(count) : : "memory");
  all_counts += count - last_count;
  last_count = count;
  return all_counts;
}
const bool counts_exactly = true;

// In one statement, or the compiler may keep values below the mark and have them painted over.
void mark_stack() {
  std::uint32_t* word = stack_begin;
  asm volatile("mv %0, sp\n 1: sw %2, 0(%1)\n addi %1, %1, 4\n bltu %1, %0, 1b"
               : "=&r"(stack_mark), "+&r"(word)
               : "r"(unused_stack)
               : "memory");
}

std::size_t stack_used() {
  const std::uint32_t* word = stack_begin;
  while (word < stack_mark && *word == unused_stack) ++word;
  return static_cast<std::size_t>(stack_mark - word) * sizeof(std::uint32_t);
}

}  // namespace platform

void reset() {
  asm volatile("csrw mtvec, %0" : : "r"(semihosting::on_fault));
  semihosting::finish(harness_main());
}
