/* Start-up in the manner of CMSIS: tables of what to copy and zero, then libc. */
extern const struct copy { const unsigned *from; unsigned *to, words; } __copy_table_start__[], __copy_table_end__[];
extern const struct zero { unsigned *to, words; } __zero_table_start__[], __zero_table_end__[];
extern char __StackTop[];
void _start(void);

void Reset_Handler(void) {
    for (const struct copy *row = __copy_table_start__; row < __copy_table_end__; row++)
        for (unsigned i = 0; i < row->words; i++) row->to[i] = row->from[i];
    for (const struct zero *row = __zero_table_start__; row < __zero_table_end__; row++)
        for (unsigned i = 0; i < row->words; i++) row->to[i] = 0;
    _start();
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {__StackTop, Reset_Handler};
