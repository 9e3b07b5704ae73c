// The program that `etch run`, `verify` and `bench` build around a model.
#include <algorithm>

#include "binding.hpp"
#include "platform.hpp"
#include "protocol.hpp"

// The tracer finds these by name, and watches the one write to the other.
extern "C" {
[[gnu::used]] volatile unsigned char etch_marks[protocol::first_step + binding::step_count];
[[gnu::used, gnu::noinline]] void etch_mark(int mark) { etch_marks[mark] = 0; }
}

namespace {

constexpr int most_samples = 1001;
constexpr std::uint64_t measuring_nanoseconds = 500'000'000;

std::int64_t given_sizes[binding::given_count + 1];
std::int64_t extents[binding::extent_count + 1];
std::uint64_t step_costs[binding::step_count + 1];
std::uint64_t round_costs[binding::step_count + 1];
std::uint64_t samples[most_samples];

bool probing;
std::uint64_t probe_start;
std::uint64_t probe_overhead;

bool write_number(std::uint64_t number) { return platform::write(&number, sizeof number); }

etch::result call() {
#if defined(HARNESS_REHEARSES)
  binding::yields = 0;
#endif
  return binding::call(given_sizes, extents,
                       [](int tensor) { return binding::tensors[tensor].data; });
}

std::uint64_t time_calls(std::uint64_t count) {
  const std::uint64_t start = platform::now();
  for (; count > 0; --count) static_cast<void>(call());
  return platform::now() - start;
}

// Calls are timed in batches, so that reading the clock does not count.
std::uint64_t median_nanoseconds() {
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

void measure_steps(std::uint64_t rounds) {
  probing = true;
  etch_probe(binding::step_count);
  round_costs[binding::step_count] = 0;
  etch_probe(binding::step_count);
  if (platform::counts_exactly) probe_overhead = round_costs[binding::step_count];
  // Each step keeps its least cost, which is the one that nothing else has disturbed.
  for (std::uint64_t round = 0; round < rounds; ++round) {
    for (std::uint64_t& cost : round_costs) cost = 0;
    etch_probe(binding::step_count);
    static_cast<void>(call());
    for (int step = 0; step < binding::step_count; ++step) {
      if (round == 0 || round_costs[step] < step_costs[step]) step_costs[step] = round_costs[step];
    }
  }
}

#if defined(HARNESS_REHEARSES)
// For tests: makes a call, and then puts back the inputs that the plan may overwrite.
etch::result call_and_keep_inputs() {
  static unsigned char kept[binding::reuses_inputs ? sizeof binding::arena : 1];
  __builtin_memcpy(kept, binding::arena, sizeof kept);
  const etch::result outcome = call();
  // One that ran to its end without being cancelled may have put its outputs there.
  if (binding::cancels_at != 0 && outcome.ok()) return outcome;
  for (int input = 0; binding::reuses_inputs && input < binding::input_count; ++input) {
    const auto& [data, bytes] = binding::tensors[input];
    const auto offset =
        reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(binding::arena);
    if (offset < sizeof kept) __builtin_memcpy(data, kept + offset, bytes);
  }
  return outcome;
}

// What one call leaves behind must not change the next.
void rehearse() {
  static_cast<void>(call_and_keep_inputs());
#if !defined(HARNESS_KEEPS_STATE)
  binding::reset();
#endif
}

// Nor must a call that is cancelled. Each is stopped at another of its yields, and then repeated.
etch::result answered_call() {
  static unsigned seed = 1;
  seed = seed * 1103515245U + 12345U;
  binding::cancels_at = binding::yields == 0 ? 0 : 1 + (seed >> 8) % binding::yields;
  etch::result outcome = binding::cancels_at == 0 ? call() : call_and_keep_inputs();
  const bool was_stopped = binding::cancels_at != 0 && binding::yields >= binding::cancels_at;
  binding::cancels_at = 0;
  if (was_stopped != (outcome.code == etch::status::cancelled))
    return {etch::status::invalid_value, "the call did not do as its yield said"};
  if (was_stopped) outcome = call();
  if (outcome.ok() && binding::yields + 1 <= binding::least_yields)
    return {etch::status::invalid_value, "the call yielded too seldom"};
  return outcome;
}
#else
etch::result answered_call() { return call(); }
#endif

bool read_inputs() {
  // Garbage in the arena shows up any read of what this call has not written.
  __builtin_memset(binding::arena, 0xFF, sizeof binding::arena);
  bool sound = platform::read(given_sizes, binding::given_count * sizeof(std::int64_t));
  for (int input = 0; input < binding::input_count; ++input) {
    std::int64_t bytes = 0;
    sound = sound && platform::read(&bytes, sizeof bytes) &&
            platform::read(binding::tensors[input].data, static_cast<std::size_t>(bytes));
  }
  return sound;
}

bool write_results(const etch::result& outcome) {
  std::size_t length = 0;
  while (outcome.where[length] != '\0') ++length;
  bool sound = write_number(static_cast<std::uint64_t>(outcome.code)) && write_number(length) &&
               platform::write(outcome.where, length);
  if (!outcome.ok()) return sound;
  sound = sound && platform::write(extents, binding::extent_count * sizeof(std::int64_t));
  for (int output = binding::input_count; output < binding::tensor_count; ++output) {
    sound = sound && platform::write(binding::tensors[output].data, binding::tensors[output].bytes);
  }
  return sound;
}

bool answer(bool measures) {
  if (measures) platform::mark_stack();
  const std::uint64_t start = platform::now();
  etch_mark(protocol::unmeasured);
  const etch::result outcome = answered_call();
  etch_mark(measures ? protocol::whole_call : protocol::unmeasured);
  std::uint64_t cost = platform::now() - start;
  const std::size_t stack = measures ? platform::stack_used() : 0;
  if (!write_results(outcome)) return false;
  if (!measures || !outcome.ok()) return true;

  if (!platform::counts_exactly) cost = median_nanoseconds();
  measure_steps(platform::counts_exactly
                    ? 1
                    : std::clamp<std::uint64_t>(measuring_nanoseconds / 2 / (cost + 1), 2, 1000));
  probing = false;
  return write_number(cost) && write_number(stack) &&
         platform::write(step_costs, binding::step_count * sizeof(std::uint64_t));
}

[[gnu::noinline]] void record_step(int step) {
  etch_mark(step < binding::step_count ? protocol::first_step + step : protocol::unmeasured);
  const std::uint64_t spent = platform::now() - probe_start;
  round_costs[step] += spent - std::min(spent, probe_overhead);
  probe_start = platform::now();
  etch_mark(protocol::unmeasured);
}

}  // namespace

void etch_probe(int step) {
  if (probing) record_step(step);
}

extern "C" void etch_probe_in_c(int step) { etch_probe(step); }

int harness_main() {
  protocol::command command{};
  for ([[maybe_unused]] bool first = true; platform::read(&command, sizeof command);
       first = false) {
    if (command == protocol::command::reset) {
      binding::reset();
      continue;
    }
    binding::missing_steps = 0;
    if (command == protocol::command::flush &&
        !platform::read(&binding::missing_steps, sizeof binding::missing_steps))
      return 1;
    if (!read_inputs()) return 1;
#if defined(HARNESS_REHEARSES)
    if (first) rehearse();
#endif
    if (!answer(command == protocol::command::measure)) return 1;
  }
  return 0;
}
