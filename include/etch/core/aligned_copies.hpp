// Keeps copies aligned in a Cortex-M build with -mno-unaligned-access.
//
// Such firmware may have set CCR.UNALIGN_TRP. The flag binds only the compiler: newlib's memcpy is
// built beforehand, and makes unaligned accesses unless it is given whole words. Its memmove makes
// none. The library cannot simply avoid memcpy, since compilers also turn plain loops and copies of
// structs into calls of it. So the assembler is told to send those calls to memmove. That holds
// within the object file alone, and the rest of the firmware keeps its memcpy.
#pragma once

#if defined(__thumb2__) && defined(__ELF__) && !defined(__ARM_FEATURE_UNALIGNED)
__asm__(
    ".set memcpy, memmove\n"
    ".set __aeabi_memcpy, memmove\n"
    ".set __aeabi_memcpy4, memmove\n"
    ".set __aeabi_memcpy8, memmove\n");
#endif
