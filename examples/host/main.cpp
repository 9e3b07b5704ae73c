// Reads a digit from a drawing of 8 by 8 characters.
#include <algorithm>
#include <array>
#include <cstdio>

#include "digits.hpp"

namespace {

constexpr const char* drawing =
    "  ##### "
    "     ## "
    "     #  "
    "  ##### "
    "   ###  "
    "   ##   "
    "   #    "
    "  ##    ";

digits::model classifier;  // holds the arena

}  // namespace

int main() {
  std::array<float, digits::image_info::elements> image{};
  std::transform(drawing, drawing + image.size(), image.begin(),
                 [](char pixel) { return pixel == '#' ? 1.0F : 0.0F; });

  std::array<float, digits::probabilities_info::elements> probabilities{};
  const etch::result outcome =
      classifier.run(digits::image_t(image), digits::probabilities_t(probabilities));
  if (!outcome.ok()) {
    std::fprintf(stderr, "%s: %s\n", etch::describe(outcome.code), outcome.where);
    return 1;
  }

  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  std::printf("a %td, with probability %.2f\n", best - probabilities.begin(),
              static_cast<double>(*best));
}
