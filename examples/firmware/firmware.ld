/* QEMU's boards have memory at these addresses, though the Cortex-M0's has no MODEL_RAM. */
MEMORY
{
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 32K
  MODEL_RAM (rw) : ORIGIN = 0x21000000, LENGTH = 16K
}

ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  /* The two sections that CMakeLists.txt names to etch. startup.c clears the arena. */
  .model_weights : { *(.model_weights) } > FLASH
  .model_arena (NOLOAD) : ALIGN(8) {
    arena_begin = .; *(.model_arena) . = ALIGN(8); arena_end = .;
  } > MODEL_RAM

  .data : ALIGN(4) { data_begin = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) { bss_begin = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
}
