volatile int sink;
void in_rom(void);

void pointed_to(void) { volatile int buffer[50]; buffer[sink] = 1; sink = buffer[0]; }
// Nothing in the image sets the pointer that is called.
void (*volatile pointer)(void), (*volatile other)(void);

__attribute__((noinline)) void recursive(int n) { if (n) recursive(n - 1); sink = n; }
__attribute__((noinline)) void indirect(void) { pointer(); sink = 1; }
__attribute__((noinline)) void indirect_tail(void) { pointer(); }
__attribute__((noinline)) void varying(int n) { volatile char buffer[n]; buffer[0] = 1; sink = buffer[1]; }

void work(void) { other = pointed_to; recursive(sink); indirect(); indirect_tail(); varying(sink); in_rom(); }
