// Cuts a stream that comes in blocks of any length into the frames that `stft` would take from it.
#pragma once

#include "etch/expr/assign.hpp"
#include "etch/kernels/fir.hpp"

namespace etch::ETCH_BUILD {

template <class T, index_t Length, index_t Hop>
class framer {
 public:
  static_assert(Length > 0 && Hop > 0, "etch: the length and the hop are static and positive");

  // Calls `take(view<const T, Length>)` for each frame that these samples complete.
  template <class Samples, class Take, detail::if_operands<Samples> = 0>
  void process(const Samples& samples, Take&& take) {
    static_assert(rank_of<Samples> == 1, "etch: a framer takes samples along one axis");
    detail::check_or_fault(detail::as_node(samples));
    for (index_t done = 0, total = samples.size(); done < total;) {
      const index_t count = min_of(total - done, held_ < 0 ? -held_ : Length - held_);
      if (held_ >= 0) {
        view<T, upto(Length)> room(frame_.data() + held_, count);
        detail::checked_assign<false>(room, subrange<0, upto(Length)>(samples, done, count));
      }
      done += count;
      held_ += count;
      if (held_ < Length) continue;
      take(view<const T, Length>(frame_.data()));
      held_ -= Hop;
      if constexpr (Hop < Length) {
        kernels::move_back<simd::vector_of<simd::native, T>>(frame_.data(), frame_.data() + Hop,
                                                             Length - Hop);
      }
    }
  }

  void reset() { held_ = 0; }

 private:
  tensor<T, Length> frame_;
  index_t held_ = 0;  // negative in a gap between frames
};

}  // namespace etch::ETCH_BUILD
