/* Start-up, and everything whose order or bounds a stable link must keep. It exits with 0 if all is well. */
extern unsigned _sdata[], _edata[], _sidata[], _sbss[], _ebss[], _stack[];
extern void (*_sinit[])(void), (*_einit[])(void);
extern const unsigned _stable[], _etable[];
extern int __exidx_start[], __exidx_end[];
extern const unsigned expected;
unsigned program(void);

static volatile unsigned order;
__attribute__((constructor(102))) static void second(void) { order = order * 10 + 2; }
__attribute__((constructor(101))) static void first(void) { order = order * 10 + 1; }

/* On Arm this is out of a branch's reach, so its callers need veneers. */
__attribute__((section(".ramfunc"), noipa)) unsigned in_ram(unsigned x) { return x + 1; }

/* The edited file has a local of the same name. */
__attribute__((noipa)) static unsigned helper(unsigned x) { return x * 31; }

unsigned digest(const char *text) {
    unsigned sum = 0;
    while (*text) sum = helper(sum) + *text++;
    return sum;
}

static int is_well(void) {
    for (const unsigned *entry = _stable; entry < _etable; entry++)
        if (*entry == 0 || (entry > _stable && *entry <= entry[-1])) return 0;
    unsigned last = 0;
    for (int *entry = __exidx_start; entry < __exidx_end; entry += 2) {
        unsigned function = (unsigned)entry + ((int)((unsigned)*entry << 1) >> 1);
        if (function < last) return 0;
        last = function;
    }
    return order == 12 && program() == expected;
}

void start(void) {
    volatile unsigned *to = _sdata;
    for (unsigned *from = _sidata; to < _edata;) *to++ = *from++;
    /* QEMU's RAM starts as zeros, which would hide a variable outside the zeroed range. */
    for (to = _edata; to < _ebss + 1024;) *to++ = 0xdeadbeef;
    for (to = _sbss; to < _ebss;) *to++ = 0;
    for (void (**init)(void) = _sinit; init < _einit; init++) (*init)();
    unsigned reason = is_well() ? 0x20026 : 0x20023;
#ifdef __riscv
    __asm__ volatile("li a0, 0x18; mv a1, %0; .balign 16; .option push; .option norvc;"
                     "slli x0, x0, 0x1f; ebreak; srai x0, x0, 7; .option pop" : : "r"(reason) : "a0", "a1");
#else
    __asm__ volatile("movs r0, #0x18; mov r1, %0; bkpt 0xab" : : "r"(reason) : "r0", "r1");
#endif
}

#ifdef __riscv
__asm__(".section .vectors, \"ax\"; .option push; .option norelax; la gp, __global_pointer$; la sp, _stack;"
        "tail start; .option pop");
#else
__attribute__((section(".vectors"), used)) static void *const vectors[] = {_stack, start};
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
#endif
