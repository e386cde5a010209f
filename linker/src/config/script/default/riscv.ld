/* The start of the default layout for RISC-V. The linker puts a number for the base. */
ENTRY(_start)
SECTIONS
{
  PROVIDE(__executable_start = IMAGE_BASE);
  . = IMAGE_BASE + SIZEOF_HEADERS;
}
PROVIDE(__global_pointer$ = MIN(__SDATA_BEGIN__ + 0x800, MAX(__DATA_BEGIN__ + 0x800, __BSS_END__ - 0x800)));
