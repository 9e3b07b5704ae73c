/* The C side of run_time_sizes.cpp. */
#include "sized.h"

static _Alignas(SIZED_ARENA_ALIGNMENT) unsigned char arena[SIZED_ARENA_BYTES];

etch_result run_from_c(ptrdiff_t n, const float* x, int64_t length, float* positive, int64_t* ramp,
                       float* drawn, ptrdiff_t counts[2]) {
  sized_state memory;
  sized_reset(&memory);
  sized_seed(&memory, 42);
  sized_sizes actual = {.n = n};
  const etch_result outcome = sized_run(arena, &memory, &actual, x, &length, positive, ramp, drawn);
  counts[0] = actual.positive_shape[0];
  counts[1] = actual.ramp_shape[0];
  return outcome;
}
