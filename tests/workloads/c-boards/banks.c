/* Starts in dirty RAM, and exits 0 only if every bank was initialised, each at its time. */
#include <firmld.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) if (!(condition)) return printf("line %d\n", __LINE__), 1
#define IN(region, object) ((char *)(object) >= __region_##region##_start && (char *)(object) < __region_##region##_end)
#define DIRT 0xa5a5a5a5u
#define WORDS 2500

FIRMLD_BANK(LATE);
FIRMLD_REGION(RAM);
FIRMLD_REGION(RAM2);

volatile unsigned values_1[WORDS] = {[0 ... WORDS - 1] = 1}, values_2[WORDS] = {[0 ... WORDS - 1] = 2};
volatile unsigned zeros_1[WORDS], zeros_2[WORDS];
volatile unsigned LATE_VALUE = 7, LATE_ZERO, KEPT;
volatile unsigned seen_by_constructor;
volatile float real = 1.5f;

__attribute__((noipa)) unsigned fast(unsigned value) { return value + 1; }

__attribute__((constructor)) static void construct(void) { seen_by_constructor = values_1[0] + values_2[0]; }

#ifdef __arm__
static volatile unsigned calls;
void SVC_Handler(void) { calls += 1; }
void Interrupt3_Handler(void) { calls += 10; }
#endif

int main(void) {
    for (int i = 0; i < WORDS; i++) CHECK(values_1[i] == 1 && values_2[i] == 2 && !zeros_1[i] && !zeros_2[i]);
    CHECK(IN(RAM2, values_1) != IN(RAM2, values_2) && (IN(RAM2, zeros_1) || IN(RAM2, zeros_2)));
    CHECK(IN(RAM2, fast) && fast(1) == 2);
    CHECK(seen_by_constructor == 3 && KEPT == DIRT && real * 2 == 3);

    CHECK(LATE_VALUE == DIRT && LATE_ZERO == DIRT);
    firmld_init_LATE();
    CHECK(LATE_VALUE == 7 && LATE_ZERO == 0);

    char local, *block = malloc(100);
    CHECK(__stack_limit == __region_RAM_start && &local > __stack_limit && &local < __stack);
    CHECK(block >= __heap_start && block < __heap_end && !malloc(1 << 20));
#if defined __arm__ && !defined OWN_VECTORS
    *(volatile unsigned *)0xe000e100 = *(volatile unsigned *)0xe000e200 = 1 << 3;
    __asm__ volatile("dsb; isb; svc 0");
    CHECK(calls == 11);
#endif
    puts("initialised");
    return 0;
}
