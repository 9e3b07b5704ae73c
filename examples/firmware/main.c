/* Classifies one image of each digit. */
#include "board.h"
#include "classify.h"
#include "samples.h"

/* Aligned, and in the section that --arena-section names. */
static unsigned char arena[DIGITS_ARENA_BYTES] DIGITS_ARENA_ATTRIBUTES;

int main(void) {
  print("The digits are");
  for (int sample = 0; sample < 10; ++sample) {
    const int digit = classify(arena, samples[sample]);
    if (digit < 0) return 1;
    print((const char[]){' ', (char)('0' + digit), '\0'});
  }
  print("\n");
  return 0;
}
