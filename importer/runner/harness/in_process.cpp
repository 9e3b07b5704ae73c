// What a shared library adds to a model, so that another language can call any model alike.
#include "binding.hpp"

#if defined(_OPENMP)
#include <omp.h>
#include <pthread.h>

// The child of a fork has none of OpenMP's threads, and GCC's runtime would wait for them for ever.
// So they are stopped before a fork, and each process starts its own at its next call.
[[gnu::constructor]] static void stop_threads_at_forks() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}
#endif

// `words` holds each tensor's address, the given sizes, and room for the outputs' extents.
extern "C" [[gnu::visibility("default")]] int etch_call(std::int64_t* words, const char** where) {
  std::int64_t* const given = words + binding::tensor_count;
  const etch::result outcome =
      binding::call(given, given + binding::given_count,
                    [words](int tensor) { return reinterpret_cast<void*>(words[tensor]); });
  *where = outcome.where;
  return static_cast<int>(outcome.code);
}

extern "C" [[gnu::visibility("default")]] void etch_reset() { binding::reset(); }
