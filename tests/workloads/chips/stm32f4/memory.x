/* STM32F407VG. The ranges are those of the stm32-metapac crate. */
MEMORY {
  FLASH : ORIGIN = 0x08000000, LENGTH = 1024K
  RAM : ORIGIN = 0x20000000, LENGTH = 128K
  CCMRAM : ORIGIN = 0x10000000, LENGTH = 64K
}

SECTIONS {
  .ccmram (NOLOAD) : { *(.ccmram .ccmram.*) } > CCMRAM
} INSERT AFTER .got;
