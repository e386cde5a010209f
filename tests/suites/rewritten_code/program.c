/* Functions that differ and yet repeat each other, in the shapes that rewriting must understand. */
#include <stdio.h>
#include <stdlib.h>

volatile unsigned state[8];
unsigned mix(unsigned, unsigned, unsigned, unsigned);

#define STIR state[1] ^= state[2] << 3, state[3] += state[4] >> 2, state[5] -= state[1] * state[3]

#define FAMILY(n)                                                                  \
    __attribute__((noinline)) unsigned choose##n(unsigned x) {                     \
        unsigned kept = mix(x, n, 3, 4);                                           \
        switch (x % 7) {                                                           \
        case 0: STIR; kept += mix(1, 2, 3, 4); break;                              \
        case 1: kept ^= 0x12345678 + n; break;                                     \
        case 2: STIR; kept *= 0x9e3779b9; /* fall through */                       \
        case 3: kept += x > 40 ? state[0] : state[6]; break;                       \
        case 4: STIR; return mix(kept, x, 5, 6);                                   \
        case 5: kept -= mix(1, 2, 3, 4); break;                                    \
        }                                                                          \
        STIR;                                                                      \
        return kept + state[5];                                                    \
    }                                                                              \
    __attribute__((noinline)) double measure##n(double x) {                        \
        for (int step = 0; step < n + 2; step++) {                                 \
            STIR;                                                                  \
            x = x * 1.0000##n##1 + (choose##n(step) & 15) / 3.25;                  \
        }                                                                          \
        return x;                                                                  \
    }                                                                              \
    /* It keeps its return address in a register, and may keep values in any other. */ \
    __attribute__((noinline)) unsigned leaf##n(unsigned x) {                       \
        STIR;                                                                      \
        return x * n + state[3];                                                   \
    }                                                                              \
    __attribute__((noinline)) unsigned crowded##n(unsigned x) {                    \
        unsigned a = mix(x, 1, 1, n), b = state[0], c = state[1], d = state[2], e = state[3], f = state[4]; \
        unsigned g = state[5], h = state[6], i = state[7], j = a * b, k = c * d, l = e * f, m = g * h; \
        STIR;                                                                      \
        return a ^ (b + c) ^ (d - e) ^ (f * g) ^ (h | i) ^ (j + k) ^ (l - m) ^ state[5]; \
    }

FAMILY(1)
FAMILY(2)
FAMILY(3)
FAMILY(4)

__attribute__((noinline)) unsigned mix(unsigned a, unsigned b, unsigned c, unsigned d) {
    return state[2] = (state[2] + a) * 31 + (b ^ c << 4) + d + state[4]++;
}

#define RUN(n) sum += choose##n(round) + leaf##n(sum) + crowded##n(round), real = measure##n(real)

int main(void) {
    unsigned sum = 0;
    double real = strtod("1.5e-3", 0);
    for (unsigned round = 0; round < 50; round++) RUN(1), RUN(2), RUN(3), RUN(4);
    printf("%u %u %.6f\n", sum, state[5], real);
    return 0;
}
