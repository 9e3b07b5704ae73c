// Classifies the samples on standard input: on each line a label, then 64 pixels from 0 to 16.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <etch/etch.hpp>
#include <iostream>
#include <vector>

#include "digits.hpp"

namespace {

digits::model classifier;
etch::tensor<float, 1, 1, 8, 8> image;
etch::tensor<float, 1, 10> probabilities;

void show_answer(int label, int answer) {
  for (int row = 0; row < 8; ++row) {
    std::printf("    ");
    for (int column = 0; column < 8; ++column) {
      const char shade = " .:+#"[static_cast<int>(image(0, 0, row, column) * 4)];
      std::printf("%c%c", shade, shade);
    }
    std::printf("\n");
  }
  std::printf("\nAnswer    %d, with probability %.3f (its label is %d)\n", answer,
              static_cast<double>(probabilities(0, answer)), label);
}

}  // namespace

int main() {
  std::vector<double> microseconds;
  int right = 0;
  for (int label = 0; std::cin >> label;) {
    for (float& pixel : image) std::cin >> pixel;
    image /= 16;

    const auto start = std::chrono::steady_clock::now();
    if (!classifier.run(image, probabilities).ok()) return 1;
    const std::chrono::duration<double, std::micro> spent =
        std::chrono::steady_clock::now() - start;

    const auto answer = static_cast<int>(etch::item(etch::argmax(probabilities)));
    if (microseconds.empty()) show_answer(label, answer);
    microseconds.push_back(spent.count());
    right += answer == label ? 1 : 0;
  }
  if (microseconds.empty()) return 1;

  std::sort(microseconds.begin(), microseconds.end());
  const std::size_t count = microseconds.size();
  std::printf("Accuracy  %d of %zu held-out samples (%.1f%%)\n", right, count,
              100.0 * right / static_cast<double>(count));
  std::printf("Time      %.1f microseconds per image (median)\n", microseconds[count / 2]);
  std::printf("RAM       %zu bytes: the arena, the image and the answer\n",
              digits::arena_bytes + sizeof image + sizeof probabilities);
}
