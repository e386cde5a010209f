CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m3 -Os -g --specs=picolibc.specs --oslib=semihost

# This line is all that firmld needs.
LDFLAGS = -B"$(shell firmld --gcc-dir)" -Wl,--firmld,--board=board.toml,--print-memory-usage

hello.elf: main.c board.toml
	$(CC) $(CFLAGS) $(LDFLAGS) main.c -o $@

.PHONY: run
run: hello.elf
	qemu-system-arm -machine mps2-an385 -display none -semihosting -kernel $<
