// Start-up code and a console as vendors write them: for newlib on Arm, and for picolibc on RISC-V.
// The console drops its text, and takes an interrupt at every write.
#include "board.h"
#include <stdint.h>
#include <stdio.h>

#define PAINT 0xa5c3f00du
#define PAINTED_WORDS 6144
extern uint32_t __stack[];
#define BOTTOM ((volatile uint32_t *)((uintptr_t)__stack - 4 * PAINTED_WORDS))

#ifdef __arm__
static void semihost(uintptr_t operation, const void *argument) {
  register uintptr_t first __asm__("r0") = operation;
  register const void *second __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(first) : "r"(second) : "memory");
}

extern uint32_t _sidata[], _sdata[], _edata[], __bss_start__[], __bss_end__[];
void __libc_init_array(void);
int main(void);

void Reset_Handler(void) {
  for (uint32_t *from = _sidata, *to = _sdata; to < _edata;) *to++ = *from++;
  for (uint32_t *to = __bss_start__; to < __bss_end__;) *to++ = 0;
  __libc_init_array();
  main();
  for (;;) {}
}

void SVC_Handler(void) { on_interrupt(); }
void interrupt(void) { __asm__ volatile("svc 0" ::: "memory"); }
__attribute__((section(".vectors"), used)) static void *const vectors[] = {__stack, Reset_Handler, [11] = SVC_Handler};

__attribute__((used)) int _write(int file, const char *bytes, int length) { return interrupt(), length; }
__attribute__((used)) int _read(int file, char *bytes, int length) { return 0; }
__attribute__((used)) int _close(int file) { return -1; }
__attribute__((used)) int _lseek(int file, int offset, int from) { return 0; }
__attribute__((used)) int _fstat(int file, void *status) { return -1; }
__attribute__((used)) int _isatty(int file) { return 1; }
__attribute__((used)) int _getpid(void) { return 1; }
__attribute__((used)) int _kill(int process, int signal) { return -1; }
#else
static void semihost(uintptr_t operation, const void *argument) {
  register uintptr_t first __asm__("a0") = operation;
  register const void *second __asm__("a1") = argument;
  __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 0x1f; ebreak; srai x0, x0, 7; .option pop"
                   : "+r"(first) : "r"(second) : "memory");
}

#define CSR(code) ".option push; .option arch, +zicsr; " code "; .option pop"

__attribute__((interrupt, aligned(4))) static void trap(void) {
  on_interrupt();
  __asm__ volatile(CSR("csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0") ::: "t0");
}

void interrupt(void) { __asm__ volatile("ecall" ::: "memory"); }

static int put(char byte, FILE *file) { return interrupt(), (unsigned char)byte; }
static FILE console = FDEV_SETUP_STREAM(put, NULL, NULL, _FDEV_SETUP_WRITE);
__attribute__((used)) FILE *const stdout = &console, *const stderr = &console;
#endif

__attribute__((used)) void _exit(int status) {
  for (;;) {}
}

__attribute__((noinline)) void paint(void) {
  uint32_t *pointer;
#ifdef __arm__
  __asm__ volatile("mov %0, sp" : "=r"(pointer));
#else
  __asm__ volatile(CSR("csrw mtvec, %0") : : "r"(trap));
  __asm__ volatile("mv %0, sp" : "=r"(pointer));
#endif
  for (volatile uint32_t *word = BOTTOM; word < pointer; word++) *word = PAINT;
}

void finish(void) {
  static char text[5];
  static uintptr_t status[2] = {0x20026, 0};
  volatile uint32_t *word = BOTTOM;
  while (*word == PAINT) word++;
  uintptr_t used = (uintptr_t)__stack - (uintptr_t)word;
  for (int i = 3; i >= 0; i--, used >>= 4) text[i] = "0123456789abcdef"[used & 15];
  semihost(0x04, text);
  for (;;) semihost(0x20, status);
}
