// The test of the filters, which test_kernels.py builds for every back end.
#include "filter_checks.hpp"

int harness_main() {
  fenced::raise_fences();
  checks::check_filters();
#if !defined(__hexagon__)  // It has no libm to compare with.
  checks::check_fixed_functions<etch::q7>(1);
  checks::check_fixed_functions<etch::q15>(1);
  checks::check_fixed_functions<etch::q31>(32);
#endif
  checks::say("done\n");
  return 0;
}
