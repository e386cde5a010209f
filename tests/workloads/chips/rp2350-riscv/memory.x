/* RP2350 on its RISC-V cores. The ranges and the sections' names are those of rp-hal's examples.
   RAM includes the two small banks that they have after it. */
MEMORY {
  FLASH : ORIGIN = 0x10000000, LENGTH = 2M
  RAM : ORIGIN = 0x20000000, LENGTH = 512K + 8K
}
REGION_ALIAS("REGION_TEXT", FLASH);
REGION_ALIAS("REGION_RODATA", FLASH);
REGION_ALIAS("REGION_DATA", RAM);
REGION_ALIAS("REGION_BSS", RAM);
REGION_ALIAS("REGION_HEAP", RAM);
REGION_ALIAS("REGION_STACK", RAM);

INCLUDE device.x

/* The reset code starts the image, and the headers follow within the first 4 KiB. */
OVERWRITE_SECTIONS {
  .text : {
    KEEP(*(.init)) KEEP(*(.init.rust))
    KEEP(*(.start_block)) KEEP(*(.boot_info))
    . = ALIGN(4);
    *(.trap) *(.trap.rust) *(.text .text.*)
  } > FLASH
}

SECTIONS {
  .bi_entries : ALIGN(4) { __bi_entries_start = .; KEEP(*(.bi_entries)) __bi_entries_end = .; } > FLASH
} INSERT AFTER .text;

/* rp-binary-info uses cortex-m-rt's names. */
__sidata = _sidata;
__sdata = _sdata;
__edata = _edata;
