/* A module in C, with data, thread-local data, a constructor and a destructor. */

/* The host's. */
void host_write(const char *text, unsigned long length);
void host_report(const char *name, unsigned value);
extern unsigned host_calls;
void host_upgrade(void) __attribute__((weak));

static unsigned total = 10;
static unsigned *volatile pointer = &total;
static void (*volatile report)(const char *, unsigned) = host_report;

static __thread unsigned visits;
static __thread unsigned sum = 1000;
__thread const char *name = "counter";

__attribute__((constructor)) static void start_up(void) { total *= 10; }

__attribute__((destructor)) static void shut_down(void) { host_write("bye\n", 4); }

unsigned _start(unsigned step) {
    if (host_upgrade)
        host_upgrade();
    host_calls++;
    *pointer += step;
    sum += step;
    host_report(name, total);
    report(" sum", sum);
    report(" visits", ++visits);
    return total;
}
