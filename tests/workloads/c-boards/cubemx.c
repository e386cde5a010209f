/* Start-up in the manner of CubeMX: one range each to copy and zero, and a heap that ends below the stack's room. */
#include <stdlib.h>

extern unsigned _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
extern char _end[], _estack[], _Min_Stack_Size[];
void __libc_init_array(void), initialise_monitor_handles(void);
int main(void);

void *_sbrk(int more) {
    static char *next = _end;
    if ((unsigned)next + more > (unsigned)_estack - (unsigned)_Min_Stack_Size) return (void *)-1;
    return (next += more) - more;
}

void Reset_Handler(void) {
    for (unsigned *from = _sidata, *to = _sdata; to < _edata;) *to++ = *from++;
    for (unsigned *to = _sbss; to < _ebss;) *to++ = 0;
    __libc_init_array();
    initialise_monitor_handles();
    exit(main());
}

__attribute__((section(".isr_vector"), used)) static void *const vectors[] = {_estack, Reset_Handler};
