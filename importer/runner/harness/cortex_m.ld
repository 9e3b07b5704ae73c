/* The sections of a Cortex-M image. A board's script defines VECTORS, FLASH and RAM, then includes
   this one. QEMU loads .data in place, so nothing copies it. */
ENTRY(reset)
SECTIONS
{
  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .harness : { *harness_*.o(.text* .rodata*) } > FLASH
  .text : { *(.text*) *(.rodata*) } > FLASH
  .stack (NOLOAD) : ALIGN(8) { stack_begin = .; . += 64K; stack_end = .; } > RAM
  .data : { *(.data*) } > RAM
  .bss (NOLOAD) : ALIGN(4) { bss_begin = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }
}
