/* The secure image for QEMU's mps2-an505. It opens the board's non-secure partitions and starts the application. */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

extern uint32_t __partition_gateways_start[], __partition_gateways_end[], __partition_app_start[], __partition_app_end[],
    __partition_app_ram_start[], __partition_app_ram_end[];

static int balance = 30;

__attribute__((cmse_nonsecure_entry)) int deposit(int amount) { return balance += amount; }

__attribute__((cmse_nonsecure_entry)) const int *where_is_the_balance(void) { return &balance; }

static void attribute(uint32_t number, const void *start, const void *end, uint32_t callable) {
    REGISTER(0xe000edd8) = number;
    REGISTER(0xe000eddc) = (uint32_t)start;
    REGISTER(0xe000ede0) = ((uint32_t)end - 32) | callable << 1 | 1;
}

/* Each word of a protection controller's table covers 32K of its memory. */
static void release(uint32_t controller, uint32_t base, const void *start, const void *end) {
    for (uint32_t word = ((uint32_t)start - base) >> 15; word < ((uint32_t)end - base) >> 15; word++) {
        REGISTER(controller + 0x18) = word;
        REGISTER(controller + 0x1c) = 0xffffffff;
    }
}

/* The application ends by reading the balance itself. Status 0 needs SFSR to say that the SAU stopped it. */
void HardFault_Handler(void) {
    register uint32_t operation __asm__("r0") = 0x18;
    register uint32_t reason __asm__("r1") = REGISTER(0xe000ede4) & 8 ? 0x20026 : 0x20023;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(reason));
}

int main(void) {
    release(0x58007000, 0, __partition_app_start, __partition_app_end);
    release(0x58008000, 0x28000000, __partition_app_ram_start, __partition_app_ram_end);
    attribute(0, __partition_gateways_start, __partition_gateways_end, 1);
    attribute(1, __partition_app_start, __partition_app_end, 0);
    attribute(2, __partition_app_ram_start, __partition_app_ram_end, 0);
    REGISTER(0x50080014) = 1; /* NSCCFG */
    REGISTER(0xe000edd0) = 1; /* SAU_CTRL */
    __asm__ volatile("dsb; isb" : : : "memory");
    __asm__ volatile("msr MSP_NS, %0; bxns %1" : : "r"(__partition_app_start[0]), "r"(__partition_app_start[1] & ~1u));
    return 1;
}
