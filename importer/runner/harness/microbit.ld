/* QEMU's one Cortex-M0 board, with the memories that toolchains.json gives it. */
MEMORY
{
  VECTORS (rx) : ORIGIN = 0, LENGTH = 1K
  FLASH (rx) : ORIGIN = 1K, LENGTH = 4M - 1K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
INCLUDE cortex_m.ld
