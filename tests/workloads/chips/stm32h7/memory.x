/* STM32H743ZI. The ranges are those of the stm32-metapac crate. */
MEMORY {
  FLASH : ORIGIN = 0x08000000, LENGTH = 2048K
  RAM : ORIGIN = 0x24000000, LENGTH = 512K
  SRAM4 : ORIGIN = 0x38000000, LENGTH = 64K
}

SECTIONS {
  .sram4 (NOLOAD) : { *(.sram4 .sram4.*) } > SRAM4
} INSERT AFTER .got;
