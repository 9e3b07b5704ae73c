#include "support.hpp"

void throw_fault(etch::status code, const char* /*message*/) { throw code; }
