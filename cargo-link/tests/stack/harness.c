// Paints the stack, runs work(), and prints how many bytes were touched.
// The workload calls interrupt() at its deepest point, so the handler lands on top of everything.
#include <stdint.h>

#define PAINT 0xa5c3f00du
extern volatile uint32_t bottom[], top[];
void work(void);

static inline __attribute__((always_inline)) void semihost(uintptr_t operation, const void *argument) {
#ifdef __arm__
  register uintptr_t first __asm__("r0") = operation;
  register const void *second __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(first) : "r"(second) : "memory");
#else
  register uintptr_t first __asm__("a0") = operation;
  register const void *second __asm__("a1") = argument;
  __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 0x1f; ebreak; srai x0, x0, 7; .option pop"
                   : "+r"(first) : "r"(second) : "memory");
#endif
}

__attribute__((noinline)) void serve(void) {
  volatile uint32_t buffer[24];
  for (int i = 0; i < 24; i++) buffer[i] = i;
}

void reset(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xe000ed88 = 0xf << 20;
  __asm__ volatile("dsb; isb; vmov s0, r0" ::: "s0");
#endif
  volatile uint32_t *word = top - 32;
  while (word != bottom) *--word = PAINT;
  work();
  while (*word == PAINT) word++;

  static char text[9];
  static uintptr_t status[2];
  uintptr_t used = (uintptr_t)top - (uintptr_t)word;
  for (int i = 7; i >= 0; i--, used >>= 4) text[i] = "0123456789abcdef"[used & 15];
  semihost(0x04, text);
  status[0] = 0x20026;
  semihost(0x20, status);
}

#ifdef __arm__
void handler(void) { serve(); }
__asm__(".section .start, \"a\"; .word top, reset; .fill 9, 4; .word handler; .text");
void interrupt(void) { __asm__ volatile("svc 0"); }
#else
__attribute__((interrupt, aligned(4))) void handler(void) {
  serve();
  __asm__ volatile(".option push; .option arch, +zicsr; csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0; .option pop" ::: "t0");
}
__asm__(".section .start, \"ax\"; .option push; .option arch, +zicsr; .global _start\n"
        "_start: la sp, top; la t0, handler; csrw mtvec, t0; j reset; .option pop; .text");
void interrupt(void) { __asm__ volatile("ecall"); }
#endif
