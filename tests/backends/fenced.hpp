// Buffers that begin or end at memory which faults when it is touched.
#pragma once

#include <cstddef>
#include <cstdint>

#if __has_include(<sys/mman.h>) && __STDC_HOSTED__
#include <sys/mman.h>
#endif

namespace fenced {

inline constexpr std::size_t page = 65536;  // the largest that any of the emulators uses
inline constexpr std::size_t areas = 5;

// Fences and areas in turn, a page each, with a fence at both ends.
alignas(page) inline unsigned char memory[(2 * areas + 1) * page];

#if __has_include(<sys/mman.h>) && __STDC_HOSTED__
inline void raise_fence(std::size_t /*index*/, void* at) { mprotect(at, page, PROT_NONE); }
#elif defined(__hexagon__)
inline void raise_fence(std::size_t /*index*/, void* at) {
  register void* address asm("r0") = at;
  register std::size_t length asm("r1") = page;
  register int no_access asm("r2") = 0;
  register int mprotect asm("r6") = 226;
  asm volatile("trap0(#1)" : "+r"(address) : "r"(length), "r"(no_access), "r"(mprotect) : "memory");
}
#elif defined(__riscv)
// Locked entries of the physical memory protection hold in machine mode too. Their numbers are part
// of the instructions, so the last fence raises them all.
template <std::size_t Index = 0>
void protect_fences() {
  const auto start = reinterpret_cast<std::uintptr_t>(memory + 2 * Index * page);
  constexpr std::size_t per_register = sizeof(std::uintptr_t);
  constexpr std::uintptr_t locked_with_no_access = 0x98;
  asm volatile("csrw %0, %1" : : "i"(0x3B0 + Index), "r"((start | (page / 2 - 1)) >> 2));
  asm volatile("csrs %0, %1"
               :
               : "i"(0x3A0 + Index / per_register * (per_register / 4)),
                 "r"(locked_with_no_access << (8 * (Index % per_register)))
               : "memory");
  if constexpr (Index < areas) protect_fences<Index + 1>();
}
inline void raise_fence(std::size_t index, void* /*at*/) {
  if (index == areas) protect_fences();
}
#elif __ARM_ARCH >= 7
inline void raise_fence(std::size_t index, void* at) {
  auto* const unit = reinterpret_cast<volatile std::uintptr_t*>(0xE000ED90);
  const auto region = [unit](std::size_t number, std::uintptr_t base, std::uintptr_t attributes) {
    unit[2] = number;
    unit[3] = base;
    unit[4] = attributes | 1U;
  };
  const auto start = reinterpret_cast<std::uintptr_t>(at);
#if __ARM_ARCH >= 8
  // Armv8-M has no region without access, but faults where two regions overlap.
  const auto all = reinterpret_cast<std::uintptr_t>(memory);
  region(areas + 1, all, all + sizeof memory - 32);
  region(index, start, start + page - 32);
#else
  region(index, start, 15U << 1U);  // 2^16 bytes, no access
#endif
  unit[1] = 5;  // on, with the default map everywhere else
  asm volatile("dsb\n isb" ::: "memory");
}
#else
inline void raise_fence(std::size_t /*index*/, void* /*at*/) {}  // the Cortex-M0 has no MPU
#endif

inline void raise_fences() {
  for (std::size_t index = 0; index <= areas; ++index)
    raise_fence(index, memory + 2 * index * page);
}

enum class side { start, end };

template <class T, std::ptrdiff_t Count>
T* buffer(std::size_t area, side against) {
  constexpr std::size_t bytes = Count * sizeof(T);
  static_assert(bytes <= page);
  void* at = memory + (2 * area + 1) * page + (against == side::end ? page - bytes : 0);
  // A compiler that saw the whole of `memory` could rightly turn a partial load into a whole one.
  asm("" : "+r"(at));
  return static_cast<T*>(at);
}

}  // namespace fenced
