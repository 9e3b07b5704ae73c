/* An STM32F4 on its 16 MHz reset clock. A Nucleo wires USART2, on PA2 and PA3, to its USB port. */
#include "port.h"

#define USART_SR REGISTER(0x40004400)
#define USART_DR REGISTER(0x40004404)

void start_port(void) {
  REGISTER(0x40023830) |= 1U << 0;          /* RCC_AHB1ENR: port A */
  REGISTER(0x40023840) |= 1U << 17;         /* RCC_APB1ENR: USART2 */
  REGISTER(0xE000EDFC) |= 1U << 24;         /* DEMCR: the DWT */
  REGISTER(0xE0001000) |= 1U << 0;          /* DWT_CTRL: count cycles */
  REGISTER(0x40020020) |= 0x7700;           /* GPIOA_AFRL: function 7 for both pins */
  REGISTER(0x40020000) |= 0xA0;             /* GPIOA_MODER: use that function */
  REGISTER(0x40004408) = 16000000 / 115200; /* USART_BRR */
  REGISTER(0x4000440C) = 0x200C;            /* USART_CR1: on, to send and to receive */
}

/* Reading the status and then the data also clears an overrun. */
int read_byte(void) { return USART_SR & 0x28 ? (int)(USART_DR & 0xFF) : -1; }

void write_byte(uint8_t byte) {
  while (!(USART_SR & 0x80)) continue;
  USART_DR = byte;
}

uint32_t read_cycles(void) { return REGISTER(0xE0001004); }
