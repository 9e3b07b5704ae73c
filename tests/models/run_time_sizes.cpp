// Calls the model of test_run_time_sizes.py through both of its interfaces. Every buffer has
// exactly the size that is promised, so that ASan sees any access past it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "sized.hpp"

// From run_time_sizes.c.
extern "C" etch_result run_from_c(ptrdiff_t n, const float* x, int64_t length, float* positive,
                                  int64_t* ramp, float* drawn, ptrdiff_t counts[2]);
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                         void (*)(const volatile void*));

namespace {

constexpr etch::index_t bound = 8;
constexpr std::int64_t capacity = 5;

int allocations = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::_Exit(1);
}

// Every other element of x is positive.
struct Call {
  std::vector<float> x;
  std::int64_t length;
  std::vector<float> positive = std::vector<float>(bound);
  std::vector<std::int64_t> ramp = std::vector<std::int64_t>(capacity);
  std::vector<float> drawn = std::vector<float>(bound);

  Call(etch::index_t n, std::int64_t ramp_length) : x(n), length(ramp_length) {
    for (etch::index_t at = 0; at < n; ++at) x[at] = at % 2 == 0 ? static_cast<float>(at + 1) : -1;
  }

  [[nodiscard]] etch::index_t n() const { return static_cast<etch::index_t>(x.size()); }

  void check(etch::index_t positive_count, etch::index_t ramp_count) const {
    expect(positive_count == (n() + 1) / 2 && ramp_count == length, "the sizes of the outputs");
    for (etch::index_t at = 0; at < positive_count; ++at)
      expect(positive[at] == 2 * x[2 * at], "the selected elements");
    for (etch::index_t at = 0; at < ramp_count; ++at) expect(ramp[at] == at, "the range");
  }

  etch_result from_c() {
    ptrdiff_t counts[2] = {};
    const etch_result outcome =
        run_from_c(n(), x.data(), length, positive.data(), ramp.data(), drawn.data(), counts);
    if (outcome.code == 0) check(counts[0], counts[1]);
    return outcome;
  }

  etch::result through_views(sized::model& model) {
    sized::positive_t positive_view(positive.data());
    sized::ramp_t ramp_view(ramp.data());
    sized::drawn_t drawn_view(drawn.data());
    const int before = allocations;
    const etch::result outcome = model.run(sized::x_t(x.data(), n()), sized::length_t(&length),
                                           positive_view, ramp_view, drawn_view);
    expect(allocations == before, "no allocation");
    if (outcome.ok()) check(positive_view.size(), ramp_view.size());
    return outcome;
  }
};

void expect_past_bound(int code, const char* where, const char* rule) {
  expect(code == static_cast<int>(etch::status::size_past_bound), "the status of a size");
  expect(std::strcmp(where, rule) == 0, rule);
}

void try_sizes(sized::model& model) {
  for (const etch::index_t n : {etch::index_t{0}, etch::index_t{1}, bound}) {
    const etch_result given = Call(bound + 1, 1).from_c();
    expect_past_bound(given.code, given.where, "n must be from 0 to 8");
    const etch::result computed = Call(n, capacity + 1).through_views(model);
    expect_past_bound(static_cast<int>(computed.code), computed.where,
                      "ramp length must be from 0 to 5");
    expect(Call(n, capacity + 1).from_c().code != 0, "a computed size past its bound, from C");
    for (const std::int64_t length : {std::int64_t{0}, std::int64_t{1}, capacity}) {
      expect(Call(n, length).from_c().code == 0, "a call from C after an error");
      expect(Call(n, length).through_views(model).ok(), "a call from C++ after an error");
    }
  }

  // A view cannot be longer than its bound, so in C++ such a size comes with plain pointers.
  alignas(sized::arena_alignment) static unsigned char arena[SIZED_ARENA_BYTES];
  Call call(bound + 1, 1);
  for (const etch::index_t n : {bound + 1, etch::index_t{-1}}) {
    sized::state memory{};
    sized::sizes actual{};
    actual.n = n;
    const etch::result outcome =
        sized::run(arena, memory, actual, call.x.data(), &call.length, call.positive.data(),
                   call.ramp.data(), call.drawn.data());
    expect_past_bound(static_cast<int>(outcome.code), outcome.where, "n must be from 0 to 8");
  }
}

void try_seeds(sized::model& model) {
  const auto draw = [&] {
    Call call(bound, 0);
    expect(call.through_views(model).ok(), "a call that draws");
    return call.drawn;
  };
  model.seed(42);
  const std::vector<float> first = draw();
  const std::vector<float> second = draw();
  expect(first != second, "each call draws anew");
  model.seed(43);
  expect(draw() != first, "another seed gives other numbers");
  model.seed(42);
  expect(draw() == first && draw() == second, "a seed gives the same numbers again");
  Call call(bound, 0);
  expect(call.from_c().code == 0 && call.drawn == first, "a seed gives the same numbers in C");
}

}  // namespace

int main() {
  __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) { ++allocations; },
                                            [](const volatile void*) {});
  const auto model = std::make_unique<sized::model>();
  expect(allocations > 0, "allocations are counted");
  try_sizes(*model);
  try_seeds(*model);
}
