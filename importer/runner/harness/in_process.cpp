// What a shared library adds to a model, so that another language can call any model alike.

// The caller's tensors take the place of the harness's. Their addresses come before the arguments.
#define PROBE_TENSOR(index, place) arguments[(index) - probe_tensor_count]
#include <cstdint>
#include <iterator>

#include "binding.h"

#if defined(_OPENMP)
#include <omp.h>
#include <pthread.h>

// The child of a fork has none of OpenMP's threads, and GCC's runtime would wait for them for ever.
// So they are stopped before a fork, and each process starts its own at its next call.
[[gnu::constructor]] static void stop_threads_at_forks() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}
#endif

// `words` holds each tensor's address, the arguments of protocol.h, and room for the extents.
extern "C" [[gnu::visibility("default")]] int etch_call(std::int64_t* words, const char** where) {
  std::int64_t* const arguments = words + probe_tensor_count;
  const etch_result outcome = probe_call_model(arguments, arguments + std::size(probe_arguments));
  *where = outcome.where;
  return outcome.code;
}

extern "C" [[gnu::visibility("default")]] void etch_reset() { probe_restart_model(); }
