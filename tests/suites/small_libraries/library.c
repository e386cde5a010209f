/* A library whose functions share one section. Those named `unused_*` can go, and all others must stay. */
#include <unwind.h>

#define KEPT_APART __attribute__((noinline, noclone, no_icf))
#define BULK(n) for (volatile int i = 0; i < n; i++) sink = sink * 0x1234567 + i * 0x7654321 + table[i & 3]
#define UNUSED(name) KEPT_APART int name(int n) { volatile char frame[200]; BULK(n); frame[n] = 1; return only_for_unused(n) + 1; }

volatile int sink;
static volatile int table[4] = { 1, 2, 3, 4 };
int only_for_unused(int);

UNUSED(unused_first)

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) { return ++*(int *)count, _URC_NO_REASON; }

KEPT_APART int depth(void) {
    int count = 0;
    _Unwind_Backtrace(count_frame, &count);
    return count;
}

UNUSED(unused_second)

/* The call to `near` has no relocation, so what it crosses has to stay. */
static KEPT_APART int near(int n) { return n * 0x01020304; }
KEPT_APART int crossed(int n) { return n + 0x55667788; }
KEPT_APART int calls_near(int n) { return near(n) + near(sink) * 0 + 1; }

KEPT_APART int unused_short(void) { return 1; }

KEPT_APART int with_literals(int n) { BULK(n); return n * 0x11223345 + depth(); }

UNUSED(unused_third)

static KEPT_APART int by_address(int n) { return n ^ 0x0badf00d; }
int (*volatile pointer)(int) = by_address;

UNUSED(unused_last)
