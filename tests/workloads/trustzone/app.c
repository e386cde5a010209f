/* The non-secure image. It calls the secure one, and then shows that it cannot read its memory. */
#include <stdio.h>

int deposit(int amount);
const volatile int *where_is_the_balance(void);

static volatile int first = 10;

int main(void) {
    deposit(first);
    printf("balance=%d\n", deposit(2));
    printf("read %d\n", *where_is_the_balance());
    return 1;
}
