/* The layout of a link without a script: one address space, code first, with the symbols that
   newlib's and libgloss's start-up code expects. */
SECTIONS
{
  .note.gnu.build-id : { *(.note.gnu.build-id) }
  .init : { KEEP(*(SORT_NONE(.init))) }
  .text :
  {
    *(.text.unlikely .text.*_unlikely .text.unlikely.*)
    *(.text.exit .text.exit.*)
    *(.text.startup .text.startup.*)
    *(.text.hot .text.hot.*)
    *(SORT(.text.sorted.*))
    *(.text .text.* .gnu.linkonce.t.*)
  }
  .fini : { KEEP(*(SORT_NONE(.fini))) }
  PROVIDE(__etext = .);
  PROVIDE(_etext = .);
  PROVIDE(etext = .);
  .rodata : { *(.rodata .rodata.* .gnu.linkonce.r.*) }
  .ARM.extab : { *(.ARM.extab* .gnu.linkonce.armextab.*) }
  .ARM.exidx :
  {
    PROVIDE_HIDDEN(__exidx_start = .);
    *(.ARM.exidx* .gnu.linkonce.armexidx.*)
    PROVIDE_HIDDEN(__exidx_end = .);
  }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }

  . = ALIGN(CONSTANT(MAXPAGESIZE)) + (. & (CONSTANT(MAXPAGESIZE) - 1));
  .tdata : { PROVIDE_HIDDEN(__tdata_start = .); *(.tdata .tdata.*) }
  .tbss : { *(.tbss .tbss.*) }
  .preinit_array :
  {
    PROVIDE_HIDDEN(__preinit_array_start = .);
    KEEP(*(.preinit_array))
    PROVIDE_HIDDEN(__preinit_array_end = .);
  }
  .init_array :
  {
    PROVIDE_HIDDEN(__init_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)))
    KEEP(*(.init_array .ctors))
    PROVIDE_HIDDEN(__init_array_end = .);
  }
  .fini_array :
  {
    PROVIDE_HIDDEN(__fini_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
    KEEP(*(.fini_array .dtors))
    PROVIDE_HIDDEN(__fini_array_end = .);
  }
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
  .got : { *(.got) }
  .data :
  {
    PROVIDE(__data_start = .);
    PROVIDE(__DATA_BEGIN__ = .);
    *(.data .data.* .gnu.linkonce.d.*)
  }
  .sdata :
  {
    PROVIDE(__SDATA_BEGIN__ = .);
    *(.srodata .srodata.*)
    *(.sdata .sdata.*)
  }
  PROVIDE(_edata = .);
  PROVIDE(edata = .);
  PROVIDE(__bss_start = .);
  PROVIDE(__bss_start__ = .);
  .sbss : { *(.sbss .sbss.*) }
  .bss :
  {
    *(.bss .bss.* .gnu.linkonce.b.*)
    *(COMMON)
    . = ALIGN(. != 0 ? 4 : 1);
  }
  . = ALIGN(4);
  PROVIDE(_bss_end__ = .);
  PROVIDE(__bss_end__ = .);
  PROVIDE(__BSS_END__ = .);
  .noinit (NOLOAD) : { *(.noinit .noinit.*) }
  . = ALIGN(4);
  PROVIDE(__end__ = .);
  PROVIDE(_end = .);
  PROVIDE(end = .);
}
