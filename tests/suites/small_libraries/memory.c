/* Checks the memory routines against byte loops, for every small size, alignment and overlap. */
#include <stddef.h>

void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
void __aeabi_memcpy(void *, const void *, size_t), __aeabi_memcpy4(void *, const void *, size_t);
void __aeabi_memmove(void *, const void *, size_t), __aeabi_memmove8(void *, const void *, size_t);
void __aeabi_memset(void *, size_t, int), __aeabi_memset4(void *, size_t, int);
void __aeabi_memclr(void *, size_t), __aeabi_memclr8(void *, size_t);

enum { SIZE = 64 };
static _Alignas(8) unsigned char bytes[SIZE];
static int failures;

static void reset(void) {
    for (int i = 0; i < SIZE; i++) ((volatile unsigned char *)bytes)[i] = 100 + i;
}

/* The block should now count up from `first` in steps of `step`, and nothing else should have changed. */
static void expect(int to, int count, int first, int step) {
    for (int i = 0; i < SIZE; i++) failures += bytes[i] != (i >= to && i < to + count ? first + step * (i - to) : 100 + i);
    reset();
}

int main(void) {
    reset();
    for (int to = 0; to < 20; to++) for (int count = 0; count < 40; count++) {
        unsigned char *target = bytes + to;
        for (int from = 0; from < 20; from++) {
            int apart = to + count <= from || from + count <= to;
            failures += memmove(target, bytes + from, count) != target, expect(to, count, 100 + from, 1);
            if (apart) failures += memcpy(target, bytes + from, count) != target, expect(to, count, 100 + from, 1);
#ifdef __arm__
            __aeabi_memmove(target, bytes + from, count), expect(to, count, 100 + from, 1);
            if ((to | from) % 8 == 0) __aeabi_memmove8(target, bytes + from, count), expect(to, count, 100 + from, 1);
            if (apart) __aeabi_memcpy(target, bytes + from, count), expect(to, count, 100 + from, 1);
            if (apart && (to | from) % 4 == 0) __aeabi_memcpy4(target, bytes + from, count), expect(to, count, 100 + from, 1);
#endif
        }
        failures += memset(target, -2, count) != target, expect(to, count, 0xfe, 0);
#ifdef __arm__
        __aeabi_memset(target, count, 0x1281), expect(to, count, 0x81, 0);
        __aeabi_memclr(target, count), expect(to, count, 0, 0);
        if (to % 4 == 0) __aeabi_memset4(target, count, 7), expect(to, count, 7, 0);
        if (to % 8 == 0) __aeabi_memclr8(target, count), expect(to, count, 0, 0);
#endif
    }
    return failures != 0;
}
