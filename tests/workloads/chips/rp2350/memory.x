/* RP2350 with 2 MiB of flash. The ranges and the sections' names are those of Embassy's examples.
   RAM includes the two small banks that they have after it. */
MEMORY {
  FLASH : ORIGIN = 0x10000000, LENGTH = 2M
  RAM : ORIGIN = 0x20000000, LENGTH = 512K + 8K
}

/* The boot ROM and picotool search the first 4 KiB. */
SECTIONS {
  .start_block : ALIGN(4) { KEEP(*(.start_block)) KEEP(*(.boot_info)) } > FLASH
} INSERT AFTER .vector_table;
_stext = ALIGN(ADDR(.start_block) + SIZEOF(.start_block), 8);

SECTIONS {
  .bi_entries : ALIGN(4) { __bi_entries_start = .; KEEP(*(.bi_entries)) __bi_entries_end = .; } > FLASH
} INSERT AFTER .text;
