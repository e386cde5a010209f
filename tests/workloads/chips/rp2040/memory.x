/* RP2040 with 2 MiB of flash. The ranges are those of Embassy's examples, and link-rp.x fills BOOT2.
   RAM includes the two small banks that the Pico SDK's memmap_default.ld has after it. */
MEMORY {
  BOOT2 : ORIGIN = 0x10000000, LENGTH = 256
  FLASH : ORIGIN = 0x10000100, LENGTH = 2M - 256
  RAM : ORIGIN = 0x20000000, LENGTH = 256K + 8K
}
