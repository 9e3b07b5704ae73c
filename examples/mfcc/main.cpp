// Takes the MFCCs of a loud tone and of the same tone 48 dB down. Only the first coefficient, which
// is the level, should differ.
#include "mfcc.hpp"

extern "C" {
#include "board.h"
}

namespace {

etch::tensor<std::int16_t, cepstrum::length> pcm;
cepstrum features;

void print_number(int value) {
  if (value < 0) print("-");
  if (value < 0) value = -value;
  if (value >= 10) print_number(value / 10);
  const char digit[] = {static_cast<char>('0' + value % 10), '\0'};
  print(digit);
}

void listen(int step) {
  // A sawtooth of 160 Hz.
  for (int at = 0; at < cepstrum::length; ++at)
    pcm(at) = static_cast<std::int16_t>((at % 100 - 50) * step);
  features.take(pcm);
  print("MFCCs:");
  for (const etch::q15 coefficient : features.mfcc) {
    print(" ");
    // In units of log2 of an energy, which are 3 dB.
    print_number(coefficient.bits / 512);
  }
  print("\n");
}

}  // namespace

int main() {
  listen(512);
  listen(2);
  return 0;
}
