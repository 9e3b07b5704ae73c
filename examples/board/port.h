/* What each board's file gives: the three functions that a probe takes, and their set-up. */
#pragma once

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t*)(address))

void start_port(void);
int read_byte(void);
void write_byte(uint8_t byte);
uint32_t read_cycles(void);
