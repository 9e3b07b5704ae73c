// The context of an evaluation: its back end, its scratch memory and its threads.
#pragma once

#include "etch/core/dims.hpp"

namespace etch {

namespace ETCH_BUILD {

inline constexpr index_t scratch_alignment = 64;

// The scratch that `count` elements take.
template <class T>
constexpr index_t scratch_for(index_t count) {
  return round_up(count * static_cast<index_t>(sizeof(T)), scratch_alignment);
}

}  // namespace ETCH_BUILD

// Runs work on the caller's own threads.
class executor {
 public:
  // Calls `task(closure, i)` once for each i below `count`, in any order or at once, and returns
  // when all have returned.
  virtual void run(int count, void (*task)(void*, int), void* closure) = 0;

 protected:
  ~executor() = default;
};

// Scratch memory of the caller's, aligned to `scratch_alignment`.
template <index_t Bytes>
struct scratch {
  void* memory = nullptr;
  executor* workers = nullptr;  // without one, the calling thread does every worker's share
};

namespace ETCH_BUILD::detail {

template <class Backend>
struct context {
  using backend = Backend;

  unsigned char* scratch = nullptr;
  index_t scratch_left = 0;
  executor* workers = nullptr;

  // A bump allocator. Nothing is freed, so an expression's scratch is the sum of its nodes' needs.
  template <class T>
  T* take(index_t count) {
    void* const taken = scratch;
    scratch += scratch_for<T>(count);
    scratch_left -= scratch_for<T>(count);
    return static_cast<T*>(taken);
  }

  // Calls `share(worker, begin, end)` so that the ranges tile [0, count). Work that takes fewer
  // than `worth_splitting` multiplications is not worth waking another thread for.
  template <class Share>
  ETCH_INLINE void split(index_t count, float multiplications, Share share) const {
    if constexpr (Backend::workers > 1) {
      if (workers != nullptr && count > 1 && multiplications >= worth_splitting) {
        auto task = [&](int worker) {
          share(worker, count * worker / Backend::workers, count * (worker + 1) / Backend::workers);
        };
        const auto call = [](void* closure, int worker) {
          (*static_cast<decltype(task)*>(closure))(worker);
        };
        return workers->run(Backend::workers, call, &task);
      }
    }
    share(0, 0, count);
  }

  static constexpr float worth_splitting = 2e5F;
};

}  // namespace ETCH_BUILD::detail
}  // namespace etch
