/* Firmware without a C library, for any compiler and either architecture, and for gdb to stop in. */
extern char _sidata[], _sdata[], _edata[], _sbss[], _ebss[], _stack[];

int total = 12;
int calls;

static void semihost(long operation, const void *argument) {
#ifdef __riscv
    register long a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = argument;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli x0, x0, 0x1f\nebreak\nsrai x0, x0, 7\n.option pop"
                     : "+r"(a0) : "r"(a1) : "memory");
#else
    register long r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
#endif
}

__attribute__((noinline)) void add(int amount) {
    total += amount;
    calls++;
}

/* Relaxation shortens each of these calls, so the lines after them move. */
__attribute__((noinline)) int accumulate(void) {
    volatile int step = 10;
    add(step);
    add(step);
    add(step);
    add(0); /* breakpoint */
    return total;
}

void reset(void) {
    for (volatile char *from = _sidata, *to = _sdata; to < _edata;) *to++ = *from++;
    for (volatile char *to = _sbss; to < _ebss;) *to++ = 0;
    semihost(0x04, accumulate() == 42 && calls == 4 ? "answer=42\n" : "wrong\n");
    semihost(0x18, (void *)0x20026);
}

#ifdef __riscv
__asm__(".pushsection .vectors, \"ax\"\nla sp, _stack\ntail reset\n.popsection");
#else
__attribute__((section(".vectors"), used)) static void *const vectors[] = {_stack, reset};
#endif
