/* The parts of the application that no seed changes, though macros choose among them. */
__attribute__((noreturn, noinline)) static void $quit(size_t status) {
    size_t parameters[2] = {0x20026, status};
#ifdef __arm__
    register size_t operation __asm__("r0") = 0x20, address __asm__("r1") = (size_t)parameters;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(address) : "memory");
#else
    register size_t operation __asm__("a0") = 0x20, address __asm__("a1") = (size_t)parameters;
    __asm__ volatile(".balign 16; .option push; .option norvc; slli zero, zero, 31; ebreak; srai zero, zero, 7; .option pop"
                     : : "r"(operation), "r"(address) : "memory");
#endif
    for (;;) {}
}

void $on_fault(void) { $quit(2); }

#ifdef __arm__
volatile int $calls;
void $on_call(void) { $calls += 1; }
#define CALL_HANDLER(added) __asm__ volatile("svc 0" : : : "memory"); if ($calls != added) $quit(3)
#else
#define CALL_HANDLER(added) __asm__ volatile("ecall" : : : "a0", "memory")
#endif

#if defined VECTORS_IN_FLASH || defined VECTORS_IN_RAM
static void $on_call2(void) { $calls += 2; }
#ifdef VECTORS_IN_FLASH
__attribute__((section(".$vectors2_input"))) const handler $table2[16] = {[2 ... 10] = $on_fault, $on_call2};
#else
__attribute__((section(".$vectors2_input"))) volatile handler $table2[16];
#endif
int $move_vectors(void) {
    volatile size_t *vtor = (size_t *)0xe000ed08;
#ifdef VECTORS_IN_RAM
    for (int i = 0; i < 16; i++) $table2[i] = ((volatile handler *)*vtor)[i];
    $table2[11] = $on_call2;
#endif
    *vtor = (size_t)$table2;
    return 0;
}
#endif

#ifdef READY
volatile unsigned $frequency = 8;
int $set_clock(void) {
#ifdef TIMEOUT
    unsigned tries = TIMEOUT;
    while (!(READY) && --tries) {}
    if (!tries) for (;;) {}
#else
    while (!(READY)) {}
#endif
    if (READY) $frequency = 48; else $frequency = 16;
    return 0;
}
#endif

#ifdef CONSTRUCTORS
volatile int $constructed;
__attribute__((constructor(200))) static void $ranked(void) { $constructed += 1; }
__attribute__((constructor)) static void $unranked(void) { $constructed += 2; }
#endif

#ifdef OWN_LIBRARY
void *memcpy(void *to, const void *from, size_t size) {
    char *next = to;
    const char *source = from;
    if ((((size_t)to | (size_t)from) & 3) == 0)
        for (; size >= 4; size -= 4, next += 4, source += 4) *(unsigned *)next = *(const unsigned *)source;
    while (size--) *next++ = *source++;
    return to;
}

void *memset(void *to, int byte, size_t size) {
    for (char *next = to; size; size--) *next++ = byte;
    return to;
}
#endif
