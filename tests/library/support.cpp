// The tests' ETCH_FAULT_HANDLER.
#include "etch/core/status.hpp"

void throw_fault(etch::status code, const char* /*message*/) { throw code; }
