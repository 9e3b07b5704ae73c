/* QEMU's MPS2 board. It has no cycle counter, so a timer of 25 MHz stands in for one. */
#include "port.h"

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)

void start_port(void) {
  __asm__ volatile("cpsid i");              /* the interrupt only wakes the core */
  REGISTER(0x40004010) = 25000000 / 115200; /* BAUDDIV */
  REGISTER(0x40004008) = 0xB;               /* CTRL: send, receive, and interrupt on receiving */
  REGISTER(0xE000E100) = 1;                 /* NVIC_ISER */
}

/* Sleeps between bytes, so that an idle QEMU takes none of the host's time. */
int read_byte(void) {
  for (;;) {
    REGISTER(0x4000400C) = 2; /* INTCLEAR */
    REGISTER(0xE000E280) = 1; /* NVIC_ICPR */
    if (UART_STATE & 2) return (int)(UART_DATA & 0xFF);
    __asm__ volatile("wfi");
  }
}

void write_byte(uint8_t byte) {
  while (UART_STATE & 1) continue;
  UART_DATA = byte;
}

uint32_t read_cycles(void) { return REGISTER(0x40028018); }
