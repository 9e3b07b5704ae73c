// The test of the float and recurrent layers, which test_layers.py builds for every back end.
#include "float_layer_checks.hpp"
#include "recurrent_checks.hpp"

int harness_main() {
  fenced::raise_fences();
  checks::check_float_layers();
  checks::recurrent::check_layers();
  checks::say("done\n");
  return 0;
}
