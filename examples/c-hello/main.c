/* Prints through semihosting. There is no linker script and no start-up file: board.toml stands in for both. */
#include <stdio.h>
#include <stdlib.h>

/* Takes room twice: in RAM, and in flash for its first value. */
static volatile int answer = 41;
/* Zeroed before main. */
static volatile int calls;

int main(void)
{
    answer += ++calls;
    printf("Hello from firmld\nanswer=%d\n", answer);
    exit(answer != 42);
}
