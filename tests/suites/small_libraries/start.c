/* Start-up code that prepares memory with the library's routines, and gives `main`'s result to QEMU. */
#include <stddef.h>

void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);
extern char data_start[], data_end[], data_load[], bss_start[], bss_end[], stack_top[];
int main(void);

void reset_handler(void) {
    memcpy(data_start, data_load, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    long block[2] = { 0x20026, main() };
#ifdef __arm__
    register long call __asm__("r0") = 0x20, *arguments __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(arguments) : "memory");
#else
    register long call __asm__("a0") = 0x20, *arguments __asm__("a1") = block;
    __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop"
                     : : "r"(call), "r"(arguments) : "memory");
#endif
    for (;;) {}
}

#ifdef __arm__
__attribute__((section(".vectors"), used)) static void *const vectors[16] = { stack_top, reset_handler };
#else
__asm__(".pushsection .vectors,\"ax\"; .globl _start; _start: la sp, stack_top; j reset_handler; .popsection");
#endif
