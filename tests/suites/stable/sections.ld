ENTRY(start)
_stack = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text : { *(.text .text.*) _etext = .; } > FLASH
  .rodata : {
    *(.rodata .rodata.*) *(.srodata .srodata.*) *(.ARM.extab*)
    . = ALIGN(4);
    _stable = .; KEEP(*(SORT(.table.*))) _etable = .;
  } > FLASH
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
  .init_array : { _sinit = .; KEEP(*(SORT(.init_array.*))) _einit = .; } > FLASH
  .data : ALIGN(16) {
    _sdata = .; *(.ramfunc) *(.data .data.*) *(.sdata .sdata.*) . = ALIGN(4); _edata = .;
  } > RAM AT> FLASH
  _sidata = LOADADDR(.data);
  __global_pointer$ = ADDR(.data) + 0x800;
  .bss (NOLOAD) : ALIGN(4) { _sbss = .; *(.sbss .sbss.*) *(.bss .bss.*) . = ALIGN(4); _ebss = .; } > RAM
  /DISCARD/ : { *(.eh_frame) }
}
