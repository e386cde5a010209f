MEMORY { FLASH (rx) : ORIGIN = flash, LENGTH = 64K  RAM (rwx) : ORIGIN = ram, LENGTH = 16K }
top = ORIGIN(RAM) + LENGTH(RAM);
in_rom = flash + 0x20001;
SECTIONS {
  .text : { KEEP(*(.start)) *(.text .text.*) } >FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } >FLASH
  .eh_frame : { KEEP(*(.eh_frame)) } >FLASH
  .data : { *(.ramfunc .data .data.* .sdata .sdata.*) } >RAM
  .bss : { *(.bss .bss.* .sbss .sbss.*) . = ALIGN(4); bottom = .; } >RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
