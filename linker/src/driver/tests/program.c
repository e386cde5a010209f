// Functions that repeat themselves, with the things whose distances change when code is rewritten.
volatile int port[8], small;
volatile float level;
volatile double precise;

__attribute__((noipa)) int note(int a, int b) { return a + b; }

#define WORK port[1] = port[2] + 3, port[3] = port[4] ^ port[5], port[6] += port[7]
#define CASE(n) case n: total += note(port[2] + port[3], port[4] ^ port[5]); small = n; break;
#define FUNCTION(n)                                                            \
    __attribute__((noipa)) int choose##n(int which) {                          \
        int total = note(which, 0x12345678 + n);                               \
        WORK;                                                                  \
        switch (which) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) }     \
        FLOATS;                                                                \
        total = note(total > n ? total : small, n);                            \
        WORK;                                                                  \
        return total;                                                          \
    }
#ifdef __ARM_FP
#define FLOATS level *= 1.1f, precise = 3.14159
#else
#define FLOATS
#endif
FUNCTION(1) FUNCTION(2) FUNCTION(3)

int start(void) { return choose1(small) + choose2(small) + choose3(small); }
