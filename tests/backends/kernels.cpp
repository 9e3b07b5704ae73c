// The kernel test, which test_kernels.py builds for every back end. The first byte of the request
// says what to do.
#include "convolution_checks.hpp"
#include "elementwise_checks.hpp"
#include "float_checks.hpp"

namespace {

// Shows that the fences work: this must not return.
int touch_a_fence() {
  const volatile std::int8_t* const last = fenced::buffer<std::int8_t, 1>(0, fenced::side::end);
  static_cast<void>(last[1]);
  return 0;
}

ETCH_NOINLINE void thousand_instructions() { asm volatile(".rept 1000\n nop\n .endr"); }

int count_instructions() {
  const std::uint64_t start = platform::now();
  thousand_instructions();
  const std::uint64_t count = platform::now() - start;
  return platform::write(&count, sizeof count) ? 0 : 1;
}

#if defined(__hexagon__)
// As a duplex, LLD 19 would turn the load into another and lose the address's low bits.
void check_relocations() {
  alignas(64) static const std::int32_t table[16] = {1000};
  register std::uintptr_t sum asm("r1") = 0;
  register std::uintptr_t word asm("r2") = reinterpret_cast<std::uintptr_t>(table);
  asm volatile("{ r1 = add(r1,##%2); r2 = memw(r2+#0) }" : "+r"(sum), "+r"(word) : "i"(table + 6));
  checks::report("an address beside a load", "is linked rightly",
                 sum == reinterpret_cast<std::uintptr_t>(table + 6) && word == 1000);
}
#endif

}  // namespace

int harness_main() {
  char task = 0;
  if (!platform::read(&task, 1)) return 1;
  fenced::raise_fences();
  if (task == 'f') return touch_a_fence();
  if (task == 'c') return count_instructions();

  checks::say(checks::tested::integers::packing::tile.packing);
  checks::say("\n");
  checks::check_convolutions();
  checks::check_elementwise();
  checks::check_floats();
#if defined(__hexagon__)
  check_relocations();
#endif
#if defined(CHECK_FOREIGN_PACKINGS)
  checks::check_foreign_packings<
      etch::simd::desktop_packing, etch::simd::arm_dsp_packing, etch::simd::arm_dsp_row_packing,
      etch::simd::arm_dsp_paired_packing, etch::simd::thumb1_packing, etch::simd::helium_packing,
      etch::simd::hvx_packing, etch::simd::rvv_packing>();
#endif
  checks::say("done\n");
  return 0;
}
