// The exact sum of the products of vectors of int16, for any lanes.
#pragma once

#include "etch/simd/int_vector.hpp"

namespace etch::ETCH_BUILD::simd {

template <class Lanes>
class long_dot {
 public:
  using raw = typename Lanes::template raw<std::int16_t>;

  ETCH_INLINE explicit long_dot(std::uint32_t start) : start_(start) {}
  // A word holds two lanes. Their products are summed apart, since two of them can reach 2^31.
  ETCH_INLINE void add(raw a, raw b) {
    using W = int_vector<std::int32_t, Lanes>;
    const W x{typename W::raw_type(a)};
    const W y{typename W::raw_type(b)};
    sum_.add((x >> 16) * (y >> 16));
    sum_.add(((x << W(16)) >> 16) * ((y << W(16)) >> 16));
  }
  [[nodiscard]] ETCH_INLINE std::int64_t total() const { return start_ + sum_.total(); }

 private:
  std::uint32_t start_;
  long_sum<Lanes> sum_;
};

}  // namespace etch::ETCH_BUILD::simd
