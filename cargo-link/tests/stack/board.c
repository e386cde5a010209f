// Under a board's start-up code. DEEP is the function with the large frame.
#define FRAME(function) volatile char buffer[DEEP == function ? 800 : 8]; buffer[0] = 1
enum { CONSTRUCTOR, MAIN };

volatile int initial[200] = {1};
__attribute__((section(".bank"))) volatile int banked = 1;

__attribute__((constructor)) void constructor(void) { FRAME(CONSTRUCTOR); }

int main(void) {
  FRAME(MAIN);
  return initial[0] + banked;
}

#ifdef OWN_RESET
extern char __stack[];
void Reset_Handler(void) {
  main();
  for (;;) {}
}
__attribute__((section(".isr_vector"), used)) void *const vectors[] = {__stack, Reset_Handler};
#endif
