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

#elif defined VARIABLE
// As BYTES, but the message holds a pointer to a variable, which holds the function.
struct job { action *run; } slow, quick;
struct message { int kind; char text[8]; struct job *job; };
static volatile char queue[64];
KEEP void post(const void *from, int size) { for (int i = 0; i < size * one; i++) queue[i] = ((const char *)from)[i]; }
KEEP void fetch(void *to, int size) { for (int i = 0; i < size * one; i++) ((char *)to)[i] = queue[i]; }
KEEP void name(char *text) { text[0] = sink; }
void work(void) {
  struct message sent, received;
  slow.run = large, quick.run = small;
  sent.job = &slow;
  received.job = &quick;
  name(sent.text);
  post(&sent, sizeof sent);
  fetch(&received, sizeof received);
  received.job->run();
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

// The analysis does not follow the next four, and must say so.
#elif defined SCRAMBLED
static volatile unsigned long hidden;
void work(void) {
  hidden = (unsigned long)large * 3 * one;
  action *run = one ? (action *)(hidden * 0xaaaaaaab * one) : small;
  // The compiler must not make two calls of this one.
  __asm__ volatile("" : "+r"(run));
  run();
}

#elif defined TEXT
KEEP static void my_puts(volatile char *to, const char *from) { for (int i = 0; i < 4 * one; i++) to[i] = from[i]; }
static action *volatile from, *volatile to;
void work(void) {
  from = large, to = small;
  my_puts((volatile char *)&to, (const char *)&from);
  to();
}

#elif defined PERIPHERAL
#ifdef __arm__
#define REGISTER (*(action *volatile *)0x40000008)
#else
#define REGISTER (*(action *volatile *)0x02004000)
#endif
void work(void) {
  action *volatile run = small;
  REGISTER = large;
  if (one) run = REGISTER;
  run();
}

#elif defined OUTSIDE
#ifdef __arm__
#define MAILBOX ((action **)0x21800000)
#else
#define MAILBOX ((action **)0x86000000)
#endif
static action *volatile run;
KEEP void post(action **box) { *box = large; }
KEEP void fetch(action **box) { run = *box; }
void work(void) {
  action **volatile box = MAILBOX;
  run = small;
  post(box), fetch(box);
  run();
}

#elif defined CONSTANT
action *const actions[] = {small, large};
void work(void) { actions[one](); }
#endif
