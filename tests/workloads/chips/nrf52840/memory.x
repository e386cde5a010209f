/* nRF52840 without a SoftDevice. The ranges are those of nrf52840_xxaa.ld in Nordic's nrfx. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 1024K
  RAM : ORIGIN = 0x20000000, LENGTH = 256K
}
