// What generated code needs beside the operators: places in its arena, run-time sizes, and checks
// and copies of the caller's buffers.
#pragma once

#include "etch/expr/operand_rules.hpp"

namespace etch::ETCH_BUILD {

// The elements that a plan has put at `offset` bytes into an arena.
template <class T>
ETCH_INLINE T* at(void* arena, std::size_t offset) {
  return static_cast<T*>(static_cast<void*>(static_cast<unsigned char*>(arena) + offset));
}

template <index_t Bytes>
ETCH_INLINE scratch<Bytes> scratch_at(void* arena, std::size_t offset,
                                      executor* workers = nullptr) {
  return {at<unsigned char>(arena, offset), workers};
}

// Applies a function of the caller's, written like those in etch::fn, element by element.
template <class Function, class... Operands, detail::if_operands<Operands...> = 0>
ETCH_INLINE auto apply(Operands&&... operands) {
  return detail::make_map<Function>(static_cast<Operands&&>(operands)...);
}

// The infinity or NaN with these bits. Under fast maths, Clang drops what it can see to use one.
template <class T, class Bits>
ETCH_INLINE T non_finite(Bits bits) {
  return bit_cast<T>(ETCH_FAST_MATH != 0 ? detail::opaque(bits) : bits);
}

constexpr index_t size_quotient(index_t a, index_t b) { return b == 0 ? 0 : floor_div(a, b); }
constexpr index_t broadcast_extent(index_t a, index_t b) { return a == 1 ? b : a; }

// Sets `size` to the nearest value in range, and says whether that is `value` itself.
template <class T>
constexpr bool set_size(index_t& size, T value, index_t lowest, index_t highest) {
  auto wide = convert<std::int64_t>(value);
  if (std::is_unsigned_v<T> && wide < 0) wide = std::numeric_limits<std::int64_t>::max();
  size = wide < lowest ? lowest : wide > highest ? highest : static_cast<index_t>(wide);
  return size == wide;
}

template <class Destination>
ETCH_INLINE void write_sizes(Destination&& destination, std::initializer_list<std::int64_t> sizes) {
  if (destination.size() < static_cast<index_t>(sizes.size())) fault(status::size_mismatch);
  auto* next = destination.data();
  for (const std::int64_t size : sizes) *next++ = convert<dtype_of<Destination>>(size);
}

// Fills a dense destination with 0, 1, 2 ...
template <class Destination>
void iota(Destination&& destination) {
  index_t next = 0;
  for (auto& element : destination) element = convert<dtype_of<Destination>>(next++);
}

// The executor behind a C struct of `run` and `self`.
template <class Callbacks>
class c_executor final : public executor {
 public:
  explicit c_executor(const Callbacks* callbacks) : callbacks_(callbacks) {}
  void run(int count, void (*task)(void*, int), void* closure) override {
    callbacks_->run(callbacks_->self, count, task, closure);
  }

 private:
  const Callbacks* callbacks_;
};

struct byte_range {
  const void* start;
  std::size_t bytes;
};

// Whether one of the first `written` ranges overlaps any other.
inline bool any_overlap(std::initializer_list<byte_range> ranges, std::size_t written) {
  const auto span = [](const byte_range& range) {
    return detail::range_of(static_cast<const char*>(range.start),
                            static_cast<index_t>(range.bytes));
  };
  for (const byte_range* first = ranges.begin(); first != ranges.begin() + written; ++first) {
    for (const byte_range* second = first + 1; second != ranges.end(); ++second) {
      if (first->bytes > 0 && second->bytes > 0 && span(*first).overlaps(span(*second)))
        return true;
    }
  }
  return false;
}

// Whether two tensors of one size overlap, other than by being the very same bytes.
inline bool overlap_partly(const void* first, const void* second, std::size_t bytes) {
  return first != second && any_overlap({{first, bytes}, {second, bytes}}, 1);
}

struct byte_move {
  const void* to;
  const void* from;
  std::size_t bytes;
};

// Whether one of these copies, made in order, would overwrite the source or the result of another.
inline bool any_clash(std::initializer_list<byte_move> moves) {
  for (const byte_move* first = moves.begin(); first != moves.end(); ++first) {
    for (const byte_move* later = first + 1; later != moves.end(); ++later) {
      const byte_range written{first->to, first->bytes};
      if (any_overlap({written, {later->to, later->bytes}}, 1)) return true;
      if (first->to != first->from && any_overlap({written, {later->from, later->bytes}}, 1))
        return true;
    }
  }
  return false;
}

// Copies an input into its place in the arena, or an output out of it, unless it is already there.
inline void move_bytes(void* to, const void* from, std::size_t bytes) {
  if (to != from && bytes > 0) __builtin_memmove(to, from, bytes);
}

// These copy chunk `index` of a stream from or to a dense tensor that is `chunks` chunks long. A
// chunk has `bytes`. The axes before the time axis make `lines` separate runs in memory, and each
// holds a part of every chunk. A single chunk is moved in one piece, since it may overlap its
// destination.
inline void take_chunk(void* chunk, const void* whole, std::size_t bytes, std::size_t lines,
                       std::size_t chunks, std::size_t index) {
  const std::size_t length = chunks == 1 ? bytes : bytes / lines;
  for (std::size_t offset = 0; offset < bytes; offset += length)
    move_bytes(at<char>(chunk, offset),
               static_cast<const char*>(whole) + offset * chunks + index * length, length);
}

inline void give_chunk(void* whole, const void* chunk, std::size_t bytes, std::size_t lines,
                       std::size_t chunks, std::size_t index) {
  const std::size_t length = chunks == 1 ? bytes : bytes / lines;
  for (std::size_t offset = 0; offset < bytes; offset += length)
    move_bytes(at<char>(whole, offset * chunks + index * length),
               static_cast<const char*>(chunk) + offset, length);
}

}  // namespace etch::ETCH_BUILD
