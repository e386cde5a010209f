// The deepest path leads through a table of functions, a jump table, a large frame, RAM and a tail call.
#define KEEP __attribute__((noinline))
#ifndef LARGE
#define LARGE 5000
#endif
void interrupt(void);
volatile int choice = 5, one = 1, sink;
volatile double number = 1.5;

KEEP void leaf(int value) {
  volatile int buffer[40];
  buffer[one] = value;
  interrupt();
  sink = buffer[one];
}

KEEP void last(int value) {
  sink = number * value;
  leaf(value + sink);
}

KEEP __attribute__((section(".ramfunc"))) void in_ram(int value) {
  last(value);
  sink = value;
}

KEEP void large(int value) {
  volatile char buffer[LARGE];
  buffer[one] = value;
  in_ram(value);
  sink = buffer[one];
}

KEEP void cases(int value) {
  switch (value) {
  case 0: sink = 7; break;
  case 1: leaf(3); break;
  case 2: sink += 9; break;
  case 3: sink ^= choice; break;
  case 4: last(sink); break;
  case 5: large(value); break;
  case 6: sink *= 3; break;
  case 7: one = sink; break;
  }
  sink++;
}

void (*const steps[])(int) = {leaf, cases, last, leaf};

void work(void) {
  steps[one](choice);
  sink++;
}
