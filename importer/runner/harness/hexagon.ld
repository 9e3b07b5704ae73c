/* A static program for qemu-hexagon, with the harness apart from the model so that it is not
   counted as the model's flash. */
ENTRY(_start)
SECTIONS
{
  . = 0x10000;
  .harness : { *harness_*.o(.text* .rodata*) }
  .text : { *(.text*) *(.rodata*) }
  . = ALIGN(64K);
  .data : { *(.data*) }
  .bss : { *(.bss*) *(COMMON) }
}
