/* Serves the digit classifier on the board's serial port. */
#include "digits.h"
#include "port.h"

static unsigned char arena[DIGITS_ARENA_BYTES] DIGITS_ARENA_ATTRIBUTES;

int main(void) {
  start_port();
  for (;;) digits_probe(arena, read_byte, write_byte, read_cycles);
}
