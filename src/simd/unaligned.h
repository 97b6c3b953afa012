/* Every file that is compiled for AVX includes this before its first function.
 *
 * On Windows, GCC aligns the stack to 16 bytes, yet may store wider vectors there with
 * moves that fault unless it is aligned to 32 or 64 (GCC bug 54412). The assembler is given
 * macros that replace each aligned move with the unaligned one, which is as fast. Its own option
 * for that would need binutils 2.38, and a flag in Makevars that is not portable. */
#ifndef RK_UNALIGNED_H
#define RK_UNALIGNED_H

#if defined(_WIN32) && !defined(__clang__)
/* Link-time optimisation joins files, and the assembler refuses to define a macro twice. */
#define RK_ASSEMBLE_AS(aligned, unaligned)                                                         \
  __asm__(".ifndef .Lrk_" #aligned "\n.set .Lrk_" #aligned ", 1\n"                                 \
          ".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm\n.endif")

RK_ASSEMBLE_AS(vmovapd, vmovupd);
RK_ASSEMBLE_AS(vmovaps, vmovups);
RK_ASSEMBLE_AS(vmovdqa, vmovdqu);
RK_ASSEMBLE_AS(vmovdqa32, vmovdqu32);
RK_ASSEMBLE_AS(vmovdqa64, vmovdqu64);
#endif

#endif
