// Each route leads to `large` only through a pointer. The same call also has a shallow target, so that to miss the
// deep one gives a figure that is too low, and not a doubt.
#include <stdarg.h>
#define KEEP __attribute__((noinline))

typedef void action(void);
// The harness does not set up variables, and QEMU's memory starts as zeros.
volatile int sink, zero;
#define one (zero + 1)

KEEP static void small(void) { sink = 1; }
KEEP static void large(void) {
  volatile char buffer[2000];
  for (int i = 0; i < 2000; i++) buffer[i] = 1;
  sink = buffer[0];
}

#if defined LAYERS
struct layer { void (*write)(struct layer *); struct layer *below; };
KEEP static void pass_down(struct layer *self) {
  volatile char header[100];
  header[0] = 1;
  self->below->write(self->below);
  sink = header[0];
}
KEEP static void send(struct layer *self) { one ? large() : small(); }
struct layer wire, link, network, top;
KEEP void stack(struct layer *layer, struct layer *below) { layer->write = pass_down, layer->below = below; }
void work(void) {
  wire.write = send;
  stack(&link, &wire), stack(&network, &link), stack(&top, &network);
  top.write(&top);
}

#elif defined BYTES
struct message { int kind; char text[8]; action *done; };
static volatile char queue[64];
KEEP static void put(int at, char byte) { queue[at] = byte; }
KEEP static char get(int at) { return queue[at]; }
KEEP void post(const void *from, int size) { for (int i = 0; i < size * one; i++) put(i, ((const char *)from)[i]); }
KEEP void fetch(void *to, int size) { for (int i = 0; i < size * one; i++) ((char *)to)[i] = get(i); }
KEEP void name(char *text) { text[0] = sink; }
void work(void) {
  struct message sent, received;
  sent.done = large;
  received.done = small;
  name(sent.text);
  post(&sent, sizeof sent);
  fetch(&received, sizeof received);
  received.done();
}

#elif defined TABLE
struct command { const char *name; action *help, *run; } commands[3];
KEEP void add(int at, action *run) { commands[at].run = run; }
void work(void) {
  commands[0].run = small;
  add(one, large);
  for (struct command *next = commands; next < commands + 1 + one; next++) next->run();
}

#elif defined ARGUMENTS
KEEP void run_all(int count, ...) {
  va_list list;
  va_start(list, count);
  while (count--) va_arg(list, action *)();
  va_end(list);
}
void work(void) { run_all(9 + one, small, small, small, small, small, small, small, small, small, large); }

#elif defined EMBEDDED
struct node { struct node *next; };
struct timer { action *expire; struct node node; };
static struct timer idle;
struct node *volatile first;
KEEP void expire(void) { ((struct timer *)((char *)first - __builtin_offsetof(struct timer, node)))->expire(); }
void work(void) {
  struct timer own = {large};
  idle.expire = small;
  first = &own.node;
  expire();
  first = &idle.node;
}
#endif
