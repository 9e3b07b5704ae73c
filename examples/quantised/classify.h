/* Calls the generated model from C. */
#pragma once

#include "digits.h"

/* The digit in an image whose pixels run from 0 to 16, or -1 if the model reports a fault. */
static inline int classify(void* arena, const unsigned char* pixels) {
  DIGITS_IMAGE_TYPE image[DIGITS_IMAGE_ELEMENTS];
  for (int index = 0; index < DIGITS_IMAGE_ELEMENTS; ++index) {
    const int steps = (int)(pixels[index] * (1.0F / 16 / DIGITS_IMAGE_SCALE) + 0.5F);
    const int stored = steps + DIGITS_IMAGE_ZERO_POINT;
    image[index] = (DIGITS_IMAGE_TYPE)(stored > INT8_MAX ? INT8_MAX : stored);
  }

  DIGITS_PROBABILITIES_TYPE probabilities[DIGITS_PROBABILITIES_ELEMENTS];
  if (digits_run(arena, image, probabilities).code != 0) return -1;

  int best = 0;
  for (int digit = 1; digit < DIGITS_PROBABILITIES_ELEMENTS; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  return best;
}
