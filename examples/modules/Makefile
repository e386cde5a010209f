# `make run` boots the host on a Cortex-M3 in QEMU, and `make run ARCH=rv32` on RISC-V.

ARCH = arm
FIRMLD = firmld
BUILD = target
OUT = $(abspath $(BUILD))/$(ARCH)

ifeq ($(ARCH),arm)
CC = arm-none-eabi-gcc -mthumb -mcpu=cortex-m3
TRIPLE = thumbv7m-none-eabi
BOARD = qemu-mps2-an385
QEMU = qemu-system-arm -M mps2-an385
else
CC = riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32
TRIPLE = riscv32imac-unknown-none-elf
BOARD = qemu-virt-rv32
QEMU = qemu-system-riscv32 -M virt -bios none
endif

MODULE_FLAGS = -pie --gc-sections -zrelro -zstack-size=1024 --strip-all
CARGO = cargo rustc --quiet --locked --release --target $(TRIPLE) --target-dir $(BUILD)
LINKER = -Clinker=$(FIRMLD) -Clinker-flavor=ld.lld

# Cargo knows what is out of date, so it is always asked.
.PHONY: host greeter run

host: $(OUT)/counter.elf $(OUT)/services.o greeter
	MODULES=$(OUT) $(CARGO) -p host -- $(LINKER) -Clink-arg=--board=$(BOARD) -Clink-arg=$(OUT)/services.o

greeter: | $(OUT)
	$(CARGO) -p greeter -- $(LINKER) -Crelocation-model=pic $(addprefix -Clink-arg=,$(MODULE_FLAGS))
	cp -p $(BUILD)/$(TRIPLE)/release/greeter $(OUT)/greeter.elf

$(OUT)/counter.elf: counter.c | $(OUT)
	$(CC) -Os -fPIC -c $< -o $(OUT)/counter.o
	$(FIRMLD) $(MODULE_FLAGS) $(OUT)/counter.o -o $@

$(OUT)/services.o: host/services.c | $(OUT)
	$(CC) -Os -I../../boards/device -c $< -o $@

$(OUT):
	mkdir -p $@

run: host
	$(QEMU) -display none -semihosting -kernel $(BUILD)/$(TRIPLE)/release/host
