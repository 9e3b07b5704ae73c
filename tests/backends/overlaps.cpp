// Statements that read their own destination, which is larger than the limit on the stack.
// test_overlaps.py builds it for the host and for the cores.
#include "checks.hpp"

namespace {

using etch::index_t;
using etch::slice;
using etch::tensor;
using etch::to_end;
using etch::to_front;
using etch::transpose;

enum class stack { within_limit, any };

template <class Destination, class Source>
ETCH_NOINLINE void assign_plainly(Destination& destination, const Source& source) {
  destination = source;
}

// `whole` is the tensor that the destination is part of. `part_of(whole)` gives the destination.
template <class Whole, class Part, class Source>
ETCH_NOINLINE void check(const char* name, Whole& whole, Part part_of, const Source& source,
                         stack allowed = stack::within_limit) {
  static Whole wanted;
  for (auto& value : whole) value = static_cast<etch::dtype_of<Whole>>(checks::random_byte());
  wanted = whole;
  part_of(wanted) = source;

  decltype(auto) destination = part_of(whole);
  platform::mark_stack();
  assign_plainly(destination, source);
  const auto used = static_cast<index_t>(platform::stack_used());

  bool same = true;
  for (index_t at = 0; at < whole.size(); ++at)
    same = same && whole.data()[at] == wanted.data()[at];
  checks::report(name, "is as if assigned to other memory", same);
  constexpr index_t frames = 1024;
  if (allowed == stack::within_limit && platform::counts_exactly)
    checks::report(name, "keeps to the stack's limit", used <= etch::stack_scratch_limit + frames);
}

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define PART(...) [](auto& t) -> decltype(auto) { return (__VA_ARGS__); }

void check_lines() {
  static tensor<float, 2048> delay;
  check("a delay line", delay, PART(slice<0, 0, -64>(t)), slice<0, 64>(delay));
  static tensor<float, 64> block;
  block = etch::iota<float, 64>();
  static tensor<float, 2400> x;
  check("a shift up", x, PART(slice<0, 1>(t)), slice<0, 0, -1>(x));
  check("a difference", x, PART(slice<0, 1>(t)), slice<0, 1>(x) - slice<0, 0, -1>(x) * 0.5F);
  check("a backward shift", x, PART(slice<0, -4, to_front, -1>(t)), slice<0, -1, 2, -1>(x));
  check("a new block at the end", x, PART(t), etch::concat<0>(slice<0, 64>(x), block));
  check("a new block at the start", x, PART(t), etch::concat<0>(block, slice<0, 0, -64>(x)));
  check("a shift by padding", x, PART(t), etch::pad<etch::pads<7, -7>>(x, slice<0, 2, 3>(x)));
  check("a reversal", x, PART(t), slice<0, -1, to_front, -1>(x));
  check("a stencil", x, PART(slice<0, 1, -1>(t)), slice<0, 0, -2>(x) + slice<0, 2>(x), stack::any);
  check("a rotation", x, PART(t), etch::concat<0>(slice<0, 9>(x), slice<0, 0, 9>(x)), stack::any);

  static tensor<std::int16_t, 9001> samples;
  check("a decimation", samples, PART(slice<0, 0, 4501>(t)), slice<0, 0, to_end, 2>(samples));
  check("a stretch", samples, PART(slice<0, 0, to_end, 2>(t)), slice<0, 0, 4501>(samples));
  const etch::view<const std::int8_t, 9001> bytes(reinterpret_cast<std::int8_t*>(samples.data()));
  check("a widening", samples, PART(t), etch::cast<std::int16_t>(bytes));
  check("a bounded shift", samples, PART(etch::subrange<0, etch::upto(9000)>(t, 5, 777)),
        etch::subrange<0, etch::upto(9000)>(samples, 2, 777));
}

void check_matrices() {
  static tensor<float, 50, 50> a;
  check("a shift of each row", a, PART(slice<1, 0, -3>(t)), slice<1, 3>(a));
  check("a shift of the rows", a, PART(transpose(slice<0, 1>(t))), transpose(slice<0, 0, -1>(a)));
  check("a first row", a, PART(t), a - slice<0, 0, 1>(a));
  check("a last column", a, PART(t), a - slice<1, 49>(a) - etch::reduce_max(a));
  check("a transpose", a, PART(t), a * 2 + transpose(a));
  check("a quarter turn", a, PART(t), slice<0, -1, to_front, -1>(transpose(a)));
  check("a transpose of an oblong", a, PART(etch::reshape<20, 125>(t)),
        transpose(etch::reshape<125, 20>(a)));
  check("a shifted transpose", a, PART(slice<0, 1>(t)), transpose(slice<1, 1>(a)), stack::any);
  check("two permutations", a, PART(t), transpose(a) - slice<1, -1, to_front, -1>(a), stack::any);
  check("a softmax across", a, PART(t), etch::softmax(transpose(a)), stack::any);
}

// The lengths take an odd and an even number of passes.
template <index_t Length>
void check_transforms() {
  static tensor<float, 3, Length, 2> frames;
  check("transforms", frames, PART(t), etch::fft(frames));
  check("inverse transforms", frames, PART(t), etch::ifft(frames));
}

}  // namespace

int harness_main() {
  check_lines();
  check_matrices();
  static tensor<float, 512, 2> x;
  check("a transform", x, PART(t), etch::fft(x));
  check_transforms<512>();
  check_transforms<256>();
  checks::say("done\n");
  return 0;
}
