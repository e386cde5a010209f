/* The start of the default layout for Arm. The linker puts a number for the base. */
ENTRY(_start)
SECTIONS
{
  PROVIDE(__executable_start = IMAGE_BASE);
  . = IMAGE_BASE;
}
PROVIDE(_stack = 0x80000);
