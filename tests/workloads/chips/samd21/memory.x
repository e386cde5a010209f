/* ATSAMD21G18A without a bootloader. The ranges are those of Microchip's samd21g18a_flash.ld. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 32K
}
