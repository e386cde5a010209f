/* The layout of a module without a script: one piece from address 0. What is only read comes first,
   then what is only read once it is relocated, then the variables. Each part starts a page. */
SECTIONS
{
  . = 0;
  .note.gnu.build-id : { *(.note.gnu.build-id) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .rel.dyn : { *(.rel.dyn) }
  .rela.dyn : { *(.rela.dyn) }
  .text : { *(.text .text.* .gnu.linkonce.t.*) }
  .plt : { *(.plt) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.* .gnu.linkonce.r.*) }
  .ARM.extab : { *(.ARM.extab*) }
  .ARM.exidx :
  {
    PROVIDE_HIDDEN(__exidx_start = .);
    *(.ARM.exidx*)
    PROVIDE_HIDDEN(__exidx_end = .);
  }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }

  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .dynamic : { PROVIDE_HIDDEN(__dso_handle = .); *(.dynamic) }
  .tdata : { *(.tdata .tdata.*) }
  .tbss : { *(.tbss .tbss.* .tcommon) }
  .preinit_array : { KEEP(*(.preinit_array)) }
  .init_array :
  {
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)))
    KEEP(*(.init_array .ctors))
  }
  .fini_array :
  {
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
    KEEP(*(.fini_array .dtors))
  }
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
  .got : { *(.got) }

  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .data : { *(.data .data.* .sdata .sdata.* .gnu.linkonce.d.*) }
  .bss : { *(.sbss .sbss.* .bss .bss.* .gnu.linkonce.b.*) *(COMMON) }
}
