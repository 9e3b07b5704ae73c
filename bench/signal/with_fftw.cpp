// FFTW with measured plans. It is the system's, which our compiler cannot link to, so it is loaded
// at run time, and its cases are left out if it is missing.
#include <dlfcn.h>

#include <cstdio>

#include "sizes.hpp"

namespace cases {
namespace {

constexpr unsigned measure = 0;
constexpr unsigned preserve_input = 1U << 4U;

void* library() {
  static void* const handle = dlopen("libfftw3f.so.3", RTLD_NOW);
  return handle;
}

template <class Function>
Function* find(const std::string& name) {
  return reinterpret_cast<Function*>(dlsym(library(), name.c_str()));
}

template <int Length, bool Inverse>
void transform(const float* a, const float* /*b*/, const float* /*c*/, float* result) {
  static constexpr const char* kind = Inverse ? "c2r" : "r2c";
  static void* const plan = [] {
    alignas(64) static float trial[2][Length + 32 - Length % 16];
    const auto make =
        find<void*(int, float*, float*, unsigned)>(std::string("fftwf_plan_dft_") + kind + "_1d");
    return make(Length, trial[0], trial[1], measure | preserve_input);
  }();
  static const auto execute =
      find<void(void*, const float*, float*)>(std::string("fftwf_execute_dft_") + kind);
  execute(plan, a, result);
  if constexpr (Inverse) {
    for (int at = 0; at < Length; ++at) result[at] *= 1.0F / Length;
  }
}

}  // namespace

entries with_fftw() {
  entries all;
  if (library() == nullptr) {
    std::fputs("FFTW is left out: install the Debian package libfftw3-single3\n", stderr);
    return all;
  }
  add_sizes<256, 400, 480, 512, 882, 1024, 4096>(all, "rfft",
                                                 [](auto size) { return transform<size, false>; });
  add_sizes<400, 512>(all, "irfft", [](auto size) { return transform<size, true>; });
  return all;
}

}  // namespace cases
