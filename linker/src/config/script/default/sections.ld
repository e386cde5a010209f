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
  /* Indirect functions are refused, so their list of relocations is empty. */
  PROVIDE_HIDDEN(__rel_iplt_start = .);
  PROVIDE_HIDDEN(__rel_iplt_end = .);
  PROVIDE_HIDDEN(__rela_iplt_start = .);
  PROVIDE_HIDDEN(__rela_iplt_end = .);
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
  .tbss : { *(.tbss .tbss.*) *(.tcommon) }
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
    /* The tables of crtbegin.o and crtend.o are end marks, not functions. */
    KEEP(*(.init_array EXCLUDE_FILE(*crtbegin.o *crtbegin?.o *crtend.o *crtend?.o) .ctors))
    PROVIDE_HIDDEN(__init_array_end = .);
  }
  .fini_array :
  {
    PROVIDE_HIDDEN(__fini_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
    KEEP(*(.fini_array EXCLUDE_FILE(*crtbegin.o *crtbegin?.o *crtend.o *crtend?.o) .dtors))
    PROVIDE_HIDDEN(__fini_array_end = .);
  }
  .ctors : { KEEP(*(.ctors)) }
  .dtors : { KEEP(*(.dtors)) }
  .jcr : { KEEP(*(.jcr)) }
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
  .persistent :
  {
    PROVIDE(__persistent_start = .);
    *(.persistent .persistent.*)
    PROVIDE(__persistent_end = .);
  }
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
  .noinit (NOLOAD) :
  {
    PROVIDE(__noinit_start = .);
    *(.noinit .noinit.*)
    PROVIDE(__noinit_end = .);
  }
  . = ALIGN(4);
  PROVIDE(__end__ = .);
  PROVIDE(_end = .);
  PROVIDE(end = .);
}
