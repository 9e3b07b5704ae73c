// The program that `etch run`, `verify` and `bench` build around a model: what server.h needs, in a
// process or an emulator.
#include <algorithm>

#include "binding.h"
#include "platform.hpp"
#include "protocol.h"

#define PROBE_IDENTITY ""
#define PROBE_STEP_HOOK etch_probe
#include "server.h"

extern "C" {
// The tracer finds these by name, and watches etch_mark write to etch_marks.
[[gnu::used]] volatile unsigned char etch_marks[probe_first_step_mark + probe_step_count];
[[gnu::used, gnu::noinline]] void etch_mark(int mark) { etch_marks[mark] = 0; }

void etch_probe_in_c(int step) { etch_probe(step); }
}

namespace {

constexpr int most_samples = 1001;
constexpr std::uint64_t measuring_nanoseconds = 500'000'000;

bool has_failed_to_write;

etch_result call() {
#if defined(HARNESS_REHEARSES)
  probe_yields = 0;
#endif
  return probe_call_model(probe_arguments, probe_extents);
}

std::uint64_t time_calls(std::uint64_t count) {
  const std::uint64_t start = platform::now();
  for (; count > 0; --count) call();
  return platform::now() - start;
}

// Calls are timed in batches, so that reading the clock does not count.
std::uint64_t median_nanoseconds() {
  static std::uint64_t samples[most_samples];
  const std::uint64_t once = std::max<std::uint64_t>(time_calls(1), 1);
  const std::uint64_t batch =
      std::max<std::uint64_t>(measuring_nanoseconds / most_samples / once, 1);
  int count = 0;
  for (std::uint64_t spent = 0;
       count < 3 || (spent < measuring_nanoseconds && count < most_samples); ++count) {
    samples[count] = time_calls(batch);
    spent += samples[count];
  }
  std::sort(samples, samples + count);
  return samples[count / 2] / batch;
}

// Each step keeps its least cost, which is the one that nothing else has disturbed.
void keep_least_step_costs(std::uint64_t rounds) {
  static std::uint64_t least[probe_step_count + 1];
  probe_step_overhead = 0;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    probe_time_steps();
    for (int step = 0; step < probe_step_count; ++step) {
      if (round == 0 || probe_step_costs[step] < least[step]) least[step] = probe_step_costs[step];
      probe_step_costs[step] = least[step];
    }
  }
}

#if defined(HARNESS_REHEARSES)
// For tests: makes a call, and then puts back the inputs that the plan may overwrite.
etch_result call_and_keep_inputs() {
  static unsigned char kept[probe_reuses_inputs ? sizeof probe_arena : 1];
  __builtin_memcpy(kept, probe_arena, sizeof kept);
  const etch_result outcome = call();
  // One that ran to its end without being cancelled may have put its outputs there.
  if (probe_cancels_at != 0 && outcome.code == ETCH_OK) return outcome;
  for (int input = 0; probe_reuses_inputs && input < probe_input_count; ++input) {
    std::size_t bytes = 0;
    void* const data = probe_tensor(input, &bytes);
    const auto offset =
        reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(probe_arena);
    if (offset < sizeof kept) __builtin_memcpy(data, kept + offset, bytes);
  }
  return outcome;
}

// Makes a throwaway call, to check that what one call leaves behind does not affect the next.
void rehearse() {
  call_and_keep_inputs();
#if !defined(HARNESS_KEEPS_STATE)
  probe_restart_model();
#endif
}

// Also checks that a cancelled call has no effect: it is stopped at a random yield, then repeated.
etch_result answered_call() {
  static unsigned seed = 1;
  if (seed == 1) rehearse();
  seed = seed * 1103515245U + 12345U;
  probe_cancels_at = probe_yields == 0 ? 0 : 1 + (seed >> 8) % probe_yields;
  etch_result outcome = probe_cancels_at == 0 ? call() : call_and_keep_inputs();
  const bool was_stopped = probe_cancels_at != 0 && probe_yields >= probe_cancels_at;
  probe_cancels_at = 0;
  if (was_stopped != (outcome.code == ETCH_CANCELLED))
    return {ETCH_INVALID_VALUE, "the call did not do as its yield said"};
  if (was_stopped) outcome = call();
  if (outcome.code == ETCH_OK && probe_yields + 1 <= probe_least_yields)
    return {ETCH_INVALID_VALUE, "the call yielded too seldom"};
  return outcome;
}
#else
etch_result answered_call() { return call(); }
#endif

}  // namespace

static size_t probe_read(uint8_t* to, size_t most) {
  return !has_failed_to_write && platform::read(to, most) ? most : 0;
}

static void probe_write(const void* from, size_t bytes) {
  if (!platform::write(from, bytes)) has_failed_to_write = true;
}

static uint32_t probe_payload_check(uint32_t /*crc*/, const void* /*data*/, size_t /*bytes*/) {
  return 0;
}

static uint64_t probe_now() { return platform::now(); }
static void probe_set_mark(int mark) { etch_mark(mark); }
static void probe_paint_stack() { platform::mark_stack(); }
static void probe_record_stack() { probe_costs[probe_stack_cost] = platform::stack_used(); }
static etch_result probe_answered_call() { return answered_call(); }

static void probe_settle_costs() {
  if (platform::counts_exactly) return;
  const std::uint64_t cost = probe_costs[probe_call_cost] = median_nanoseconds();
  keep_least_step_costs(std::clamp<std::uint64_t>(measuring_nanoseconds / 2 / (cost + 1), 2, 1000));
}

int harness_main() {
  probe_serve();
  return has_failed_to_write ? 1 : 0;
}
