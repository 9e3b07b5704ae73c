// Accumulators for reductions, with cascade (blocked) summation for floats. A float sum stops
// growing once it is some millions of times its next term, and drifts long before that. So a long
// sum is added up in blocks, and the blocks' sums in groups.
#pragma once

#include "etch/core/dims.hpp"
#include "etch/expr/arithmetic.hpp"

namespace etch::ETCH_BUILD::detail {

// What a reduction starts from.
template <class F, class T>
constexpr T identity_of() {
  using limits = std::numeric_limits<T>;
  if constexpr (is_float<T> && (std::is_same_v<F, fn::max> || std::is_same_v<F, fn::min>)) {
    return special_float(std::is_same_v<F, fn::max> ? 0xFF800000 : 0x7F800000);
  } else if constexpr (is_fixed<T>) {
    return T::from_bits(identity_of<F, stored_as<T>>());
  } else if constexpr (std::is_same_v<F, fn::max>) {
    return limits::lowest();
  } else if constexpr (std::is_same_v<F, fn::min>) {
    return limits::max();
  } else {
    return static_cast<T>(std::is_same_v<F, fn::multiply> ? 1 : 0);
  }
}

// The most terms that one accumulator takes, give or take a row.
inline constexpr index_t cascade_block = 1024;

template <class F, class V>
inline constexpr bool needs_cascade =
    std::is_same_v<F, fn::add> && is_float<real_of<simd::element_of<V>>>;

// Counts terms and blocks, to say when a partial sum has to move up a level.
class cascade_count {
 public:
  ETCH_INLINE bool fills_block(index_t terms) { return fills(terms_, terms); }
  ETCH_INLINE bool fills_group() { return fills(blocks_, 1); }

 private:
  ETCH_INLINE static bool fills(index_t& count, index_t more) {
    count += more;
    if (count < cascade_block) return false;
    count = 0;
    return true;
  }

  index_t terms_ = 0;
  index_t blocks_ = 0;
};

template <class V>
struct factors {
  V a, b;
};

// Several independent accumulators, so that one step of F need not wait for the one before.
template <class F, class V>
class accumulators {
 public:
  // Integers have no latency to hide, and a core with few registers none to spare.
  static constexpr int count = simd::is_int_vector<V> || simd::accumulators<V> < 8 ? 2 : 4;

  ETCH_INLINE explicit accumulators(V identity) : group_(identity), earlier_(identity) {
    restart(identity);
  }

  ETCH_INLINE void add(int part, V term) { parts_[part] = F::apply(parts_[part], term); }

  // A sum of products takes a fused multiply-add.
  ETCH_INLINE void add(int part, factors<V> term) {
    parts_[part] = simd::fma(term.a, term.b, parts_[part]);
  }

  // Calls `add_terms(begin, end)` for pieces of a row, in which `width` terms lie side by side.
  template <class AddTerms>
  ETCH_INLINE void add_row(index_t length, index_t width, AddTerms add_terms) {
    if constexpr (needs_cascade<F, V>) {
      for (index_t begin = 0, end = 0; begin < length; begin = end) {
        end = min_of(begin + cascade_block * width, length);
        add_terms(begin, end);
        if (counted_.fills_block(ceil_div(end - begin, width))) carry();
      }
    } else {
      add_terms(0, length);
    }
  }

  [[nodiscard]] ETCH_INLINE V total() const {
    if constexpr (needs_cascade<F, V>) return F::apply(F::apply(block(), group_), earlier_);
    return block();
  }

  // The current block's result, which is the total if there have been too few terms for a cascade.
  [[nodiscard]] ETCH_INLINE V block() const {
    const V first = F::apply(parts_[0], parts_[1]);
    if constexpr (count == 4) return F::apply(first, F::apply(parts_[2], parts_[3]));
    return first;
  }

 private:
  ETCH_INLINE void restart(V identity) {
    ETCH_UNROLL
    for (V& part : parts_) part = identity;
  }

  ETCH_INLINE void carry() {
    group_ = F::apply(group_, block());
    restart(V(0.0F));
    if (!counted_.fills_group()) return;
    earlier_ = F::apply(earlier_, group_);
    group_ = V(0.0F);
  }

  V parts_[count];
  V group_;
  V earlier_;
  cascade_count counted_;
};

}  // namespace etch::ETCH_BUILD::detail
