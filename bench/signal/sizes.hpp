// The signal-processing cases. They run in the program of ../expressions/main.cpp.
#pragma once

#include <utility>

#include "../expressions/cases.hpp"

namespace cases {

inline constexpr int block = 1024;  // samples of each channel that a filter takes in one call
inline constexpr int taps = 64;
inline constexpr int lines = 4096;  // of a reduction over a short axis
inline constexpr int kalman_steps = 10;
inline constexpr int gru_steps = 32;

// Four stable sections, as b0, b1, b2, a0, a1, a2.
inline constexpr float sections[4][6] = {{0.2F, 0.4F, 0.2F, 1, -0.4F, 0.2F},
                                         {0.3F, -0.1F, 0.3F, 1, -0.9F, 0.5F},
                                         {0.9F, -1.1F, 0.4F, 1, -1.1F, 0.4F},
                                         {0.5F, 0.2F, 0.1F, 1, 0.3F, 0.3F}};

// Adds the case "name N" for each of the sizes. `function_for` takes N as an integral_constant.
template <int... Sizes, class Maker>
void add_sizes(entries& all, const std::string& name, Maker function_for) {
  ((all[name + " " + std::to_string(Sizes)] = function_for(std::integral_constant<int, Sizes>{})),
   ...);
}

entries with_fftw();

}  // namespace cases
