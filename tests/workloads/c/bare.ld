/* For bare.c. The command line defines where the board's memories are. */
ENTRY(_boot)

MEMORY
{
  FLASH (rx) : ORIGIN = __flash, LENGTH = 64K
  RAM   (rw) : ORIGIN = __ram, LENGTH = 16K
}

_stack = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS
{
  .text : { _boot = .; KEEP(*(.vectors)) *(.text .text.*) } >FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } >FLASH
  .ARM.exidx : { *(.ARM.exidx*) } >FLASH
  .data : ALIGN(4) { _sdata = .; *(.data .data.* .sdata .sdata.*) _edata = .; } >RAM AT>FLASH
  _sidata = LOADADDR(.data);
  .bss (NOLOAD) : { _sbss = .; *(.bss .bss.* .sbss .sbss.*) _ebss = .; } >RAM
}
