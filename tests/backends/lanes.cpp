// The test of the vector layer, which test_kernels.py builds for every back end.
#include "integer_layer_checks.hpp"
#include "product_checks.hpp"

int harness_main() {
  fenced::raise_fences();
  checks::check_lanes();
  checks::check_products();
  checks::integer_layers::check_all();
  checks::say("done\n");
  return 0;
}
