// The errors that can occur at run time. Generated code returns them as a status, and hand-written
// code passes them to `fault`, which calls the user's handler.
#pragma once

#include "etch/core/config.hpp"

#if ETCH_HOSTED
#include <cstdio>
#include <cstdlib>
#endif

namespace etch {

// The numbers are part of the generated C interface.
enum class status : int {
  ok = 0,
  size_mismatch = 1,
  size_past_bound = 2,
  index_out_of_range = 3,
  invalid_value = 4,
  no_temporary = 5,
  cancelled = 6,
  damaged_weights = 7,
  foreign_weights = 8,
};

namespace ETCH_BUILD {

constexpr const char* describe(status code) {
  switch (code) {
    case status::ok:
      return "ok";
    case status::size_mismatch:
      return "run-time sizes disagree";
    case status::size_past_bound:
      return "a run-time size is negative or past its bound";
    case status::index_out_of_range:
      return "an index is out of range";
    case status::invalid_value:
      return "an operand has a value that its operator does not allow";
    case status::cancelled:
      return "a function of the caller's stopped the call";
    case status::damaged_weights:
      return "the weights are damaged, cut short or misaligned";
    case status::foreign_weights:
      return "the weights were made for other code";
    case status::no_temporary:
      return "the destination overlaps an operand, and a temporary would pass "
             "ETCH_STACK_SCRATCH_BYTES: assign to another tensor";
  }
  return "unknown status";
}

}  // namespace ETCH_BUILD

// What a generated model returns. `where` names the dimension or the node at fault.
struct [[nodiscard]] result {
  status code = status::ok;
  const char* where = "";

  [[nodiscard]] ETCH_PER_BUILD constexpr bool ok() const { return code == status::ok; }
};

}  // namespace etch

#if defined(ETCH_FAULT_HANDLER)
void ETCH_FAULT_HANDLER(etch::status code, const char* message);
#endif

namespace etch {

namespace ETCH_BUILD {

// A handler may throw, jump or reset. If it returns, the program stops: there is no right result.
[[noreturn]] ETCH_NOINLINE inline void fault(status code) {
  const char* volatile message = describe(code);  // volatile, so that a debugger finds it
#if defined(ETCH_FAULT_HANDLER)
  ::ETCH_FAULT_HANDLER(code, message);
#endif
#if ETCH_HOSTED
  std::fprintf(stderr, "etch: %s\n", message);
  std::abort();
#else
  static_cast<void>(message);
  __builtin_trap();
#endif
}

}  // namespace ETCH_BUILD

}  // namespace etch
