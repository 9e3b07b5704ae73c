/* Takes the hiss out of a tone, 64 samples at a time, and says how much of it is left. */
#include "board.h"
#include "denoise.h"

static unsigned char arena[DENOISE_ARENA_BYTES] DENOISE_ARENA_ATTRIBUTES;
static denoise_state memory;

/* 1 kHz, at 8 kHz. */
static int tone_at(int time) {
  static const int16_t sine[] = {0, 5657, 8000, 5657, 0, -5657, -8000, -5657};
  return sine[time % 8];
}

static int hiss(void) {
  static uint32_t seed = 1;
  seed = seed * 1664525U + 1013904223U;
  return (int)(seed >> 20) - 2048;
}

int main(void) {
  float before = 0;
  float after = 0;
  denoise_reset(&memory);
  for (int time = 0; time < 16000; time += DENOISE_CHUNK) {
    int16_t noisy[DENOISE_CHUNK];
    int16_t clean[DENOISE_CHUNK];
    for (int index = 0; index < DENOISE_CHUNK; ++index)
      noisy[index] = (int16_t)(tone_at(time + index) + hiss());
    if (denoise_run(arena, &memory, noisy, clean).code != 0) return 1;
    /* The gate takes a few frames to open. */
    for (int index = 0; time >= 1024 && index < DENOISE_CHUNK; ++index) {
      const float added = (float)(noisy[index] - tone_at(time + index));
      const float left = (float)(clean[index] - tone_at(time + index - DENOISE_CLEAN_DELAY));
      before += added * added;
      after += left * left;
    }
  }
  print("The noise is down by ");
  print(after * 10 < before ? "more than 10 dB\n" : "less than 10 dB\n");
  return 0;
}
